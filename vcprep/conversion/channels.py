"""Streams of (frames, channels) float32: read from a recording, resampled, and taken in pieces of any length."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from vcprep.audio.blocks import to_float
from vcprep.audio.decode import Decoder
from vcprep.audio.reader import Scan


class Stream:
    """Blocks at another rate, followed by silence without end."""

    def __init__(self, blocks: Iterable[np.ndarray], channels: int, from_hz: int, to_hz: int) -> None:
        self._blocks = iter(blocks) if from_hz == to_hz else _resampled(blocks, channels, from_hz, to_hz)
        self._waiting = np.zeros((0, channels), np.float32)

    def take(self, frames: int) -> np.ndarray:
        while (missing := frames - len(self._waiting)) > 0:
            more = next(self._blocks, np.zeros((missing, self._waiting.shape[1]), np.float32))
            self._waiting = np.concatenate([self._waiting, more])
        taken, self._waiting = np.split(self._waiting, [frames])
        return taken


def _resampled(blocks: Iterable[np.ndarray], channels: int, from_hz: int, to_hz: int) -> Iterator[np.ndarray]:
    stream = soxr.ResampleStream(from_hz, to_hz, channels)
    yield from (stream.resample_chunk(np.ascontiguousarray(block)) for block in blocks)
    yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True)


def stream_of(recording: Scan, channels: int, rate: int) -> Stream:
    return Stream((own for own, _ in _with_mono(recording, channels)), channels, recording.mono.info.sample_rate, rate)


def balance(recording: Scan, channels: int) -> np.ndarray:
    """Return (channels,): how strongly each channel has the mono mix. A voice on the left then stays on the left."""
    shared, power = np.zeros(channels), 0.0
    for own, mono in _with_mono(recording, channels) if channels > 1 else ():
        shared, power = shared + mono @ own, power + float(mono @ mono)
    return (shared / power if power else np.ones(channels)).astype(np.float32)


def _with_mono(recording: Scan, channels: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each block and its mono mix. That mix fills every channel where the recording has another number."""
    decoder = Decoder(recording.mono.info)
    for block in decoder:
        mono = recording.mono.mixed(block, decoder.frames - len(block.samples))
        yield to_float(block.samples) if block.form.channels == channels else np.tile(mono[:, None], channels), mono
