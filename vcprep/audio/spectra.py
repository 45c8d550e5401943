"""Short-time spectra, mel filters, and estimates of noise."""

from functools import cache

import numpy as np

RATE_HZ = 16000
FFT, HOP = 512, 128  # 8 ms, fine enough that landmarks survive a cut at another place


def rfft(frames: np.ndarray, size: int | None = None) -> np.ndarray:
    """Compute NumPy's `rfft` in float32. Unless asked to scale, NumPy uses double precision, five times slower."""
    spectra = np.fft.rfft(frames, size, norm="forward")
    spectra *= size or frames.shape[-1]
    return spectra


def power_spectra(audio: np.ndarray, size: int, hop: int) -> np.ndarray:
    """Return power spectra (frames, bins), scaled so that white noise has its own variance in every bin."""
    window = np.blackman(size).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(audio, size // 2), size)[::hop]
    return np.abs(rfft(frames * (window / np.linalg.norm(window)))) ** 2 + np.float32(1e-14)


@cache
def mel_filters(sample_rate: int, size: int, count: int, low_hz: float, high_hz: float) -> np.ndarray:
    """Return triangular mel filters (bins, count). librosa's would cost each worker seconds of imports."""
    corners = 700 * np.expm1(np.linspace(np.log1p(low_hz / 700), np.log1p(high_hz / 700), count + 2))
    bins_hz = np.fft.rfftfreq(size, 1 / sample_rate)
    return np.stack([np.interp(bins_hz, corners[i : i + 3], [0, 1, 0]) for i in range(count)], 1).astype(np.float32)


def snr_db(bands: np.ndarray) -> float:
    """Estimate the SNR from mel bands. Each band falls to the noise now and then, even if the voice never pauses."""
    frames = len(bands) // 6 * 6
    smooth = bands[:frames].reshape(-1, 6, bands.shape[1]).mean(1)
    sounding = smooth[smooth.sum(1) > 1e-8 * smooth.sum(1).max()]  # digital silence says nothing of the noise
    noise = 2 * np.percentile(sounding, 6, axis=0).sum()
    level = sounding.sum(1)
    speech = level[level > level.mean() / 10].mean()
    return round(float(10 * np.log10(max(speech / noise - 1, 0.1))), 1)


@cache
def slaney_filters(sample_rate: int, fft: int, count: int) -> np.ndarray:
    """(count, bins) float32: librosa's default mel filters, which Whisper and the VITS trainers were trained on."""
    per_log = 27 / np.log(6.4)  # the scale is linear up to 1 kHz, which is 15
    mels = np.linspace(0, 15 + per_log * np.log(sample_rate / 2000), count + 2)
    edges_hz = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) / per_log))
    bins_hz, corners = np.fft.rfftfreq(fft, 1 / sample_rate), np.lib.stride_tricks.sliding_window_view(edges_hz, 3)
    return np.array([np.interp(bins_hz, hz, (0, 2 / (hz[2] - hz[0]), 0)) for hz in corners], np.float32)


def speech_bands(power: np.ndarray) -> np.ndarray:
    """(frames, 257) at 16 kHz -> (frames, 40), from 100 Hz to 7 kHz."""
    return power @ mel_filters(RATE_HZ, FFT, 40, 100, 7000)


def harmonic_snr_db(mono: np.ndarray) -> float:
    """Estimate the SNR of singing at 16 kHz from the noise between its harmonics, since a held note has no pauses."""
    power = power_spectra(mono, 1024, 256)[:, 6:446]
    power = power[: len(power) // 2 * 2].reshape(-1, 2, power.shape[1]).mean(1)
    bands = power.reshape(len(power), 22, 20).transpose(1, 0, 2).reshape(22, -1)
    noise = 20 * np.percentile(bands, 10, axis=1).sum() / 0.2  # of noise alone, that percentile is a fifth of the mean
    return round(float(10 * np.log10(power.sum(1).mean() / noise)), 1)


def shape_change_db(bands: np.ndarray) -> float:
    """Measure how the spectrum's shape varies where it is loud. Words, even whispered, give over 5 dB; noise 1 or 2."""
    level = bands[: len(bands) // 8 * 8, 4:].reshape(-1, 8, 9, 4).sum((1, 3))
    loud_db = 10 * np.log10(level[level.sum(1) >= np.percentile(level.sum(1), 90) / 10])
    return round(float(np.median((loud_db - loud_db.mean(1, keepdims=True)).std(0))), 1)
