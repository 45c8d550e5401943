"""Source-filter synthesis: pulses and noise, shaped by a minimum-phase filter that changes every 10 ms.

It is not WORLD, because it must render in portions without seams, and from bands that the network can predict.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy import fft

from vcprep.audio.spectra import rfft
from vcprep.audio.windows import sliding_max
from vcprep.voice.vocoder.frames import BANDS_HZ, ENVELOPE, LOG_F0, VOICING, interpolation

_BLOCK_FRAMES = 200
_PULSE_GAIN = 0.88  # the envelope keeps a little ripple, and harmonics fall on its crests, 1.1 dB above its mean


class Vocoder(ABC):
    """Turns audio into frames, and back. The network learns the frames, so training never has to make a waveform."""

    version: int  # as models and feature folders name it
    floor_hz: np.ndarray  # low bands in which the noise has amplitudes of its own
    shares_hz: np.ndarray  # the centres of the bands that are shared between pulses and noise
    rumble_hz: float  # no noise is made under this

    @property
    def floor(self) -> slice:
        return slice(ENVELOPE.stop, self.amplitudes.stop)

    @property
    def amplitudes(self) -> slice:
        return slice(0, ENVELOPE.stop + len(self.floor_hz))

    @property
    def shares(self) -> slice:
        return slice(self.amplitudes.stop, self.amplitudes.stop + len(self.shares_hz))

    @property
    def columns(self) -> int:
        return self.shares.stop + 3

    @abstractmethod
    def analyse(self, audio: np.ndarray, track_hz: np.ndarray) -> np.ndarray:
        """(samples,) at 44.1 kHz and its pitch track -> (frames, columns) float32."""

    @abstractmethod
    def pitch_and_level(
        self, audio: np.ndarray, f0_hz: np.ndarray, voicing: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each frame's F0 in Hz and level in dB, for 16 kHz audio that is to be converted."""

    @abstractmethod
    def pulse_shares(self, frames: np.ndarray, near_voicing: np.ndarray) -> np.ndarray:
        """(frames, bands): the share of the power that goes to the pulses, held down by `near_voicing` (frames, 1)."""

    @abstractmethod
    def noise(self, hop: int, seed: int) -> Callable[[int], np.ndarray]:
        """Return a function that gives the next n samples of noise, at unit power."""

    def for_synthesis(self, frames: np.ndarray) -> np.ndarray:
        """Return a copy of the frames in the form that a `Synthesiser` takes, in which they may be blended."""
        frames = frames.astype(np.float32)
        # A voice rings on for a moment after the tracker has lost it. Further from any voicing, pulses would only buzz.
        near_voicing = sliding_max(np.pad(frames[:, VOICING], (2, 0), "edge"), 9)[:-2, None]
        frames[:, self.shares] = self.pulse_shares(frames, near_voicing)
        return frames

    def synthesise(self, frames: np.ndarray, sample_rate: int, formant_ratio: float = 1.0, seed: int = 0) -> np.ndarray:
        """Frames as `analyse` gives them -> (samples,) float32."""
        audio = Synthesiser(self, sample_rate, formant_ratio, seed).render(self.for_synthesis(frames), last=True)
        return audio[: len(frames) * (sample_rate // 100)]


class Synthesiser:
    """Takes frames from `for_synthesis` in any portions. Phase and filter tails carry over, so there are no seams."""

    def __init__(self, vocoder: Vocoder, sample_rate: int, formant_ratio: float = 1.0, seed: int = 0) -> None:
        self._rate, self._hop, self._vocoder = sample_rate, sample_rate // 100, vocoder
        self._fft = 2048 if sample_rate > 24000 else 1024
        self._lead = (self._fft - 2 * self._hop) // 4  # room for the part of the response that comes early
        bins_hz = np.fft.rfftfreq(self._fft, 1 / sample_rate)
        self._to_share, floor_hz = interpolation(vocoder.shares_hz, bins_hz), vocoder.floor_hz
        self._to_floor = interpolation(floor_hz, bins_hz[bins_hz <= floor_hz[-1]]) if len(floor_hz) else None
        # A minimum-phase filter's log spectrum is linear in its log magnitude, so one matrix gives the phase.
        self._to_magnitude = interpolation(BANDS_HZ * formant_ratio, bins_hz)
        cepstra = fft.irfft(self._to_magnitude)[:, : self._fft // 2]
        self._to_phase = np.ascontiguousarray(2 * rfft(cepstra, self._fft).imag)
        rumble_hz = vocoder.rumble_hz
        self._no_rumble = (0.5 + 0.5 * np.tanh((bins_hz - rumble_hz) / (rumble_hz / 3))).astype(np.float32)
        self._window = np.hanning(2 * self._hop + 1)[:-1].astype(np.float32)
        self._noise, self._cycles = vocoder.noise(self._hop, seed), 0.0
        # A frame's pulses depend on the next frame's pitch.
        self._held = np.zeros((0, vocoder.columns), np.float32)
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

    def _block(self, frames: np.ndarray) -> np.ndarray:
        sources = np.concatenate([self._last_sources, self._sources(np.exp(frames[:, LOG_F0]))], axis=1)
        frames, self._last_sources = frames[:-1], sources[:, -self._hop :]
        windows = np.zeros((2, len(frames), self._fft), np.float32)
        cut = np.lib.stride_tricks.sliding_window_view(sources, 2 * self._hop, axis=1)[:, :: self._hop]
        windows[:, :, self._lead : self._lead + 2 * self._hop] = cut * self._window
        pulses, noise = rfft(windows)
        share = np.clip(frames[:, self._vocoder.shares] @ self._to_share, 0, 1 - 1e-4)
        phase = frames[:, ENVELOPE] @ self._to_phase
        magnitude, turn = np.exp(frames[:, ENVELOPE] @ self._to_magnitude), np.empty_like(pulses)
        turn.real, turn.imag = np.cos(phase), np.sin(phase)
        pulses *= magnitude * np.sqrt(share)
        magnitude *= np.sqrt(1 - share)
        if self._to_floor is not None:
            magnitude[:, : self._to_floor.shape[1]] = np.exp(frames[:, self._vocoder.floor] @ self._to_floor)
        pulses += noise * (magnitude * self._no_rumble)
        shaped = fft.irfft(np.multiply(pulses, turn, out=pulses))
        padding = self._overlaps * self._hop - self._fft
        shaped = np.pad(shaped, ((0, 0), (0, padding))).reshape(len(frames), -1, self._hop)
        hops = np.concatenate([self._tail, np.zeros((len(frames), self._hop), np.float32)])
        for offset in range(self._overlaps):
            hops[offset : offset + len(frames)] += shaped[:, offset]
        self._tail = hops[len(frames) :]
        return hops[: len(frames)].reshape(-1)
