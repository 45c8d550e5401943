"""Decode with FFmpeg's libraries, following changes of format and keeping the times that a player shows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vcprep.audio.blocks import BLOCK_SAMPLES, Block, BlockFormat, Silence, samples_of, to_float
from vcprep.audio.container import Link, declared_seconds, format_of, open_container, stream_of
from vcprep.audio.info import AudioInfo, Faults, check_limits
from vcprep.audio.timeline import TIMED_CONTAINERS, Timeline

_MP3_WARM_UP_BYTES = 2**14  # fills the bit reservoir and the overlap buffers before a part begins
_FRAMING_BYTES = 600  # the most that Ogg or Matroska puts between two packets
_SHORT_BLOCK = 256  # frames: the most that FFmpeg takes off the end of Vorbis in error
_TAGS = (b"ID3", b"TAG", b"APETAGEX")


class RateChangedError(Exception):
    """The sample rate changes, so the file must be read again from its start, as one stream at this rate."""

    def __init__(self, sample_rate: int) -> None:
        super().__init__(sample_rate)
        self.sample_rate = sample_rate


class FFmpegDecoder:
    """Yields blocks at `info`'s rate. `start` and `stop` are bytes of an MP3, for a part of one."""

    def __init__(self, info: AudioInfo, start: int = 0, stop: int | None = None) -> None:
        self._info, self._start, self._stop = info, start, stop
        self.faults = Faults()

    def __iter__(self) -> Iterator[Block]:
        import av

        for number, link in enumerate(self._info.links):
            builder = _BlockBuilder(self._info, number, is_part=bool(self._start or self._stop))
            try:
                for frame in self._frames(link, builder):
                    if isinstance(frame, Silence):
                        yield from builder.silence(frame)
                    elif not builder.try_add(frame):
                        yield from builder.flush(before=frame)
            except (av.FFmpegError, EOFError):
                is_unread = len(self._info.links) > 1 and not builder.has_begun
                self.faults += Faults(unread_bytes=link.stop - link.start) if is_unread else Faults(stopped_early=True)
            yield from builder.flush()

    def _frames(self, link: Link, builder: "_BlockBuilder") -> Iterator[Any]:
        """Yield a link's decoded frames, with `Silence` for gaps and damage."""
        if self._start:
            link = link._replace(start=self._start - _MP3_WARM_UP_BYTES)
        with open_container(self._info.path, link, "mp3" if self._start else None) as container:
            if not (stream := stream_of(container, self._info.track)):
                raise EOFError
            stream.codec_context.thread_count = 1
            if (name := format_of(container)) not in TIMED_CONTAINERS:
                yield from self._decoded(container.demux(stream), stream, link.start)
                return
            origin_s = None if container.start_time is None else container.start_time / 1e6
            timeline, packets, lost = Timeline(float(stream.time_base), origin_s), container.demux(stream), list[int]()
            if len(container.streams) == 1 and name in ("matroska", "ogg"):
                packets = _noting_byte_gaps(packets, lost)
            try:
                for frame in timeline.with_gaps(self._decoded(packets, stream, link.start)):
                    if lost and isinstance(frame, Silence):
                        lost.clear()
                        frame = Silence(frame.seconds, "damage")
                    yield frame
                # FFmpeg leaves the encoder's padding on AAC, and misjudges it where Vorbis fills only one page.
                if (name, stream.codec_context.name) in (("ogg", "vorbis"), ("mov", "aac")):
                    builder.end_at(declared_seconds(container, stream)[0])
            finally:
                self.faults += Faults(closed_s=timeline.closed_s)

    def _decoded(self, packets: Iterator[Any], stream: Any, origin: int) -> Iterator[Any]:
        import av

        start, stop, position, decode = self._start, self._stop, origin, stream.codec_context.decode
        for packet in packets:
            if (offset := packet.pos) is not None:
                position = origin + offset
            if stop is not None and position >= stop:
                return
            try:
                frames = decode(packet)
            except av.FFmpegError:
                # Where MP3s were joined, a tag costs one packet, and no sound.
                seconds, is_tag = float((packet.duration or 0) * stream.time_base), bytes(packet).startswith(_TAGS)
                frames = [Silence(min(seconds, 1.0), "gap" if is_tag else "damage")]
            if position >= start:
                yield from frames


def _noting_byte_gaps(packets: Iterator[Any], lost: list[int]) -> Iterator[Any]:
    """Add to `lost` where the demuxer skipped bytes. FFmpeg reports no damage, and a mere pause skips none."""
    used, unused, last_size = 0, None, 0
    for packet in packets:
        if (position := packet.pos) is not None:
            if unused is not None and position - used - unused > _FRAMING_BYTES + last_size:
                lost.append(position)
            unused = max(unused or 0, position - used)
        used += (last_size := packet.size)
        yield packet


class _BlockBuilder:
    """Gathers FFmpeg's tiny frames into blocks, and resamples any that are below the file's highest rate."""

    def __init__(self, info: AudioInfo, link: int, *, is_part: bool) -> None:
        self._rate, self._is_part = info.sample_rate, is_part
        self._form = BlockFormat(link, info.sample_rate, info.channels)
        self._shape: tuple[int, int, str] | None = None
        self._fifo: Any = None
        self._resampler: Any = None
        self._samples = 0
        self._yielded = self._last_frames = self._padding = 0  # in frames: all so far, FFmpeg's last, and its padding

    @property
    def has_begun(self) -> bool:
        return self._shape is not None

    def try_add(self, frame: Any) -> bool:
        if self._samples >= BLOCK_SAMPLES or self._fifo is None or _shape_of(frame) != self._shape:
            return False
        self._add(frame)
        return True

    def _add(self, frame: Any) -> None:
        frame.pts = None  # the FIFO refuses gaps in timestamps
        self._fifo.write(frame)
        self._samples += frame.samples * self._form.channels
        self._last_frames = frame.samples

    def end_at(self, seconds: float) -> None:
        """Have the last `flush` trim the encoder's padding. A length further off than padding could be is ignored."""
        if self._samples and self._form.sample_rate == self._rate:
            padding = self._yielded + self._fifo.samples - round(seconds * self._rate)
            self._padding = padding if -_SHORT_BLOCK <= padding < self._last_frames else 0

    def flush(self, before: Any = None) -> Iterator[Block]:
        """Yield the gathered frames as a block, and begin the next block with the frame `before`."""
        import av

        continues = before is not None and _shape_of(before) == self._shape
        if self._samples:
            block = samples_of(self._fifo.read())
            if self._padding:
                block = np.pad(block, ((0, _SHORT_BLOCK), (0, 0)))[: len(block) - self._padding]
            if self._form.sample_rate != self._rate:
                block = self._resampled(block, last=not continues)
            self._yielded += len(block)
            if len(block):
                yield Block(block, self._form)
        self._fifo, self._samples = None, 0
        if before is not None:
            rate, channels, _ = self._shape = _shape_of(before)
            check_limits(rate, channels, 0)
            if rate > self._rate or (rate != self._rate and self._is_part):
                raise RateChangedError(max(rate, self._rate))
            self._form, self._fifo = BlockFormat(self._form.link, rate, channels), av.AudioFifo()
            self._add(before)

    def _resampled(self, block: np.ndarray, *, last: bool) -> np.ndarray:
        import soxr

        stream = self._resampler or soxr.ResampleStream(self._form.sample_rate, self._rate, self._form.channels)
        self._resampler = None if last else stream
        return np.asarray(stream.resample_chunk(np.ascontiguousarray(to_float(block)), last=last))

    def silence(self, silence: Silence) -> Iterator[Block]:
        yield from self.flush()
        frames, most = round(silence.seconds * self._rate), BLOCK_SAMPLES // self._form.channels
        self._yielded += frames
        for first in range(0, frames, most):
            yield Block(np.zeros((min(most, frames - first), self._form.channels), np.int16), self._form, silence.cause)


def _shape_of(frame: Any) -> tuple[int, int, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.format.name
