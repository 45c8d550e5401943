"""A high-pass filter that needs no SciPy, which is slow to import."""

from functools import lru_cache

import numpy as np

_FILTER_TAIL = 4000  # samples, after which the filter has died away


def high_pass(mono: np.ndarray, pole: float, order: int = 1) -> np.ndarray:
    size = 2 ** (len(mono) + _FILTER_TAIL).bit_length()
    return np.fft.irfft(np.fft.rfft(mono, size) * _response(size, pole, order))[: len(mono)].astype(np.float32)


@lru_cache(maxsize=4)
def _response(size: int, pole: float, order: int) -> np.ndarray:
    delay = np.exp(-2j * np.pi * np.fft.rfftfreq(size))
    return ((1 - delay) / (1 - pole * delay)) ** order
