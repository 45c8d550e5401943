"""Describe speech as the vocoder will rebuild it: every 10 ms, a spectral envelope and how periodic each band is.

The network learns these figures directly, so a training step never has to synthesise a waveform.
"""

import numpy as np

from vcprep.audio.spectra import rfft
from vcprep.models import pitch

RATE_HZ = 44100
HOP = 441
FRAMES_PER_CONTENT = 2
_FFT = 2048
_BLOCK_FRAMES = 200

BANDS_HZ = 700 * np.expm1(np.linspace(0, np.log1p(RATE_HZ / 2 / 700), 128))  # even in mel
BAND_SHARES = np.gradient(BANDS_HZ) / (RATE_HZ / 2)  # of the whole spectrum
PERIODICITY_EDGES_HZ = np.array([50, 600, 1300, 2200, 3300, 4600, 6200, 8500, 12000])

# The columns of a frame array.
ENVELOPE = slice(0, 128)  # natural log of amplitude
PERIODICITY = slice(128, 136)  # likeness of one period to the next, from 0 to 1
LOG_F0, VOICING, LEVEL_DB = 136, 137, 138
COLUMNS = 139
REFERENCE_LUFS = -23.0  # the level at which a clip is analysed
SPEECH_DB = -45  # in a clip at that level
_UNKNOWN_F0_HZ = 200.0


def frame_count(samples: int, sample_rate: int) -> int:
    return FRAMES_PER_CONTENT * (samples * 50 // sample_rate + 1)


def contour(track_hz: np.ndarray, frames: int, start_s: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """(Hz, never 0; voicing from 0 to 1) for each frame."""
    f0_hz, voicing = pitch.at_times(track_hz, start_s + np.arange(frames) / 100)
    return np.where(f0_hz > 0, f0_hz, np.float32(_UNKNOWN_F0_HZ)), voicing


def levels_db(audio: np.ndarray, sample_rate: int, frames: int) -> np.ndarray:
    hop = sample_rate // 100
    power = np.pad(audio, (hop, (frames + 1) * hop - min(len(audio), frames * hop))) ** 2
    window = np.hanning(2 * hop).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(power, 2 * hop)[::hop][:frames]
    return 10 * np.log10(np.einsum("fn,n->f", windows, window / window.sum()) + 1e-12)


def analyse(audio: np.ndarray, track_hz: np.ndarray) -> np.ndarray:
    """(samples,) at 44.1 kHz and its pitch track -> (frames, COLUMNS) float32."""
    count = frame_count(len(audio), RATE_HZ)
    frames = np.empty((count, COLUMNS), np.float32)
    f0_hz, voicing = contour(track_hz, count)
    frames[:, LOG_F0], frames[:, VOICING], frames[:, LEVEL_DB] = (
        np.log(f0_hz),
        voicing,
        levels_db(audio, RATE_HZ, count),
    )
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(audio, (2 * _FFT, 3 * _FFT)), _FFT)
    starts = np.arange(count) * HOP + 2 * _FFT - _FFT // 2
    for first in range(0, count, _BLOCK_FRAMES):
        block = slice(first, first + _BLOCK_FRAMES)
        # Unvoiced sounds are brief, and need a short window whatever the pitch around them.
        window_hz = np.where(voicing[block] > 0.25, f0_hz[block], np.maximum(f0_hz[block], _UNKNOWN_F0_HZ))
        frames[block, ENVELOPE] = _envelope(windows[starts[block]], window_hz)
        period = np.rint(RATE_HZ / f0_hz[block]).astype(int)
        earlier = starts[block] - period // 2
        frames[block, PERIODICITY] = _periodicity(windows[earlier], windows[earlier + period], f0_hz[block])
    return frames


def _hann(periods: int, f0_hz: np.ndarray) -> np.ndarray:
    """(frames, FFT): a window of so many pitch periods, with unit energy."""
    length = np.minimum(periods * RATE_HZ / f0_hz, _FFT).astype(np.float32)
    position = (np.arange(_FFT, dtype=np.float32) - _FFT // 2) / length[:, None]
    window = np.cos(np.float32(np.pi) * np.clip(position, -0.5, 0.5)) ** 2
    return window / np.sqrt((window**2).sum(1, keepdims=True))


def _envelope(windows: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
    """Over three periods and two thirds of a harmonic's spacing, the ripple of pitch averages out."""
    power = np.abs(rfft(windows * _hann(3, f0_hz))).astype(np.float64) ** 2
    below = np.cumsum(power, axis=1) - power
    width_hz = np.maximum(f0_hz[:, None] * 2 / 3, np.gradient(BANDS_HZ))
    centre_hz = np.maximum(BANDS_HZ, 0.9 * f0_hz[:, None])  # nothing lies under the first harmonic

    def integral(hz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        position = np.clip(hz * _FFT / RATE_HZ + 0.5, 0, power.shape[1] - 1e-6)
        index = position.astype(int)
        return np.take_along_axis(below, index, 1) + (position - index) * np.take_along_axis(power, index, 1), position

    (high, high_bin), (low, low_bin) = integral(centre_hz + width_hz / 2), integral(centre_hz - width_hz / 2)
    return 0.5 * np.log(np.maximum(high - low, 0) / (high_bin - low_bin) + 1e-9)


def _periodicity(earlier: np.ndarray, later: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
    """The coherence, band by band, of two windows one period apart."""
    edges = np.rint(PERIODICITY_EDGES_HZ * _FFT / RATE_HZ).astype(int)
    window = _hann(4, f0_hz)
    first, second = (rfft(windows * window)[:, : edges[-1]] for windows in (earlier, later))
    cross, own, other = (
        np.add.reduceat(a * b.conj(), edges[:-1], 1) for a, b in ((first, second), (first, first), (second, second))
    )
    return np.abs(cross) / np.sqrt(own.real * other.real + 1e-20)


def speech_sum(content: np.ndarray, level_db: np.ndarray) -> tuple[np.ndarray, int]:
    """The sum of the content vectors where there is speech, and their number. Their mean is mostly the speaker."""
    loud = np.flatnonzero(level_db[::FRAMES_PER_CONTENT][: len(content)] > SPEECH_DB)[::3]
    return 3 * content[loud].sum(0, dtype=np.float32), 3 * len(loud)
