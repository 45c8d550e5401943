"""The `Converter` for another trainer's model. Its content and pitch are made just as they were for training."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from vcprep.audio.filters import high_pass
from vcprep.audio.loudness import block_powers, gain_to_reach
from vcprep.audio.reader import Scan
from vcprep.audio.wav import resample
from vcprep.conversion.converter import RATE_HZ
from vcprep.conversion.melody import PitchMap, PitchRange
from vcprep.conversion.survey import Survey
from vcprep.exports.pieces import PieceData
from vcprep.models import pitch
from vcprep.voice.vocoder.frames import REFERENCE_LUFS

if TYPE_CHECKING:
    from vcprep.models.content import Encoder

# In the encoder's frames of 20 ms.
_PER_SECOND = 50
_LONGEST, _SEARCHED, _CONTEXT = 600, 200, 25
_SAMPLES = RATE_HZ // _PER_SECOND


class ExternalConverter:
    def __init__(
        self,
        encoder: "Encoder",
        synthesise: Callable[[PieceData], np.ndarray],
        sample_rate: int,
        pitch_range: PitchRange | None,
    ) -> None:
        self._encoder, self._synthesise, self._rate = encoder, synthesise, sample_rate
        self.device, self.pitch_range = str(encoder.device), pitch_range

    def convert(self, recording: Scan, survey: Survey, pitch_map: PitchMap) -> Iterator[np.ndarray]:
        gain = min(gain_to_reach(survey.powers, REFERENCE_LUFS), 200.0)  # hiss must not be raised to a voice's level
        track_hz = np.exp(pitch_map.apply(np.log(np.maximum(survey.track_hz, 1)))) * (survey.track_hz > 0)
        total = round(recording.frames * RATE_HZ / recording.mono.info.sample_rate)
        start, last, overhang = 0, -(-total // _SAMPLES), np.zeros(0, np.float32)
        while start < last:
            stop = last if last <= start + _LONGEST else _quietest(recording, start + _LONGEST - _SEARCHED)
            sound = self._stretch(recording, start - _CONTEXT, stop + _CONTEXT, gain, track_hz)[_CONTEXT * _SAMPLES :]
            fade = np.linspace(0, 1, len(overhang), dtype=np.float32)
            sound[: len(fade)] = fade * sound[: len(fade)] + (1 - fade) * overhang
            length = min(stop * _SAMPLES, total) - start * _SAMPLES
            yield sound[:length]
            start, overhang = stop, sound[length:][:_SAMPLES]

    def _stretch(self, recording: Scan, start: int, stop: int, gain: float, track_hz: np.ndarray) -> np.ndarray:
        """Convert these frames to `RATE_HZ`, at about the level that they had."""
        rate, source = recording.mono.info.sample_rate, _read(recording, start, stop) * np.float32(gain)
        heard = high_pass(resample(source, rate, pitch.RATE_HZ), 0.995)
        (content,) = self._encoder.encode([heard])
        first = max(0, int(start / _PER_SECOND / pitch.FRAME_S))
        near_hz = np.append(track_hz[first : int(stop / _PER_SECOND / pitch.FRAME_S) + 2], 0)
        start_s = start / _PER_SECOND - first * pitch.FRAME_S
        data = PieceData(resample(source, rate, self._rate), content.astype(np.float32), near_hz, start_s)
        sound = resample(self._synthesise(data), self._rate, RATE_HZ)
        sound -= sound.mean()
        wanted, made = block_powers(heard, pitch.RATE_HZ).mean(), block_powers(sound, RATE_HZ).mean()
        return sound * np.float32(np.sqrt(wanted / (made + 1e-12)) / gain)


def _read(recording: Scan, start: int, stop: int) -> np.ndarray:
    """Read frames without DC offset, with silence before the recording and after it."""
    first, end = (round(frame * recording.mono.info.sample_rate / _PER_SECOND) for frame in (start, stop))
    mono = recording.mono.read(max(0, first), min(end, recording.frames))
    return np.pad(mono - mono.mean(), (before := max(0, -first), end - first - before - len(mono)))


def _quietest(recording: Scan, start: int) -> int:
    """Choose the frame at which to join two stretches. Their waveforms' phases differ, so it should be in a pause."""
    powers = [part.var() for part in np.array_split(_read(recording, start, start + _SEARCHED), _SEARCHED)]
    return start + 2 + int(np.convolve(powers, np.ones(5), "valid").argmin())
