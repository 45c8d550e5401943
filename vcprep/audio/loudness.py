"""Loudness and true peak by ITU-R BS.1770-4."""

import math
from functools import cache

import numpy as np

from vcprep.errors import UsageError

GATE_BLOCK_S = 0.4
_ABSOLUTE_GATE = 10 ** ((-70 + 0.691) / 10)
_CHANNEL_GAINS = {5: (1, 1, 1, 1.41, 1.41), 6: (1, 1, 1, 0, 1.41, 1.41)}  # the sixth channel is the LFE
_RUN = 32
_CACHED_RUNS = 512  # this many stay in a core's own cache
_PEAK_TAPS = 32


def measure_loudness(audio: np.ndarray, sample_rate: int) -> float:
    """Integrated loudness in LUFS of `audio`, shaped (frames,) or (frames, channels); -inf for silence."""
    audio = float_samples(audio, sample_rate)
    channels = audio.shape[1]
    gains = _CHANNEL_GAINS.get(channels, (1,) * channels)
    powers = [gain * block_powers(audio[:, index], sample_rate) for index, gain in enumerate(gains)]
    return gated_loudness(np.sum(powers, axis=0))


def float_samples(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """Check a caller's array, and return it as float32 (frames, channels) with full scale at 1."""
    audio = np.asarray(audio)
    if audio.ndim not in (1, 2) or not audio.size or (audio.ndim == 2 and audio.shape[1] > 64):
        raise UsageError(f"Audio must be shaped (frames,) or (frames, channels), not {audio.shape}.")
    if not sample_rate >= 4000:
        raise UsageError(f"The sample rate must be in Hz and at least 4000, not {sample_rate}.")
    if audio.dtype.kind in "iu":
        full_scale = 2.0 ** (8 * audio.itemsize - 1)
        audio = audio / full_scale - (audio.dtype.kind == "u")
    if not np.isfinite(audio).all():
        raise UsageError("The audio holds NaN or infinite samples. Replace them first, as numpy.nan_to_num does.")
    return audio.astype(np.float32).reshape(len(audio), -1)


def block_powers(mono: np.ndarray, sample_rate: int) -> np.ndarray:
    """Mean square of the K-weighted signal in 400 ms blocks, one every 100 ms."""
    weighted = k_weight(mono, sample_rate)
    # A last block that lacks under 50 ms is counted, as pyloudnorm counts it; on a short clip it matters.
    steps = max(4, round((len(mono) / sample_rate - GATE_BLOCK_S) / 0.1) + 4)
    edges = (np.arange(steps + 1) * sample_rate // 10).astype(int)
    np.square(weighted, out=weighted)
    inside = edges[:-1][edges[:-1] < len(mono)]
    energy = np.zeros(steps)
    energy[: len(inside)] = np.add.reduceat(weighted[: edges[-1]], inside)
    covered = min(len(mono), GATE_BLOCK_S * sample_rate)
    return (energy[:-3] + energy[1:-2] + energy[2:-1] + energy[3:]) / covered


def gated_loudness(powers: np.ndarray) -> float:
    audible = powers[powers > _ABSOLUTE_GATE]
    if not len(audible):
        return -math.inf
    return -0.691 + 10 * math.log10(audible[audible > audible.mean() / 10].mean())


def gain_to_reach(powers: np.ndarray, target_lufs: float) -> float:
    """Return the linear gain that brings these blocks to the target. It iterates, since gating depends on gain."""
    if not powers.any():
        return 1.0
    gain = math.sqrt(10 ** (target_lufs / 10) / powers.max())
    for _ in range(3):
        gain *= 10 ** ((target_lufs - gated_loudness(powers * gain**2)) / 20)
    return gain


def k_weight(mono: np.ndarray, sample_rate: int) -> np.ndarray:
    """The standard's two biquads, exactly, as matrix products over short runs of samples.

    scipy's `sosfilt` is several times slower, and importing it takes longer than slicing half an hour.
    """
    from_input, to_state, from_state, carries = _run_matrices(sample_rate)
    whole = len(mono) // _RUN
    runs = np.ascontiguousarray(mono[: whole * _RUN], np.float32).reshape(whole, _RUN)
    last = np.zeros((1, _RUN), np.float32)
    last[0, : len(mono) % _RUN] = mono[whole * _RUN :]
    state = np.zeros((whole + 1, 4), np.float32)  # at the start of each run
    np.matmul(runs, to_state, out=state[1:])  # what the run before alone leaves in the filter
    for doubling, carry in enumerate(carries):
        state[2**doubling :] += state[: -(2**doubling)] @ carry
    weighted = np.empty((whole + 1, _RUN), np.float32)
    for first in range(0, whole, _CACHED_RUNS):
        part = slice(first, min(first + _CACHED_RUNS, whole))
        np.matmul(runs[part], from_input, out=weighted[part])
        weighted[part] += state[part] @ from_state
    weighted[whole:] = last @ from_input + state[whole:] @ from_state
    return weighted.reshape(-1)[: len(mono)]


def _biquads(sample_rate: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """(b, a) of the shelf and the high-pass: the analogue filters behind the standard's 48 kHz table."""

    def poles(corner_hz: float, q: float) -> tuple[float, np.ndarray]:
        k = math.tan(math.pi * corner_hz / sample_rate)
        return k, np.array([1 + k / q + k * k, 2 * (k * k - 1), 1 - k / q + k * k])

    q = 0.7071752369554196
    k, shelf = poles(1681.974450955533, q)
    high = 10 ** (3.999843853973347 / 20)
    band = high**0.4996667741545416 * k / q
    zeros = np.array([high + band + k * k, 2 * (k * k - high), high - band + k * k])
    _, high_pass = poles(38.13547087602444, 0.5003270373238773)
    # The table's high-pass has a gain of 1.005 at 48 kHz, which other rates must share.
    flat = np.array([1, -2, 1]) * 1.004995 / high_pass[0]
    return [(zeros / shelf[0], shelf / shelf[0]), (flat, high_pass / high_pass[0])]


@cache
def _run_matrices(sample_rate: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[np.ndarray]]:
    # Run the filter once on every unit input and unit state; linearity gives the rest.
    start = np.eye(_RUN + 4)
    signal, state = start[:, :_RUN].copy(), start[:, _RUN:].copy()
    for stage, (b, a) in enumerate(_biquads(sample_rate)):
        first, second = state[:, 2 * stage], state[:, 2 * stage + 1]
        for n in range(_RUN):
            x = signal[:, n].copy()
            y = signal[:, n] = b[0] * x + first
            first[:], second[:] = b[1] * x - a[1] * y + second, b[2] * x - a[2] * y
    # The high-pass's two states nearly cancel. Carrying their sum instead keeps float32 exact enough.
    basis = np.eye(4)
    basis[2, 3] = 1
    inverse = np.linalg.inv(basis)
    carry, carries = inverse @ state[_RUN:] @ basis, []
    while np.abs(carry).max() > 1e-5:
        carries.append(_to_float32(carry))
        carry = carry @ carry
    return _to_float32(signal[:_RUN]), _to_float32(state[:_RUN] @ basis), _to_float32(inverse @ signal[_RUN:]), carries


def _to_float32(matrix: np.ndarray) -> np.ndarray:
    return np.where(np.abs(matrix) < 1e-12, 0, matrix).astype(np.float32)  # denormal numbers are slow


@cache
def _interpolator() -> np.ndarray:
    """Return filters (taps, 15) that interpolate at every eighth of a sample between a sample's two neighbours."""
    distance = np.arange(-_PEAK_TAPS, _PEAK_TAPS + 1)[:, None] - np.arange(-7, 8) / 8
    return (np.sinc(distance) * np.cos(np.pi * distance / (2 * _PEAK_TAPS + 2)) ** 2).astype(np.float32)


def true_peak(mono: np.ndarray) -> float:
    """The highest point of the waveform between its samples, as a linear amplitude."""
    highest = float(max(mono.max(), -mono.min()))
    # A crest rises under 3 dB above its nearest sample.
    near = np.flatnonzero((mono > 0.6 * highest) | (mono < -0.6 * highest))
    if len(near) and near[0] >= _PEAK_TAPS and near[-1] < len(mono) - _PEAK_TAPS:
        near -= _PEAK_TAPS  # the usual case, which needs no padded copy
    else:
        mono = np.pad(mono, _PEAK_TAPS)
    windows = np.lib.stride_tricks.sliding_window_view(mono, 2 * _PEAK_TAPS + 1)
    for first in range(0, len(near), 8192):
        highest = max(highest, float(np.abs(windows[near[first : first + 8192]] @ _interpolator()).max()))
    return highest
