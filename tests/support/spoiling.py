"""Faults, put into sound that has none."""

import numpy as np
from scipy.signal import istft, stft
from signals import RATE

from vcprep.audio.windows import sliding_max, sliding_mean


def whispered(speech, seed=0):
    """Noise, under the outline of its spectrum and without its lows."""
    spectra = stft(speech, nperseg=256)[2]
    cepstra = np.fft.irfft(np.log(np.abs(spectra) + 1e-7), axis=0)
    cepstra[24:-23] = 0
    outline = np.exp(np.fft.rfft(cepstra, axis=0).real) * np.minimum(1, np.arange(129) / 10)[:, None]
    noise = stft(np.random.default_rng(seed).normal(size=len(speech)), nperseg=256)[2]
    whisper = istft(outline * noise)[1][: len(speech)]
    return whisper / whisper.std() * speech.std() / 2


def with_noise(speech, snr_db, seed=0):
    """Noise that is strongest where speech is."""
    noise = np.convolve(np.random.default_rng(seed).normal(size=len(speech)), 0.85 ** np.arange(40), "same")
    return speech + noise / noise.std() * speech.std() * 10 ** (-snr_db / 20)


def gate_gain(sound, threshold, closed=0.0):
    is_open = sliding_max(sliding_mean(sound**2, RATE // 50 + 1) > threshold**2, RATE // 20 + 1)
    return np.maximum(sliding_mean(is_open.astype(float), RATE // 100 + 1), closed)


def clipped(sound, share):
    ceiling = np.quantile(np.abs(sound), 1 - share)
    return 0.7 * np.clip(sound / ceiling, -1, 1)
