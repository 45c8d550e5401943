"""The vocoder of format 1 models: eight bands, each as periodic as one cycle is coherent with the next."""

from collections.abc import Callable

import numpy as np

from vcprep.audio.spectra import rfft
from vcprep.models import pitch
from vcprep.voice.vocoder.analysis import FFT, contour, hann, levels_db, log_amplitude, new_frames, spectra, windows_at
from vcprep.voice.vocoder.frames import ENVELOPE, HOP, RATE_HZ, VOICING, frame_count
from vcprep.voice.vocoder.synthesis import Vocoder

_EDGES_HZ = np.array([50, 600, 1300, 2200, 3300, 4600, 6200, 8500, 12000])
_NOISY, _PERIODIC = 0.35, 0.7  # noise alone reaches the first by chance


class CoherenceVocoder(Vocoder):
    version, rumble_hz = 1, 90
    floor_hz, shares_hz = np.zeros(0), (_EDGES_HZ[1:] + _EDGES_HZ[:-1]) / 2

    def analyse(self, audio: np.ndarray, track_hz: np.ndarray) -> np.ndarray:
        f0_hz, voicing = contour(track_hz, frame_count(len(audio), RATE_HZ))
        frames = new_frames(audio, f0_hz, voicing, self.columns)
        for block, (power,) in spectra([audio], f0_hz, voicing):
            frames[block, ENVELOPE] = log_amplitude(power)
            frames[block, self.shares] = _coherence(audio, np.arange(len(frames))[block] * HOP, f0_hz[block])
        return frames

    def pitch_and_level(
        self, audio: np.ndarray, f0_hz: np.ndarray, voicing: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return f0_hz, levels_db(audio, pitch.RATE_HZ, len(f0_hz))

    def pulse_shares(self, frames: np.ndarray, near_voicing: np.ndarray) -> np.ndarray:
        share = np.clip((frames[:, self.shares] - _NOISY) / (_PERIODIC - _NOISY), 0, 1)
        share = share * share * (3 - 2 * share) * near_voicing
        share[:, :2] = np.maximum(share[:, :2], frames[:, VOICING, None])
        return share

    def noise(self, hop: int, seed: int) -> Callable[[int], np.ndarray]:
        random = np.random.default_rng(seed)
        return lambda samples: random.standard_normal(samples, np.float32)


def _coherence(audio: np.ndarray, centres: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
    """The coherence, band by band, of two windows one period apart."""
    edges = np.rint(_EDGES_HZ * FFT / RATE_HZ).astype(int)
    window, period = hann(4, f0_hz), np.rint(RATE_HZ / f0_hz).astype(int)
    first, second = (
        rfft(windows_at(audio, FFT, centres - period // 2 + later) * window)[:, : edges[-1]] for later in (0, period)
    )
    cross, own, other = (
        np.add.reduceat(a * b.conj(), edges[:-1], 1) for a, b in ((first, second), (first, first), (second, second))
    )
    return np.abs(cross) / np.sqrt(own.real * other.real + 1e-20)
