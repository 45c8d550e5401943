"""Describe speech as the vocoder will rebuild it: every 10 ms, a spectral envelope and how much of each band is noise.

The network learns these figures directly, so a training step never has to synthesise a waveform.
"""

import numpy as np

from vcprep.audio.spectra import rfft
from vcprep.audio.wav import resample
from vcprep.models import pitch
from vcprep.voice.model.frames import (
    APERIODICITY,
    APERIODICITY_HZ,
    BANDS_HZ,
    BANDS_PER_APERIODICITY,
    ENVELOPE,
    FLOOR,
    FLOOR_HZ,
    HOP,
    LAYOUTS,
    LEVEL_DB,
    LOG_F0,
    PERIODICITY,
    PERIODICITY_EDGES_HZ,
    RATE_HZ,
    VOCODER,
    VOICING,
    frame_count,
    interpolation,
)

_FFT = 2048
_LOW_RATE_HZ, _LOW_FFT = 8000, 512  # enough for the first harmonics, and for what lies under them
_BLOCK_FRAMES = 200
_UNKNOWN_F0_HZ = 200.0
_VOICED = 0.25
_ALL_NOISE = 0.65  # in so short a window, noise alone often seems to repeat by this much less than not at all


def contour(track_hz: np.ndarray, frames: int, start_s: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """(Hz, never 0; voicing from 0 to 1) for each frame."""
    f0_hz, voicing = pitch.at_times(track_hz, start_s + np.arange(frames) / 100)
    return np.where(f0_hz > 0, f0_hz, np.float32(_UNKNOWN_F0_HZ)), voicing


def refine_pitch(audio: np.ndarray, sample_rate: int, f0_hz: np.ndarray, voicing: np.ndarray) -> np.ndarray:
    """The tracker smooths a contour. The instantaneous frequency of the first harmonics gives its detail back."""
    voiced = np.flatnonzero(voicing > 0)
    windows = _windows(resample(audio, sample_rate, _LOW_RATE_HZ), _LOW_FFT, voiced * (_LOW_RATE_HZ // 100))
    tracked_hz = hz = f0_hz[voiced].astype(np.float32)
    times_s = (np.arange(_LOW_FFT, dtype=np.float32) - _LOW_FFT // 2) / _LOW_RATE_HZ
    for _ in range(2):
        window = _hann(4, hz, _LOW_RATE_HZ, _LOW_FFT)
        shaped = np.stack([window, np.gradient(window, axis=1)], 1) * windows[:, None]
        phase = np.float32(-2 * np.pi) * hz[:, None] * times_s
        turn = np.cos(phase) + 1j * np.sin(phase)
        wave, offsets, weights = turn.copy(), np.zeros(len(hz)), np.full(len(hz), 1e-9)
        for harmonic in range(1, 7):
            plain, sloped = np.einsum("fkn,fn->kf", shaped, wave)
            weight = np.abs(plain) * (harmonic * hz < 0.45 * _LOW_RATE_HZ)
            offsets -= weight * (sloped * plain.conj()).imag / (np.abs(plain) ** 2 + 1e-12)
            weights += weight * harmonic
            wave *= turn
        hz = hz + (offsets / weights * _LOW_RATE_HZ / (2 * np.pi)).astype(np.float32)
        hz = np.clip(hz, 0.85 * tracked_hz, 1.15 * tracked_hz)
    refined = f0_hz.copy()
    refined[voiced] = hz
    return refined


def levels_db(audio: np.ndarray, sample_rate: int, frames: int) -> np.ndarray:
    hop = sample_rate // 100
    power = np.pad(audio, (hop, (frames + 1) * hop - min(len(audio), frames * hop))) ** 2
    window = np.hanning(2 * hop).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(power, 2 * hop)[::hop][:frames]
    return 10 * np.log10(np.einsum("fn,n->f", windows, window / window.sum()) + 1e-12)


def analyse(audio: np.ndarray, track_hz: np.ndarray, vocoder: int = VOCODER) -> np.ndarray:
    """(samples,) at 44.1 kHz and its pitch track -> (frames, columns) float32."""
    count = frame_count(len(audio), RATE_HZ)
    frames = np.empty((count, LAYOUTS[vocoder].columns), np.float32)
    f0_hz, voicing = contour(track_hz, count)
    if vocoder > 1:
        f0_hz = refine_pitch(audio, RATE_HZ, f0_hz, voicing)
        residual = _what_does_not_repeat(audio, f0_hz)
    frames[:, LOG_F0], frames[:, VOICING] = np.log(f0_hz), voicing
    frames[:, LEVEL_DB] = levels_db(audio, RATE_HZ, count)
    # Unvoiced sounds are brief, and need a short window whatever the pitch around them.
    window_hz = np.where(voicing > _VOICED, f0_hz, np.maximum(f0_hz, _UNKNOWN_F0_HZ))
    for first in range(0, count, _BLOCK_FRAMES):
        block = slice(first, first + _BLOCK_FRAMES)
        centres, window = np.arange(count)[block] * HOP, _hann(3, window_hz[block])
        power = _band_powers(_windows(audio, _FFT, centres) * window, window_hz[block])
        frames[block, ENVELOPE] = 0.5 * np.log(power + 1e-9)
        if vocoder > 1:
            noise = _band_powers(_windows(residual, _FFT, centres) * window, window_hz[block]) / (power + 1e-12)
            noise = np.minimum(noise, 1.5).reshape(len(power), -1, BANDS_PER_APERIODICITY).mean(2)
            frames[block, APERIODICITY] = np.sqrt(np.minimum(noise / _ALL_NOISE, 1))
        else:
            frames[block, PERIODICITY] = _periodicity(audio, centres, f0_hz[block])
    if vocoder > 1:
        frames[:, FLOOR] = _floor(audio, frames)
    return frames


def _windows(audio: np.ndarray, size: int, centres: np.ndarray) -> np.ndarray:
    """(centres, size), with silence beyond the ends."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(audio, (2 * size, 3 * size)), size)[centres + 3 * size // 2]


def _hann(periods: int, f0_hz: np.ndarray, sample_rate: int = RATE_HZ, size: int = _FFT) -> np.ndarray:
    """(frames, size): a window of so many pitch periods, with unit energy."""
    length = np.minimum(periods * sample_rate / f0_hz, size).astype(np.float32)
    position = (np.arange(size, dtype=np.float32) - size // 2) / length[:, None]
    window = np.cos(np.float32(np.pi) * np.clip(position, -0.5, 0.5)) ** 2
    return window / np.sqrt((window**2).sum(1, keepdims=True))


def _band_powers(windowed: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
    """Over three periods and two thirds of a harmonic's spacing, the ripple of pitch averages out."""
    power = np.abs(rfft(windowed)).astype(np.float64) ** 2
    below = np.cumsum(power, axis=1) - power
    width_hz = np.maximum(f0_hz[:, None] * 2 / 3, np.gradient(BANDS_HZ))
    centre_hz = np.maximum(BANDS_HZ, 0.9 * f0_hz[:, None])  # no pulse lies under the first harmonic

    def integral(hz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        position = np.clip(hz * _FFT / RATE_HZ + 0.5, 0, power.shape[1] - 1e-6)
        index = position.astype(int)
        return np.take_along_axis(below, index, 1) + (position - index) * np.take_along_axis(power, index, 1), position

    (high, high_bin), (low, low_bin) = integral(centre_hz + width_hz / 2), integral(centre_hz - width_hz / 2)
    return np.maximum(high - low, 0) / (high_bin - low_bin)


def _what_does_not_repeat(audio: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
    """Each sample less the mean of those one cycle before and after it, scaled so that noise keeps its power.

    Counting in cycles, and not in time, keeps a gliding pitch from passing for noise.
    """
    times = np.arange(len(audio), dtype=np.float64)
    cycles = np.cumsum(np.interp(times / HOP, np.arange(len(f0_hz)), f0_hz)) / RATE_HZ
    fine = resample(audio, RATE_HZ, 2 * RATE_HZ)  # so that straight lines between samples lose little treble
    around = sum(np.interp(2 * np.interp(cycles + step, cycles, times), np.arange(len(fine)), fine) for step in (-1, 1))
    return ((audio - around / 2) / np.sqrt(1.5)).astype(np.float32)


def _floor(audio: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Heard directly in unvoiced frames and under the first harmonic. Between harmonics, it is the envelope's noise."""
    f0_hz, voiced = np.exp(frames[:, LOG_F0]), frames[:, VOICING] > _VOICED
    centres = np.arange(len(frames)) * (_LOW_RATE_HZ // 100)
    window = _hann(6, np.where(voiced, f0_hz, _UNKNOWN_F0_HZ), _LOW_RATE_HZ, _LOW_FFT)
    power = np.abs(rfft(_windows(resample(audio, RATE_HZ, _LOW_RATE_HZ), _LOW_FFT, centres) * window)) ** 2
    bands = interpolation(FLOOR_HZ, np.arange(0, 1.1 * FLOOR_HZ[-1], _LOW_RATE_HZ / _LOW_FFT)).T
    heard = power[:, : len(bands)] @ (bands / bands.sum(0)) * (RATE_HZ / _LOW_RATE_HZ)
    between = np.exp(2 * frames[:, ENVELOPE] @ interpolation(BANDS_HZ, FLOOR_HZ))
    between *= noise_shares(frames) @ interpolation(APERIODICITY_HZ, FLOOR_HZ)
    return 0.5 * np.log(np.where(voiced[:, None] & (0.7 * f0_hz[:, None] < FLOOR_HZ), between, heard) + 1e-9)


def noise_shares(frames: np.ndarray) -> np.ndarray:
    """The share of power that noise gets. It is far less than what does not repeat, which is mostly jitter."""
    return frames[:, APERIODICITY] ** 6


def _periodicity(audio: np.ndarray, centres: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
    """The coherence, band by band, of two windows one period apart."""
    edges = np.rint(PERIODICITY_EDGES_HZ * _FFT / RATE_HZ).astype(int)
    window, period = _hann(4, f0_hz), np.rint(RATE_HZ / f0_hz).astype(int)
    first, second = (
        rfft(_windows(audio, _FFT, centres - period // 2 + later) * window)[:, : edges[-1]] for later in (0, period)
    )
    cross, own, other = (
        np.add.reduceat(a * b.conj(), edges[:-1], 1) for a, b in ((first, second), (first, first), (second, second))
    )
    return np.abs(cross) / np.sqrt(own.real * other.real + 1e-20)
