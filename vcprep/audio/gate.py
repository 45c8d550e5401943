"""Measure noise in gated recordings. A gate empties the pauses, but the noise still shows between the harmonics."""

import numpy as np

from vcprep.audio.spectra import power_spectra
from vcprep.audio.windows import sliding_mean, sliding_min

_BAND_BINS = 8  # 125 Hz
_FEWEST_FRAMES = 30
_CLOSED_DB, _CLOSING_DB = 14, 16  # how far the pauses lie under the noise, and how far it falls in 0.1 s


def gated_snr_db(mono: np.ndarray) -> float | None:
    """Return the SNR within the words of (samples,) at 16 kHz, or None if no noise gate was used.

    A clean voice leaves something between its harmonics too, but seldom reads under 19 dB.
    """
    power = power_spectra(mono, 1024, 256)[:, 6:446].reshape(-1, 55, _BAND_BINS)
    if len(words := _words(power)) < _FEWEST_FRAMES:
        return None
    level = power.sum((1, 2))
    # The ringing of a room fills the gaps between harmonics as well, but it dies away slowly.
    if (level[:-7] / level[7:])[level[7:] < level.max() / 1000].max(initial=1) < 10 ** (_CLOSING_DB / 10):
        return None
    noise, pauses = _noise(words), power[level <= np.percentile(level, 2)].mean((0, 2))
    if np.median((noise / pauses)[:40]) < 10 ** (_CLOSED_DB / 10):
        return None
    return round(float(10 * np.log10(words.mean((0, 2)).sum() / noise.sum())), 1)


def reopened(mono: np.ndarray, sample_rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Undo a gate: fill the pauses with noise like that under the words. Also returns each sample's gate, 0 to 1."""
    size = sample_rate // 250 * 2 * _BAND_BINS
    power = power_spectra(mono, size, size // 4)[:, :-1].reshape(-1, size // 2 // _BAND_BINS, _BAND_BINS)
    bands = _noise(words if len(words := _words(power)) else power)
    white = np.fft.rfft(np.random.default_rng(0).normal(size=1 << len(mono).bit_length()))
    shape = np.interp(np.linspace(0, len(bands), len(white)), np.arange(len(bands)) + 0.5, bands)
    noise = np.fft.irfft(white * np.sqrt(shape))[: len(mono)].astype(np.float32)
    closed = np.sqrt((1 - sliding_mean(mono**2, sample_rate // 50 | 1) / noise.var()).clip(0, 1))
    return mono + 2 * closed * noise, 1 - closed  # `_noise` finds the quieter moments of a noise that varies


def _words(power: np.ndarray) -> np.ndarray:
    """Keep the frames of (frames, bands, bins) within 20 dB of the voice, less those in which a gate moves."""
    level = power.sum((1, 2))
    return power[sliding_min(level > level[level >= level.mean() / 10].mean() / 100, 3)]


def _noise(words: np.ndarray) -> np.ndarray:
    """Estimate each band's noise power per bin. For pure noise, the 2nd percentile is a fiftieth of the mean."""
    return 50 * np.percentile(words, 2, axis=(0, 2))
