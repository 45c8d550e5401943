"""One recording into the trained voice, a few seconds at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from vcprep.audio.loudness import block_powers, gain_to_reach
from vcprep.audio.reader import Scan
from vcprep.audio.wav import resample
from vcprep.audio.windows import sliding_gaussian, sliding_max
from vcprep.models import pitch
from vcprep.models.content import Encoder
from vcprep.voice.inference import melody
from vcprep.voice.model import analysis
from vcprep.voice.model.frames import (
    BAND_SHARES,
    ENVELOPE,
    LAYOUTS,
    LEVEL_DB,
    LOG_F0,
    RATE_HZ,
    REFERENCE_LUFS,
    VOICING,
    frame_count,
    speech_sum,
    vocoder_of,
)
from vcprep.voice.model.synthesis import Synthesiser, harmonic_shares
from vcprep.voice.model.voice import Speaker, Voice

_CHUNK_S = 8  # with its context, as long as the clips that the network learnt from
_CONTEXT_S = 1
_BLEND_FRAMES = 40
_SURVEY_S = 16  # a whole number of pitch frames
_PRIOR_FRAMES = 15
_FILTER_TAIL = 4000  # samples, after which the filter against DC has died away
_RUMBLE_POLE = 0.97  # 78 Hz
_LOUDEST_GAIN = 10 ** (3 / 20)  # over the reference: a vocoder's pulses are peakier than a voice


@dataclass(frozen=True)
class Survey:
    """What the first pass learns of a whole recording."""

    track_hz: np.ndarray
    gain: float  # brings it to the reference loudness

    @property
    def output_gain(self) -> float:
        """From the reference loudness back to the recording's, as far as that is safe."""
        return min(1 / self.gain, _LOUDEST_GAIN)


def _read(scanned: Scan, start_s: float, end_s: float) -> np.ndarray:
    """A stretch at 16 kHz, without DC offset."""
    rate = scanned.mono.info.sample_rate
    mono = scanned.mono.read(round(start_s * rate), min(round(end_s * rate), scanned.frames))
    # Taking the mean away spares the filter a step at the start, but alone would leave an offset in digital silence.
    return _high_pass(resample(mono - mono.mean(), rate, pitch.RATE_HZ), 0.995)


def _high_pass(mono: np.ndarray, pole: float, order: int = 1) -> np.ndarray:
    size = 2 ** (len(mono) + _FILTER_TAIL).bit_length()
    delay = np.exp(-2j * np.pi * np.fft.rfftfreq(size))
    response = ((1 - delay) / (1 - pole * delay)) ** order
    return np.fft.irfft(np.fft.rfft(mono, size) * response)[: len(mono)].astype(np.float32)


def survey(scanned: Scan, threads: int) -> Survey:
    seconds = scanned.frames / scanned.mono.info.sample_rate
    margin_s = 16 * pitch.FRAME_S  # the tracker's reach
    tracks, powers = [], []
    with ThreadPoolExecutor(threads) as pool:
        for round_s in np.arange(0, seconds, threads * _SURVEY_S):  # in rounds, so that little audio is held
            starts_s = np.arange(round_s, seconds, _SURVEY_S)[:threads]
            parts = [_read(scanned, max(0, start_s - margin_s), start_s + _SURVEY_S + margin_s) for start_s in starts_s]
            for start_s, track_hz in zip(starts_s, pool.map(pitch.track, parts), strict=True):
                tracks.append(
                    track_hz[round(min(start_s, margin_s) / pitch.FRAME_S) :][: round(_SURVEY_S / pitch.FRAME_S)]
                )
            powers += [block_powers(audio, pitch.RATE_HZ) for audio in parts]
    # Hiss alone must not be raised to the level of speech.
    return Survey(np.concatenate(tracks), min(gain_to_reach(np.concatenate(powers), REFERENCE_LUFS), 200.0))


class Converter:
    def __init__(self, voice: Voice, number: int, encoder: Encoder) -> None:
        self._speaker, self._encoder = Speaker(voice, number), encoder
        network = voice.network
        self._vocoder = network.shape.vocoder
        self._content_mean = network.content_mean.cpu().numpy()
        self._range = float(network.log_f0_median[number]), float(network.log_f0_std[number])

    def pitch_map(self, surveyed: Survey, transpose: float | None) -> melody.PitchMap:
        return melody.match(surveyed.track_hz, *self._range) if transpose is None else melody.PitchMap(transpose)

    def convert(self, scanned: Scan, surveyed: Survey, pitch_map: melody.PitchMap) -> Iterator[np.ndarray]:
        """Blocks of float32 at 44.1 kHz, together exactly as long as the recording."""
        left = round(scanned.frames * RATE_HZ / scanned.mono.info.sample_rate)
        synthesiser, gain = Synthesiser(RATE_HZ, vocoder=self._vocoder), np.float32(surveyed.output_gain)
        for frames, last in self._frames(scanned, surveyed, pitch_map):
            audio = synthesiser.render(frames, last=last)[:left] * gain
            left -= len(audio)
            yield soften_peaks(audio)

    def _frames(self, scanned: Scan, surveyed: Survey, pitch_map: melody.PitchMap) -> Iterator[tuple[np.ndarray, bool]]:
        """Neighbouring chunks are blended as vocoder frames, where no phase can clash."""
        seconds = scanned.frames / scanned.mono.info.sample_rate
        total, number = _PRIOR_FRAMES * self._content_mean, float(_PRIOR_FRAMES)
        columns = LAYOUTS[self._vocoder].columns
        overhang = np.zeros((0, columns), np.float32)
        for start_s in range(0, int(seconds) + 1, _CHUNK_S):
            first_s, last = max(0, start_s - _CONTEXT_S), seconds <= start_s + _CHUNK_S + _CONTEXT_S
            audio = _read(scanned, first_s, start_s + _CHUNK_S + _CONTEXT_S) * np.float32(surveyed.gain)
            frames = np.zeros((frame_count(len(audio), pitch.RATE_HZ), columns), np.float32)
            track_hz = surveyed.track_hz[(offset := int(first_s / pitch.FRAME_S)) :][: len(frames)]
            f0_hz, frames[:, VOICING] = analysis.contour(
                np.append(track_hz, 0), len(frames), first_s - offset * pitch.FRAME_S
            )
            voice = audio
            if self._vocoder > 1:
                voice = _high_pass(audio, _RUMBLE_POLE, 4)  # a pause with rumble in it would be filled with hiss
                f0_hz = analysis.refine_pitch(audio, pitch.RATE_HZ, f0_hz, frames[:, VOICING])
            frames[:, LOG_F0] = pitch_map.apply(np.log(f0_hz))
            frames[:, LEVEL_DB] = analysis.levels_db(voice, pitch.RATE_HZ, len(frames))

            # The encoder hears a quiet passage at the usual level, as it heard every training clip.
            lift = min(gain_to_reach(block_powers(audio, pitch.RATE_HZ), REFERENCE_LUFS), 10.0)
            (content,) = self._encoder.encode([audio * np.float32(lift)])
            # The mean runs over the last minute or so: within one sung vowel, it would take the vowel away.
            more, count = speech_sum(content, frames[:, LEVEL_DB] + 20 * np.log10(lift))
            total, number = 0.85 * total + more, 0.85 * number + count
            rows = np.minimum(np.arange(len(frames) // 2), len(content) - 1)
            spoken = self._speaker.convert_frames(
                torch.from_numpy(content[rows] - total / number), torch.from_numpy(frames)
            )

            frames = harmonic_shares(follow_loudness(spoken.cpu().numpy()))[100 * (start_s - first_s) :]
            fade = np.linspace(0, 1, len(overhang), dtype=np.float32)[:, None]
            frames[: len(overhang)] = fade * frames[: len(overhang)] + (1 - fade) * overhang
            if last:
                yield frames, True
                return
            overhang = frames[100 * _CHUNK_S :][:_BLEND_FRAMES]
            yield frames[: 100 * _CHUNK_S], False


def follow_loudness(frames: np.ndarray) -> np.ndarray:
    """Give the new voice the source's loudness, phrase by phrase, and its silences. Syllables keep the target's own."""
    source, spoken = 10 ** (frames[:, LEVEL_DB] / 10), np.exp(2 * frames[:, ENVELOPE]) @ BAND_SHARES
    slow = (sliding_gaussian(source, 60) + 1e-4) / (sliding_gaussian(spoken, 60) + 1e-4)
    ceiling = 10 * sliding_gaussian(sliding_max(source, 15), 1.5) / spoken
    frames[:, LAYOUTS[vocoder_of(frames)].amplitudes] += 0.5 * np.log(np.minimum(slow, ceiling) + 1e-20)[:, None]
    return frames


def soften_peaks(audio: np.ndarray) -> np.ndarray:
    over = np.abs(audio) > 0.7
    audio[over] = np.sign(audio[over]) * (0.7 + 0.28 * np.tanh((np.abs(audio[over]) - 0.7) / 0.28))
    return audio
