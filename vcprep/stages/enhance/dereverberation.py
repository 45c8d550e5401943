"""Reduce a room's reverberation with no model: weighted prediction error (WPE), then suppression of the late tail."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vcprep.audio.spectra import rfft

_HOP_S, _OVERLAP = 0.008, 4
_PREDICTED_BINS = 256  # to 8 kHz; above it, rooms ring little
_DELAY_FRAMES, _TAPS, _ITERATIONS = 3, 20, 2
_LATE_FRAMES, _RT60_S, _BAND_BINS = 4, 0.3, 16
_LEAST_GAIN = 0.2
_DECAY_DB, _SUBTRACTED = (10, 15), (3, 0)  # times the estimated tail; where that is faint, subtraction harms the voice


def dereverberate(mono: np.ndarray, sample_rate: int, decay_db: float) -> np.ndarray:
    """Return (samples,) float32 with less reverberation, and no delay. `decay_db` is as `audio.reverb` measures it."""
    hop = round(_HOP_S * sample_rate / 8) * 8  # for a quick FFT
    size = _OVERLAP * hop
    window = np.hanning(size + 1)[:-1].astype(np.float32)
    frames = sliding_window_view(np.pad(mono / mono.std(), size), size)[::hop]
    spectra = np.ascontiguousarray(rfft(frames * window).T)
    for first in range(0, _PREDICTED_BINS, _BAND_BINS):  # a band at a time bounds the memory
        band = spectra[first : first + _BAND_BINS]
        band -= _predicted(band)
    spectra *= _tail_gains(np.abs(spectra) ** 2 + 1e-10, float(np.interp(decay_db, _DECAY_DB, _SUBTRACTED)))
    quarters = (np.fft.irfft(spectra.T) * window).reshape(-1, _OVERLAP, hop)
    added = sum(np.pad(quarters[:, n], ((n, _OVERLAP - 1 - n), (0, 0))) for n in range(_OVERLAP))
    return np.ravel(added)[size : size + len(mono)] * (mono.std() * hop / (window**2).sum())


def _predicted(spectra: np.ndarray) -> np.ndarray:
    """Return what earlier frames predict of (bins, frames), which is the room's part (Nakatani et al., 2010)."""
    padded = np.pad(spectra, ((0, 0), (_DELAY_FRAMES + _TAPS - 1, 0)))
    past = np.ascontiguousarray(sliding_window_view(padded, spectra.shape[1], axis=1)[:, :_TAPS])
    conjugate, predicted = past.conj(), np.zeros_like(spectra)
    for _ in range(_ITERATIONS):
        power = np.abs(spectra - predicted) ** 2
        weighted = conjugate / (power + 1e-4 * power.mean(1, keepdims=True) + 1e-10)[:, None]
        # The ridge grows with the diagonal, so that a steady tone or digital silence leaves it solvable.
        covariance = weighted @ past.transpose(0, 2, 1)
        covariance += np.eye(_TAPS, dtype=np.float32) * (1e-5 * covariance + 1e-3)
        taps = np.linalg.solve(covariance, weighted @ spectra[..., None])
        predicted = (taps.transpose(0, 2, 1) @ past)[:, 0]
    return predicted


def _tail_gains(power: np.ndarray, subtracted: float) -> np.ndarray:
    """Return gains for (bins, frames) that subtract a decaying sum of earlier frames' power."""
    tail = np.pad(_smoothed(power, 10 ** (-6 * _HOP_S / _RT60_S)), ((0, 0), (_LATE_FRAMES, 0)), "edge")
    tail = tail[:, :-_LATE_FRAMES]
    # Just after a word, only the tail is left. So a band's lowest ratios say how strong the tail is there.
    starts = np.arange(0, len(power), _BAND_BINS)
    strength = np.percentile(np.add.reduceat(power, starts) / np.add.reduceat(tail, starts), 10, axis=1)
    tail *= np.repeat(strength, _BAND_BINS)[: len(power), None]
    # Smoothing over time and frequency keeps the gains from flickering, and the maximum keeps onsets sharp.
    level = np.pad(np.maximum(_smoothed(power, 0.5), power), ((1, 1), (0, 0)), "edge")
    level = (level[:-2] + 2 * level[1:-1] + level[2:]) / 4
    return np.sqrt(np.maximum(1 - subtracted * tail / level, _LEAST_GAIN**2))


def _smoothed(power: np.ndarray, decay: float) -> np.ndarray:
    """Return the exponential moving average of (bins, frames) over time."""
    means = np.ascontiguousarray((1 - decay) * power.T)
    for frame in range(1, len(means)):
        means[frame] += decay * means[frame - 1]
    return means.T
