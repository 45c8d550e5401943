"""Convert a recording to the built-in voice, a few seconds at a time."""

from collections.abc import Iterator

import numpy as np
import torch

from vcprep.audio.loudness import block_powers, gain_to_reach
from vcprep.audio.reader import Scan
from vcprep.audio.windows import sliding_gaussian, sliding_max
from vcprep.conversion import melody
from vcprep.conversion.survey import Survey, read_stretch
from vcprep.models import pitch
from vcprep.models.content import Encoder
from vcprep.voice.model.voice import Speaker, Voice
from vcprep.voice.vocoder import analysis
from vcprep.voice.vocoder.frames import (
    BAND_SHARES,
    ENVELOPE,
    LEVEL_DB,
    LOG_F0,
    RATE_HZ,
    REFERENCE_LUFS,
    VOICING,
    frame_count,
    speech_sum,
)
from vcprep.voice.vocoder.synthesis import Synthesiser, Vocoder

_CHUNK_S = 8  # with its context, as long as the clips that the network learnt from
_CONTEXT_S = 1
_BLEND_FRAMES = 40
_PRIOR_FRAMES = 15


class VoiceConverter:
    """The built-in voice's `Converter`."""

    def __init__(self, voice: Voice, number: int, encoder: Encoder) -> None:
        self._speaker, self._encoder = Speaker(voice, number), encoder
        network, self.device = voice.network, str(self._speaker.device)
        self._vocoder = network.vocoder
        self._content_mean = network.content_mean.cpu().numpy()
        self.pitch_range: melody.PitchRange | None = melody.PitchRange(
            float(network.log_f0_median[number]), float(network.log_f0_std[number])
        )

    def convert(self, recording: Scan, survey: Survey, pitch_map: melody.PitchMap) -> Iterator[np.ndarray]:
        gain = min(gain_to_reach(survey.powers, REFERENCE_LUFS), 200.0)  # hiss must not be raised to a voice's level
        left = round(recording.frames * RATE_HZ / recording.mono.info.sample_rate)
        synthesiser = Synthesiser(self._vocoder, RATE_HZ)
        for frames, last in self._frames(recording, survey.track_hz, gain, pitch_map):
            audio = synthesiser.render(frames, last=last)[:left] / np.float32(gain)
            left -= len(audio)
            yield audio

    def _frames(
        self, scanned: Scan, track_hz: np.ndarray, gain: float, pitch_map: melody.PitchMap
    ) -> Iterator[tuple[np.ndarray, bool]]:
        """Yield each chunk's frames, and whether it is the last. Blending frames, not audio, avoids phase clashes."""
        seconds = scanned.frames / scanned.mono.info.sample_rate
        total, number = _PRIOR_FRAMES * self._content_mean, float(_PRIOR_FRAMES)
        columns = self._vocoder.columns
        overhang = np.zeros((0, columns), np.float32)
        for start_s in range(0, int(seconds) + 1, _CHUNK_S):
            first_s, last = max(0, start_s - _CONTEXT_S), seconds <= start_s + _CHUNK_S + _CONTEXT_S
            audio = read_stretch(scanned, first_s, start_s + _CHUNK_S + _CONTEXT_S) * np.float32(gain)
            frames = np.zeros((frame_count(len(audio), pitch.RATE_HZ), columns), np.float32)
            part_hz = track_hz[(offset := int(first_s / pitch.FRAME_S)) :][: len(frames)]
            f0_hz, frames[:, VOICING] = analysis.contour(
                np.append(part_hz, 0), len(frames), first_s - offset * pitch.FRAME_S
            )
            f0_hz, frames[:, LEVEL_DB] = self._vocoder.pitch_and_level(audio, f0_hz, frames[:, VOICING])
            frames[:, LOG_F0] = pitch_map.apply(np.log(f0_hz))

            # The encoder hears a quiet passage at the usual level, as it heard every training clip.
            lift = min(gain_to_reach(block_powers(audio, pitch.RATE_HZ), REFERENCE_LUFS), 10.0)
            (content,) = self._encoder.encode([audio * np.float32(lift)])
            # The mean runs over the last minute or so: within one sung vowel, it would take the vowel away.
            more, count = speech_sum(content, frames[:, LEVEL_DB] + 20 * np.log10(lift))
            total, number = 0.85 * total + more, 0.85 * number + count
            rows = np.minimum(np.arange(len(frames) // 2), len(content) - 1)
            converted = self._speaker.convert_frames(
                torch.from_numpy(content[rows] - total / number), torch.from_numpy(frames)
            )

            frames = _follow_loudness(self._vocoder, converted.cpu().numpy())
            frames = self._vocoder.for_synthesis(frames)[100 * (start_s - first_s) :]
            fade = np.linspace(0, 1, len(overhang), dtype=np.float32)[:, None]
            frames[: len(overhang)] = fade * frames[: len(overhang)] + (1 - fade) * overhang
            if last:
                yield frames, True
                return
            overhang = frames[100 * _CHUNK_S :][:_BLEND_FRAMES]
            yield frames[: 100 * _CHUNK_S], False


def _follow_loudness(vocoder: Vocoder, frames: np.ndarray) -> np.ndarray:
    """Give the new voice the source's loudness, phrase by phrase, and its silences. Syllables keep the target's own."""
    source, converted = 10 ** (frames[:, LEVEL_DB] / 10), np.exp(2 * frames[:, ENVELOPE]) @ BAND_SHARES
    slow = (sliding_gaussian(source, 60) + 1e-4) / (sliding_gaussian(converted, 60) + 1e-4)
    ceiling = 10 * sliding_gaussian(sliding_max(source, 15), 1.5) / converted
    frames[:, vocoder.amplitudes] += 0.5 * np.log(np.minimum(slow, ceiling) + 1e-20)[:, None]
    return frames
