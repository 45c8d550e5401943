"""The vocoder of new models: a refined pitch, the aperiodicity of 32 bands, and the noise under the voice."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy import fft

from vcprep.audio.filters import high_pass
from vcprep.audio.spectra import rfft
from vcprep.audio.wav import resample
from vcprep.models import pitch
from vcprep.voice.vocoder.analysis import (
    UNKNOWN_F0_HZ,
    VOICED,
    contour,
    hann,
    levels_db,
    log_amplitude,
    new_frames,
    spectra,
    windows_at,
)
from vcprep.voice.vocoder.frames import BANDS_HZ, ENVELOPE, HOP, LOG_F0, RATE_HZ, VOICING, frame_count, interpolation
from vcprep.voice.vocoder.synthesis import Vocoder

_FLOOR_HZ = np.array([20.0, 40, 60, 80, 100, 125, 155, 195, 250, 320, 400, 500])
_BANDS_PER_SHARE = 4
_SHARES_HZ = BANDS_HZ.reshape(-1, _BANDS_PER_SHARE).mean(1)
_LOW_RATE_HZ, _LOW_FFT = 8000, 512  # enough for the first harmonics, and for what lies under them
_ALL_NOISE = 0.65  # in so short a window, noise alone often seems to repeat by this much less than not at all
_NOISE_FRAMES = 397  # after which the noise comes round again
_RUMBLE_POLE = 0.97  # 78 Hz


class AperiodicityVocoder(Vocoder):
    """Its shares are each band's aperiodic amplitude, relative to that of pure noise."""

    version, rumble_hz, floor_hz, shares_hz = 2, 40, _FLOOR_HZ, _SHARES_HZ

    def analyse(self, audio: np.ndarray, track_hz: np.ndarray) -> np.ndarray:
        f0_hz, voicing = contour(track_hz, frame_count(len(audio), RATE_HZ))
        f0_hz = refine_pitch(audio, RATE_HZ, f0_hz, voicing)
        frames = new_frames(audio, f0_hz, voicing, self.columns)
        for block, (power, residual) in spectra([audio, _aperiodic_residual(audio, f0_hz)], f0_hz, voicing):
            frames[block, ENVELOPE] = log_amplitude(power)
            noise = np.minimum(residual / (power + 1e-12), 1.5).reshape(len(power), -1, _BANDS_PER_SHARE).mean(2)
            frames[block, self.shares] = np.sqrt(np.minimum(noise / _ALL_NOISE, 1))
        frames[:, self.floor] = _floor(audio, frames, self.noise_shares(frames))
        return frames

    def pitch_and_level(
        self, audio: np.ndarray, f0_hz: np.ndarray, voicing: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        voice = high_pass(audio, _RUMBLE_POLE, 4)  # a pause with rumble in it would be filled with hiss
        return refine_pitch(audio, pitch.RATE_HZ, f0_hz, voicing), levels_db(voice, pitch.RATE_HZ, len(f0_hz))

    def noise_shares(self, frames: np.ndarray) -> np.ndarray:
        """Return the share of power given to noise. It is far less than the aperiodicity, which is mostly jitter."""
        return frames[:, self.shares] ** 6

    def pulse_shares(self, frames: np.ndarray, near_voicing: np.ndarray) -> np.ndarray:
        return (1 - self.noise_shares(frames)) * near_voicing

    def noise(self, hop: int, seed: int) -> Callable[[int], np.ndarray]:
        loop, position = _flat_noise(hop), seed % _NOISE_FRAMES * hop

        def take(samples: int) -> np.ndarray:
            nonlocal position
            start, position = position, (position + samples) % len(loop)
            return loop.take(np.arange(start, start + samples), mode="wrap")

        return take


def refine_pitch(audio: np.ndarray, sample_rate: int, f0_hz: np.ndarray, voicing: np.ndarray) -> np.ndarray:
    """Restore the detail that the pitch tracker smooths away, from the first harmonics' instantaneous frequency."""
    voiced = np.flatnonzero(voicing > 0)
    windows = windows_at(resample(audio, sample_rate, _LOW_RATE_HZ), _LOW_FFT, voiced * (_LOW_RATE_HZ // 100))
    tracked_hz = hz = f0_hz[voiced].astype(np.float32)
    times_s = (np.arange(_LOW_FFT, dtype=np.float32) - _LOW_FFT // 2) / _LOW_RATE_HZ
    for _ in range(2):
        window = hann(4, hz, _LOW_RATE_HZ, _LOW_FFT)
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


def _aperiodic_residual(audio: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
    """Each sample less the mean of those one cycle before and after it, scaled so that noise keeps its power.

    Counting in cycles, and not in time, keeps a gliding pitch from passing for noise.
    """
    times = np.arange(len(audio), dtype=np.float64)
    cycles = np.cumsum(np.interp(times / HOP, np.arange(len(f0_hz)), f0_hz)) / RATE_HZ
    fine = resample(audio, RATE_HZ, 2 * RATE_HZ)  # so that straight lines between samples lose little treble
    around = sum(np.interp(2 * np.interp(cycles + step, cycles, times), np.arange(len(fine)), fine) for step in (-1, 1))
    return ((audio - around / 2) / np.sqrt(1.5)).astype(np.float32)


def _floor(audio: np.ndarray, frames: np.ndarray, noise_shares: np.ndarray) -> np.ndarray:
    """Return the low bands' log noise amplitudes: measured where no harmonic lies, and else from the envelope."""
    f0_hz, voiced = np.exp(frames[:, LOG_F0]), frames[:, VOICING] > VOICED
    centres = np.arange(len(frames)) * (_LOW_RATE_HZ // 100)
    window = hann(6, np.where(voiced, f0_hz, UNKNOWN_F0_HZ), _LOW_RATE_HZ, _LOW_FFT)
    power = np.abs(rfft(windows_at(resample(audio, RATE_HZ, _LOW_RATE_HZ), _LOW_FFT, centres) * window)) ** 2
    bands = interpolation(_FLOOR_HZ, np.arange(0, 1.1 * _FLOOR_HZ[-1], _LOW_RATE_HZ / _LOW_FFT)).T
    measured = power[:, : len(bands)] @ (bands / bands.sum(0)) * (RATE_HZ / _LOW_RATE_HZ)
    between = np.exp(2 * frames[:, ENVELOPE] @ interpolation(BANDS_HZ, _FLOOR_HZ))
    between *= noise_shares @ interpolation(_SHARES_HZ, _FLOOR_HZ)
    return log_amplitude(np.where(voiced[:, None] & (0.7 * f0_hz[:, None] < _FLOOR_HZ), between, measured))


@cache
def _flat_noise(hop: int) -> np.ndarray:
    """A loop of unit power whose every short spectrum is nearly flat.

    White noise has chance peaks and holes. Laid over those that the envelope already has, they sound rough.
    """
    noise = np.random.default_rng(0).standard_normal((_NOISE_FRAMES, hop), np.float32)
    window = np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))
    for _ in range(3):
        spectra = rfft(np.hstack([noise, np.roll(noise, -1, 0)]) * window)
        flat = fft.irfft(spectra / np.abs(spectra)) * window
        noise = (flat[:, :hop] + np.roll(flat[:, hop:], 1, 0)).astype(np.float32)
    return (noise / noise.std()).reshape(-1)
