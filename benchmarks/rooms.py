import numpy as np
import soundfile
import soxr
from scipy.signal import fftconvolve


def real_room(path, rate):
    response, stored = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(response[:, 0], stored, rate)


def synthetic_room(rt60_s, drr_db, rate, seed=0):
    """An impulse, and from 2 ms on a noise that decays by 60 dB in `rt60_s`."""
    time_s = np.arange(int(rt60_s * rate)) / rate
    response = np.random.default_rng(seed).normal(size=len(time_s)) * 10 ** (-3 * time_s / rt60_s) * (time_s > 0.002)
    response *= 10 ** (-drr_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


def in_room(audio, response):
    wet = fftconvolve(audio, response)[np.abs(response).argmax() :][: len(audio)]
    return (0.5 * wet / np.abs(wet).max()).astype(np.float32)
