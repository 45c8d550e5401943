"""Stream samples from a file, whole or in parts that different processes can take."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import soundfile

from vcprep.audio.probe import AudioInfo, check_limits, open_container, open_sndfile

_BLOCK_SAMPLES = 2**19
_PART_S = 120
_MP3_PART_BYTES = 3 * 2**20
_MP3_WARM_UP_BYTES = 2**14  # fills the bit reservoir and the overlap buffers before a part begins
_LARGEST_SAMPLE = 2.0**31  # floats are sometimes stored on an integer scale; more than this is garbage
_SIXTEEN_BITS_OR_FEWER = ("PCM_16", "PCM_S8", "PCM_U8", "ULAW", "ALAW")


class Part(NamedTuple):
    """A stretch of a file: frames for PCM and FLAC, bytes for MP3. `stop` is None for the last."""

    start: int = 0
    stop: int | None = None


WHOLE = Part()


def split(info: AudioInfo) -> list[Part]:
    """Parts that decode independently. They depend on the file alone, so any number of jobs gives the same bytes."""
    if info.kind == "stream":
        return [WHOLE]
    if info.kind == "mp3":
        first, step, end = info.first_frame_byte, _MP3_PART_BYTES, info.path.stat().st_size
    else:
        first, step, end = 0, _PART_S * info.sample_rate, round(info.seconds * info.sample_rate)
    edges = [0, *range(first + step, end - step // 2, step)]
    return [Part(*pair) for pair in pairwise(edges)] + [Part(edges[-1])]


class Decoder:
    """Yields blocks of shape (frames, channels), int16 or finite float32. Damage is noted, not raised."""

    def __init__(self, info: AudioInfo, part: Part = WHOLE) -> None:
        self.info, self.part = info, part
        self.frames = 0
        self.skipped_s = 0.0  # damaged packets, replaced by silence so that later times stay right
        self.stopped_early = False

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self._sndfile_blocks() if self.info.kind in ("pcm", "flac") else self._ffmpeg_blocks():
            self.frames += len(block)
            check_limits(self.info.sample_rate, self.info.channels, self.frames / self.info.sample_rate)
            yield block

    def _sndfile_blocks(self) -> Iterator[np.ndarray]:
        with open(self.info.path, "rb") as file, open_sndfile(file) as sound:
            dtype = "int16" if sound.subtype in _SIXTEEN_BITS_OR_FEWER else "float32"  # int16 reads ten times faster
            left = min(self.part.stop or sound.frames, sound.frames) - self.part.start
            try:
                sound.seek(self.part.start)
                while left > 0:
                    block = sound.read(min(left, _BLOCK_SAMPLES // sound.channels), dtype, always_2d=True)
                    if not len(block):
                        break
                    left -= len(block)
                    yield _finite(block) if sound.subtype in ("FLOAT", "DOUBLE") else block
            except soundfile.SoundFileError:
                pass
            self.stopped_early = left > 0

    def _ffmpeg_blocks(self) -> Iterator[np.ndarray]:
        import av

        shaper = _Shaper(self.info)
        try:
            for frame in self._ffmpeg_frames():
                if isinstance(frame, float):
                    yield from shaper.flush()
                    yield np.zeros((round(frame * self.info.sample_rate), self.info.channels), np.float32)
                elif shaper.is_full_or_changed_by(frame):
                    yield from shaper.flush()
                    shaper.add(frame)
                else:
                    shaper.add(frame)
        except (av.FFmpegError, EOFError):
            self.stopped_early = True
        yield from shaper.flush()

    def _ffmpeg_frames(self) -> Iterator[Any]:
        """Decoded frames, and for each damaged packet its length in seconds."""
        import av

        start, stop = self.part
        origin = start - _MP3_WARM_UP_BYTES if start else 0
        with (
            open(self.info.path, "rb") as file,
            open_container(file, ignore_length=self.info.ignore_length, mp3_from_byte=origin) as container,
        ):
            stream = container.streams.audio[0]
            stream.codec_context.thread_count = 1
            decode = stream.codec_context.decode
            position = origin
            for packet in container.demux(stream):
                if (offset := packet.pos) is not None:
                    position = origin + offset
                if stop is not None and position >= stop:
                    return
                try:
                    frames = decode(packet)
                except av.FFmpegError:
                    frames = [min(float((packet.duration or 0) * stream.time_base), 1.0)]
                    self.skipped_s += frames[0] if position >= start else 0
                if position >= start:
                    yield from frames


class _Shaper:
    """Gathers FFmpeg's tiny frames into blocks, in the rate and channel count that the file began with."""

    def __init__(self, info: AudioInfo) -> None:
        self._info = info
        self._fifo: Any = None
        self._shape: tuple[int, int, str] | None = None
        self._samples = 0

    def is_full_or_changed_by(self, frame: Any) -> bool:
        shape = (frame.sample_rate, frame.layout.nb_channels, frame.format.name)
        changed, self._shape = shape != self._shape, shape
        return changed or self._samples * shape[1] >= _BLOCK_SAMPLES

    def add(self, frame: Any) -> None:
        if self._fifo is None:
            import av

            self._fifo = av.AudioFifo()
        frame.pts = None  # the FIFO refuses gaps in timestamps, which real files have
        self._fifo.write(frame)
        self._samples += frame.samples

    def flush(self) -> Iterator[np.ndarray]:
        frame = self._fifo.read() if self._samples else None
        self._fifo, self._samples = None, 0
        if frame is None:
            return
        block = _frame_samples(frame)
        if block.shape[1] != self._info.channels:  # joined files and broadcasts change shape midway
            block = np.repeat(to_float(block).mean(1, keepdims=True), self._info.channels, 1)
        if frame.sample_rate != self._info.sample_rate:
            import soxr

            block = soxr.resample(to_float(block), frame.sample_rate, self._info.sample_rate)
        yield block


def _frame_samples(frame: Any) -> np.ndarray:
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
    return _finite(block.astype(np.float32, copy=False))


def _finite(block: np.ndarray) -> np.ndarray:
    if block.min() >= -_LARGEST_SAMPLE and block.max() <= _LARGEST_SAMPLE:  # false for NaN too
        return block
    return np.where(np.abs(block) <= _LARGEST_SAMPLE, block, np.float32(0))


def to_float(block: np.ndarray) -> np.ndarray:
    return block * np.float32(1 / 32768) if block.dtype == np.int16 else block


def shortfall(info: AudioInfo, frames: int, skipped_s: float, stopped_early: bool) -> str | None:
    """What is missing from a file that decoded to so many frames, or None if it is whole."""
    seconds = frames / info.sample_rate
    if info.length_is_exact and info.seconds - seconds > 0.3:  # encoders pad by less than this
        return f"truncated: it holds {seconds:.1f} s of the {info.seconds:.1f} s that its header declares"
    if info.cut_short or stopped_early:
        return f"truncated: it breaks off after {seconds:.1f} s"
    if skipped_s > 0.06:  # a tag in the middle of an MP3 costs one packet, and no sound
        return f"damaged: {skipped_s:.2f} s could not be decoded and became silence"
    return None
