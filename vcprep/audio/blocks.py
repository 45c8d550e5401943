"""Blocks of decoded samples: (frames, channels), int16 or finite float32."""

from typing import Any, Literal, NamedTuple

import numpy as np

BLOCK_SAMPLES = 2**19
_LARGEST_SAMPLE = 2.0**31  # floats are sometimes stored on an integer scale; more than this is garbage


class BlockFormat(NamedTuple):
    """What may change within a file. The mix-down weights are chosen for each format apart."""

    link: int
    sample_rate: int  # as stored
    channels: int


Cause = Literal["damage", "gap"]


class Block(NamedTuple):
    samples: np.ndarray
    form: BlockFormat
    cause: Cause | None = None  # of silence that stands in for sound, so that later times stay right


class Silence(NamedTuple):
    seconds: float
    cause: Cause


def samples_of(frame: Any) -> np.ndarray:
    """Convert an FFmpeg frame to an array (frames, channels)."""
    channels = frame.layout.nb_channels
    if frame.format.is_planar and channels >= 8:  # PyAV reads past the plane list of eight or more planes
        import av

        frame = av.AudioResampler(format=frame.format.packed).resample(frame)[0]
    data = frame.to_ndarray()
    block = data.T if frame.format.is_planar else data.reshape(-1, channels)
    if block.dtype == np.int16:
        return block
    if block.dtype == np.uint8:
        return (block.astype(np.int16) - 128) << 8
    if block.dtype.kind == "i":
        return block.astype(np.float32) / np.float32(np.iinfo(block.dtype).max)
    return finite(block.astype(np.float32, copy=False))


def finite(block: np.ndarray) -> np.ndarray:
    """Replace NaN, infinite and absurdly large samples with 0."""
    if block.min() >= -_LARGEST_SAMPLE and block.max() <= _LARGEST_SAMPLE:  # false for NaN too
        return block
    return np.where(np.abs(block) <= _LARGEST_SAMPLE, block, np.float32(0))


def to_float(block: np.ndarray) -> np.ndarray:
    return block * np.float32(1 / 32768) if block.dtype == np.int16 else block
