"""Turn several channels into one without losing or cancelling the voice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vcprep.audio.blocks import to_float

Weights = tuple[float, ...]

_STRIDE = 37  # powers and correlations need only a sample of the frames
_WINDOW = 128  # of those: about 0.1 s
_CENTRE = 2
_CACHED_FRAMES = 2**15  # this many, and their temporaries, stay in a core's own cache


class WeightCurve(NamedTuple):
    """Mix-down weights that vary over a recording, interpolated linearly between these frames."""

    frames: np.ndarray  # (n,), of the file
    weights: np.ndarray  # (n, channels) float32


class ChannelStatistics(NamedTuple):
    """Each channel's statistics over time: (channels, frames), or (frames,)."""

    power: np.ndarray
    shared: np.ndarray  # its covariance with the reference
    references: np.ndarray  # the channel that the others are compared with
    starts: np.ndarray = np.zeros(0, int)  # in frames of the file. A survey leaves this and the rest empty.
    raw_power: np.ndarray = np.zeros(0)  # with its DC offset
    roughness: np.ndarray = np.zeros(0)  # the power of its fourth differences, in which a corner stands out

    @staticmethod
    def joined(pieces: Sequence["ChannelStatistics"]) -> "ChannelStatistics":
        return ChannelStatistics(*(np.concatenate(column, axis=-1) for column in zip(*pieces, strict=True)))


def even_weights(channels: int) -> Weights:
    return (1 / channels,) * channels


def mix(block: np.ndarray, weights: Weights) -> np.ndarray:
    """(frames, channels), int16 or float32 -> (frames,) float32."""
    scale = np.float32(1 / 32768 if block.dtype == np.int16 else 1)
    if weights == (0.5, 0.5) and block.dtype == np.int16 and block.flags.c_contiguous:
        return _mean_of_stereo(block)
    used = [(channel, np.float32(weight) * scale) for channel, weight in enumerate(weights) if weight]
    mono = block[:, used[0][0]] * used[0][1]
    for channel, weight in used[1:]:
        mono += block[:, channel] * weight
    return mono


def mix_by_curve(block: np.ndarray, first: int, changes: WeightCurve) -> np.ndarray:
    """Mix as `mix` does, with varying weights. The block begins at frame `first`; block sizes do not matter."""
    low, high = np.searchsorted(changes.frames, [first, first + len(block)])
    near = changes.weights[max(0, low - 1) : high + 1]
    if (near == near[0]).all():
        return mix(block, tuple(near[0].tolist()))
    frames, mono = np.arange(first, first + len(block)), np.zeros(len(block), np.float32)
    for samples, weights in zip(to_float(block).T, changes.weights.T, strict=True):
        mono += samples * np.interp(frames, changes.frames, weights).astype(np.float32)
    return mono


def _mean_of_stereo(block: np.ndarray) -> np.ndarray:
    """Average int16 stereo quickly. With each frame as one 32-bit word the shifts vectorise; columns would not."""
    mono = np.empty(len(block), np.float32)
    for first in range(0, len(block), _CACHED_FRAMES):
        words, part = block.view(np.int32)[first : first + _CACHED_FRAMES, 0], mono[first : first + _CACHED_FRAMES]
        both = words << 16
        both >>= 16
        both += words >> 16
        part[:] = both
        part *= np.float32(0.5 / 32768)
    return mono


class ChannelSurvey:
    """Accumulates the channels' power and covariance over a whole recording, from a subsample of its frames."""

    STEP = _STRIDE * _WINDOW  # frames of the file, to one of `frames`

    def __init__(self, channels: int) -> None:
        self.covariance = np.zeros((channels, channels))
        self.loudest = np.zeros(channels)
        self.quietest = np.full(channels, np.inf)
        self.frames: list[ChannelStatistics] = []

    def add(self, block: np.ndarray) -> None:
        channels = block.shape[1]
        if channels == 1 or len(block) < self.STEP:
            return
        sample = block[::_STRIDE].T.astype(np.float32, order="C")
        windows = sample[:, : sample.shape[1] // _WINDOW * _WINDOW].reshape(channels, -1, _WINDOW)
        windows = windows - windows.mean(2, keepdims=True)
        power = np.einsum("cwn,cwn->cw", windows, windows)
        flat = windows.reshape(channels, -1)
        self.covariance += np.einsum("an,bn->ab", flat, flat)
        reference = _reference(power.sum(1))
        shared = np.einsum("cwn,wn->cw", windows, windows[reference])
        scale = np.float32((1 / 32768 if block.dtype == np.int16 else 1) ** 2 / _WINDOW)
        self.frames.append(
            ChannelStatistics(power * scale, shared * scale, np.full(power.shape[1], reference, np.int8))
        )
        self.loudest = np.maximum(self.loudest, power.max(1))
        # The lower fifth, not the minimum: a codec fades even steady hiss in and out.
        fifth = power.shape[1] // 5
        self.quietest = np.minimum(self.quietest, np.partition(power, fifth, axis=1)[:, fifth])

    def merge(self, other: "ChannelSurvey") -> None:
        self.covariance += other.covariance
        self.loudest = np.maximum(self.loudest, other.loudest)
        self.quietest = np.minimum(self.quietest, other.quietest)
        self.frames += other.frames

    def reference(self) -> int:
        return _reference(np.diag(self.covariance) * np.abs(self.weights()))

    def weights(self) -> Weights:
        """Return weights that average the channels that carry sound, inverting any in opposite phase."""
        power = np.diag(self.covariance)
        if not power.any():
            return even_weights(len(power))
        # A quiet channel may hold a second speaker. Only one that never changes is certainly hiss or nothing.
        live = (self.loudest > 8 * self.quietest) & (self.loudest > 1e-7 * self.loudest.max())
        if not live.any():
            live = power > 1e-2 * power.max()
        strongest = int(np.argmax(power * live))
        if len(power) in (6, 8) and live[_CENTRE] and power[_CENTRE] >= power[strongest] / 2:
            live, strongest = np.arange(len(power)) == _CENTRE, _CENTRE  # surround sound keeps speech there
        signs = np.where(self.covariance[strongest] < -0.3 * np.sqrt(power * power[strongest]), -1, 1)
        signs *= signs[np.argmax(live)]
        return tuple(float(weight) for weight in signs * live / live.sum())


def _reference(power: np.ndarray) -> int:
    """Return the first of the strong channels, so that among copies it is always the same one."""
    return int(np.argmax(power >= power.max() / 1.5))
