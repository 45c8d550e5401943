"""Kaldi's 80-bin log mel filter bank, which the event and speaker models were trained on."""

from functools import cache

import numpy as np

from vcprep.audio.spectra import rfft

RATE_HZ, HOP = 16000, 160
_WINDOW, _FFT, _BINS = 400, 512, 80
_POVEY = (np.hanning(_WINDOW) ** 0.85).astype(np.float32)


def frames_of(mono: np.ndarray) -> np.ndarray:
    """(samples,) at 16 kHz -> a view (samples // 160, 400), with frame k centred on the kth 10 ms."""
    padded = np.pad(mono, (_WINDOW - HOP) // 2, mode="reflect")
    return np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::HOP]


def filterbank(frames: np.ndarray) -> np.ndarray:
    """(n, 400), from -1 to 1 -> (n, 80), at the scale of int16."""
    frames = frames - frames.mean(1, keepdims=True)
    emphasized = frames - np.float32(0.97) * np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
    spectrum = rfft(emphasized * (32768 * _POVEY), _FFT)
    power = (spectrum.real**2 + spectrum.imag**2).astype(np.float32)
    return np.log(np.maximum(power @ _mel_filters(), np.finfo(np.float32).eps))


@cache
def _mel_filters() -> np.ndarray:
    bins, lowest, highest = (np.log1p(hz / 700) for hz in (np.fft.rfftfreq(_FFT, 1 / RATE_HZ), 20, RATE_HZ / 2))
    corners = np.linspace(lowest, highest, _BINS + 2)
    return np.stack([np.interp(bins, corners[i : i + 3], [0, 1, 0]) for i in range(_BINS)], 1).astype(np.float32)
