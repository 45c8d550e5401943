"""What both vocoders measure every 10 ms: pitch, level and the spectral envelope."""

from collections.abc import Iterator

import numpy as np

from vcprep.audio.spectra import rfft
from vcprep.models import pitch
from vcprep.voice.vocoder.frames import BANDS_HZ, HOP, LEVEL_DB, LOG_F0, RATE_HZ, VOICING

FFT = 2048
_BLOCK_FRAMES = 200
UNKNOWN_F0_HZ = 200.0
VOICED = 0.25


def contour(track_hz: np.ndarray, frames: int, start_s: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's F0 in Hz, which is never 0, and its voicing from 0 to 1."""
    f0_hz, voicing = pitch.at_times(track_hz, start_s + np.arange(frames) / 100)
    return np.where(f0_hz > 0, f0_hz, np.float32(UNKNOWN_F0_HZ)), voicing


def levels_db(audio: np.ndarray, sample_rate: int, frames: int) -> np.ndarray:
    hop = sample_rate // 100
    power = np.pad(audio, (hop, (frames + 1) * hop - min(len(audio), frames * hop))) ** 2
    window = np.hanning(2 * hop).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(power, 2 * hop)[::hop][:frames]
    return 10 * np.log10(np.einsum("fn,n->f", windows, window / window.sum()) + 1e-12)


def new_frames(audio: np.ndarray, f0_hz: np.ndarray, voicing: np.ndarray, columns: int) -> np.ndarray:
    """(frames, columns), with only the pitch and the level filled in."""
    frames = np.empty((len(f0_hz), columns), np.float32)
    frames[:, LOG_F0], frames[:, VOICING] = np.log(f0_hz), voicing
    frames[:, LEVEL_DB] = levels_db(audio, RATE_HZ, len(frames))
    return frames


def spectra(
    sounds: list[np.ndarray], f0_hz: np.ndarray, voicing: np.ndarray
) -> Iterator[tuple[slice, list[np.ndarray]]]:
    """Yield, block by block, the slice of frames and each sound's band powers as (frames, bands)."""
    # Unvoiced sounds are brief, and need a short window whatever the pitch around them.
    window_hz = np.where(voicing > VOICED, f0_hz, np.maximum(f0_hz, UNKNOWN_F0_HZ))
    for first in range(0, len(f0_hz), _BLOCK_FRAMES):
        block = slice(first, first + _BLOCK_FRAMES)
        centres, window = np.arange(len(f0_hz))[block] * HOP, hann(3, window_hz[block])
        yield block, [_band_powers(windows_at(sound, FFT, centres) * window, window_hz[block]) for sound in sounds]


def log_amplitude(power: np.ndarray) -> np.ndarray:
    return 0.5 * np.log(power + 1e-9)


def windows_at(audio: np.ndarray, size: int, centres: np.ndarray) -> np.ndarray:
    """(centres, size), with silence beyond the ends."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(audio, (2 * size, 3 * size)), size)[centres + 3 * size // 2]


def hann(periods: int, f0_hz: np.ndarray, sample_rate: int = RATE_HZ, size: int = FFT) -> np.ndarray:
    """(frames, size): a window of so many pitch periods, with unit energy."""
    length = np.minimum(periods * sample_rate / f0_hz, size).astype(np.float32)
    position = (np.arange(size, dtype=np.float32) - size // 2) / length[:, None]
    window = np.cos(np.float32(np.pi) * np.clip(position, -0.5, 0.5)) ** 2
    return window / np.sqrt((window**2).sum(1, keepdims=True))


def _band_powers(windowed: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
    """Return (frames, bands) powers, averaged over two thirds of the harmonic spacing to remove the pitch ripple."""
    power = np.abs(rfft(windowed)).astype(np.float64) ** 2
    below = np.cumsum(power, axis=1) - power
    width_hz = np.maximum(f0_hz[:, None] * 2 / 3, np.gradient(BANDS_HZ))
    centre_hz = np.maximum(BANDS_HZ, 0.9 * f0_hz[:, None])  # no pulse lies under the first harmonic

    def integral(hz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        position = np.clip(hz * FFT / RATE_HZ + 0.5, 0, power.shape[1] - 1e-6)
        index = position.astype(int)
        return np.take_along_axis(below, index, 1) + (position - index) * np.take_along_axis(power, index, 1), position

    (high, high_bin), (low, low_bin) = integral(centre_hz + width_hz / 2), integral(centre_hz - width_hz / 2)
    return np.maximum(high - low, 0) / (high_bin - low_bin)
