"""Moving windows over a track of frames, along its first axis. Each is centred, and of odd width."""

import numpy as np


def edges(mask: np.ndarray) -> np.ndarray:
    """Return (n, 2): the frame at which each run of True begins, and the frame after its last."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def sliding_mean(values: np.ndarray, width: int) -> np.ndarray:
    return _sliding(np.add, values, width) / width


def sliding_max(values: np.ndarray, width: int) -> np.ndarray:
    return _sliding(np.maximum, values, width)


def sliding_min(values: np.ndarray, width: int) -> np.ndarray:
    return _sliding(np.minimum, values, width)


def _sliding(combine: np.ufunc, values: np.ndarray, width: int) -> np.ndarray:
    """Combine each window in log(width) passes. Unlike a running sum, this keeps precision."""
    length, half = len(values), width // 2
    doubled = np.concatenate([values[:1].repeat(half, 0), values, values[-1:].repeat(half, 0)])
    result, covered, size = doubled[:length], 1, 1
    while 2 * size <= width:
        doubled, size = combine(doubled[:-size], doubled[size:]), 2 * size
        if width & size:
            result, covered = combine(result, doubled[covered : covered + length]), covered + size
    return result


def sliding_gaussian(values: np.ndarray, sigma: float) -> np.ndarray:
    """Smooth as SciPy's `gaussian_filter1d` does. Importing that takes longer than a short conversion."""
    reach = int(4 * sigma + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return np.convolve(np.pad(values, reach, mode="symmetric"), kernel / kernel.sum(), "valid").astype(values.dtype)
