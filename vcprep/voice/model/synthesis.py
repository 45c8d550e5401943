"""The vocoder: pulses and noise, shaped by a minimum-phase filter that changes every 10 ms.

It is not WORLD, because it must render in portions without seams, and from bands that the network can predict.
"""

from functools import cache

import numpy as np
from numpy import fft

from vcprep.audio.spectra import rfft
from vcprep.audio.windows import sliding_max
from vcprep.voice.model.analysis import noise_shares
from vcprep.voice.model.frames import (
    APERIODICITY_HZ,
    BANDS_HZ,
    ENVELOPE,
    FLOOR,
    FLOOR_HZ,
    LAYOUTS,
    LOG_F0,
    PERIODICITY,
    PERIODICITY_EDGES_HZ,
    VOCODER,
    VOICING,
    interpolation,
    vocoder_of,
)

_NOISY, _PERIODIC = 0.35, 0.7  # coherence: noise alone reaches the first by chance
_BLOCK_FRAMES = 200
_PULSE_GAIN = 0.88  # the envelope keeps a little ripple, and harmonics fall on its crests, 1.1 dB above its mean
_NOISE_FRAMES = 397  # after which the noise comes round again
_RUMBLE_HZ = {1: 90, 2: 40}  # by vocoder: no noise is made under this


def harmonic_shares(frames: np.ndarray) -> np.ndarray:
    """A copy of the frames whose shares are those of the power that goes to the pulses."""
    frames, vocoder = frames.astype(np.float32), vocoder_of(frames)
    if vocoder > 1:
        share = 1 - noise_shares(frames)
    else:
        share = np.clip((frames[:, PERIODICITY] - _NOISY) / (_PERIODIC - _NOISY), 0, 1)
        share = share * share * (3 - 2 * share)
    # A voice rings on for a moment after the tracker has lost it. Further from any voicing, pulses would only buzz.
    share *= sliding_max(np.pad(frames[:, VOICING], (2, 0), "edge"), 9)[:-2, None]
    if vocoder == 1:
        share[:, :2] = np.maximum(share[:, :2], frames[:, VOICING, None])
    frames[:, LAYOUTS[vocoder].shares] = share
    return frames


@cache
def _even_noise(hop: int) -> np.ndarray:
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


class Synthesiser:
    """Takes frames from `harmonic_shares` in any portions. Phase and filter tails carry over, so there are no seams."""

    def __init__(self, sample_rate: int, formant_ratio: float = 1.0, seed: int = 0, vocoder: int = VOCODER) -> None:
        self._rate, self._hop, self._vocoder = sample_rate, sample_rate // 100, vocoder
        self._fft = 2048 if sample_rate > 24000 else 1024
        self._lead = (self._fft - 2 * self._hop) // 4  # room for the part of the response that comes early
        bins_hz = np.fft.rfftfreq(self._fft, 1 / sample_rate)
        centres_hz = APERIODICITY_HZ if vocoder > 1 else (PERIODICITY_EDGES_HZ[1:] + PERIODICITY_EDGES_HZ[:-1]) / 2
        self._to_share = interpolation(centres_hz, bins_hz)
        self._to_floor = interpolation(FLOOR_HZ, bins_hz[bins_hz <= FLOOR_HZ[-1]])
        # A minimum-phase filter's log spectrum is linear in its log magnitude, so one matrix gives the phase.
        self._to_magnitude = interpolation(BANDS_HZ * formant_ratio, bins_hz)
        cepstra = fft.irfft(self._to_magnitude)[:, : self._fft // 2]
        self._to_phase = np.ascontiguousarray(2 * rfft(cepstra, self._fft).imag)
        rumble_hz = _RUMBLE_HZ[vocoder]
        self._no_rumble = (0.5 + 0.5 * np.tanh((bins_hz - rumble_hz) / (rumble_hz / 3))).astype(np.float32)
        self._window = np.hanning(2 * self._hop + 1)[:-1].astype(np.float32)
        self._random, self._noise_at = np.random.default_rng(seed), seed % _NOISE_FRAMES * self._hop
        self._cycles = 0.0
        # A frame's pulses depend on the next frame's pitch.
        self._held = np.zeros((0, LAYOUTS[vocoder].columns), np.float32)
        self._last_sources = np.zeros((2, self._hop), np.float32)
        self._overlaps = -(-self._fft // self._hop)
        self._tail = np.zeros((self._overlaps - 1, self._hop), np.float32)
        self._delay = self._hop + self._lead

    def render(self, frames: np.ndarray, *, last: bool = False) -> np.ndarray:
        """(frames, columns) -> the (samples,) float32 that are now final."""
        frames = np.concatenate([self._held, frames])
        if last:
            frames = np.concatenate([frames, frames[-1:]])
        self._held = frames[-1:]
        blocks = [
            self._block(frames[first : first + _BLOCK_FRAMES + 1]) for first in range(0, len(frames) - 1, _BLOCK_FRAMES)
        ]
        audio = np.concatenate([np.zeros(0, np.float32), *blocks, *([self._tail.reshape(-1)] if last else [])])
        audio, self._delay = audio[self._delay :], max(0, self._delay - len(audio))
        return audio

    def _sources(self, f0_hz: np.ndarray) -> np.ndarray:
        """(2, samples): a band-limited pulse train, and white noise of unit power."""
        hz = np.interp(np.arange((len(f0_hz) - 1) * self._hop) / self._hop, np.arange(len(f0_hz)), f0_hz)
        cycles = self._cycles + np.cumsum(hz / self._rate)
        self._cycles = cycles[-1] % 1
        phase, period = (cycles - np.rint(cycles)).astype(np.float32), (self._rate / hz).astype(np.float32)
        pulses = (np.sinc(phase * period) * np.cos(np.float32(np.pi) * phase) ** 2 - 1 / period) * np.sqrt(period)
        return np.stack([_PULSE_GAIN * pulses, self._noise(len(pulses))])

    def _noise(self, samples: int) -> np.ndarray:
        if self._vocoder == 1:
            return self._random.standard_normal(samples, np.float32)
        loop = _even_noise(self._hop)
        start, self._noise_at = self._noise_at, (self._noise_at + samples) % len(loop)
        return loop.take(np.arange(start, start + samples), mode="wrap")

    def _block(self, frames: np.ndarray) -> np.ndarray:
        sources = np.concatenate([self._last_sources, self._sources(np.exp(frames[:, LOG_F0]))], axis=1)
        frames, self._last_sources = frames[:-1], sources[:, -self._hop :]
        windows = np.zeros((2, len(frames), self._fft), np.float32)
        cut = np.lib.stride_tricks.sliding_window_view(sources, 2 * self._hop, axis=1)[:, :: self._hop]
        windows[:, :, self._lead : self._lead + 2 * self._hop] = cut * self._window
        pulses, noise = rfft(windows)
        share = np.clip(frames[:, LAYOUTS[self._vocoder].shares] @ self._to_share, 0, 1 - 1e-4)
        phase = frames[:, ENVELOPE] @ self._to_phase
        magnitude, turn = np.exp(frames[:, ENVELOPE] @ self._to_magnitude), np.empty_like(pulses)
        turn.real, turn.imag = np.cos(phase), np.sin(phase)
        pulses *= magnitude * np.sqrt(share)
        magnitude *= np.sqrt(1 - share)
        if self._vocoder > 1:
            magnitude[:, : self._to_floor.shape[1]] = np.exp(frames[:, FLOOR] @ self._to_floor)
        pulses += noise * (magnitude * self._no_rumble)
        shaped = fft.irfft(np.multiply(pulses, turn, out=pulses))
        shaped = np.pad(shaped, ((0, 0), (0, self._overlaps * self._hop - self._fft))).reshape(
            len(frames), -1, self._hop
        )
        hops = np.concatenate([self._tail, np.zeros((len(frames), self._hop), np.float32)])
        for offset in range(self._overlaps):
            hops[offset : offset + len(frames)] += shaped[:, offset]
        self._tail = hops[len(frames) :]
        return hops[: len(frames)].reshape(-1)


def synthesise(frames: np.ndarray, sample_rate: int, formant_ratio: float = 1.0, seed: int = 0) -> np.ndarray:
    """Frames as `analyse` gives them -> (samples,) float32."""
    synthesiser = Synthesiser(sample_rate, formant_ratio, seed, vocoder_of(frames))
    audio = synthesiser.render(harmonic_shares(frames), last=True)
    return audio[: len(frames) * (sample_rate // 100)]
