"""Decode with FFmpeg's libraries: link by link, each stretch by its own format, at the times that a player shows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vcprep.audio.blocks import BLOCK_SAMPLES, Block, Form, Silence, samples_of, to_float
from vcprep.audio.container import Link, declared_seconds, format_of, open_container, stream_of
from vcprep.audio.info import AudioInfo, Faults, check_limits
from vcprep.audio.timeline import TIMED_CONTAINERS, Timeline

_MP3_WARM_UP_BYTES = 2**14  # fills the bit reservoir and the overlap buffers before a part begins
_FRAMING_BYTES = 600  # the most that Ogg or Matroska puts between two packets
_SHORT_BLOCK = 256  # frames: the most that FFmpeg takes off the end of Vorbis in error
_TAGS = (b"ID3", b"TAG", b"APETAGEX")


class OtherRateError(Exception):
    """The file must be read again from its start, in one go and at this rate."""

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
            shaper = _Shaper(self._info, number, is_part=bool(self._start or self._stop))
            try:
                for frame in self._frames(link, shaper):
                    if isinstance(frame, Silence):
                        yield from shaper.silence(frame)
                    elif not shaper.takes(frame):
                        yield from shaper.flush(before=frame)
            except (av.FFmpegError, EOFError):
                is_unread = len(self._info.links) > 1 and not shaper.has_begun
                self.faults += Faults(unread_bytes=link.stop - link.start) if is_unread else Faults(stopped_early=True)
            yield from shaper.flush()

    def _frames(self, link: Link, shaper: "_Shaper") -> Iterator[Any]:
        """Decoded frames, and `Silence`."""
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
                packets = _noting_holes(packets, lost)
            try:
                for frame in timeline.with_gaps(self._decoded(packets, stream, link.start)):
                    if lost and isinstance(frame, Silence):
                        lost.clear()
                        frame = Silence(frame.seconds, "damage")
                    yield frame
                # FFmpeg leaves the encoder's padding on AAC, and misjudges it where Vorbis fills only one page.
                if (name, stream.codec_context.name) in (("ogg", "vorbis"), ("mov", "aac")):
                    shaper.end_at(declared_seconds(container, stream)[0])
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


def _noting_holes(packets: Iterator[Any], lost: list[int]) -> Iterator[Any]:
    """FFmpeg passes over damage without a word. It leaves a gap in the bytes too, which a pause in a call does not."""
    used, unused, last_size = 0, None, 0
    for packet in packets:
        if (position := packet.pos) is not None:
            if unused is not None and position - used - unused > _FRAMING_BYTES + last_size:
                lost.append(position)
            unused = max(unused or 0, position - used)
        used += (last_size := packet.size)
        yield packet


class _Shaper:
    """Gathers FFmpeg's tiny frames into blocks. A stretch at a lower rate than the file's highest is resampled."""

    def __init__(self, info: AudioInfo, link: int, *, is_part: bool) -> None:
        self._rate, self._is_part = info.sample_rate, is_part
        self._form = Form(link, info.sample_rate, info.channels)
        self._shape: tuple[int, int, str] | None = None
        self._fifo: Any = None
        self._resampler: Any = None
        self._samples = 0
        self._given = self._last_frames = self._spare = 0  # in frames: all so far, FFmpeg's last, and its padding

    @property
    def has_begun(self) -> bool:
        return self._shape is not None

    def takes(self, frame: Any) -> bool:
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
        """Before the last `flush`. A length that is further off than padding could be is not believed."""
        if self._samples and self._form.sample_rate == self._rate:
            spare = self._given + self._fifo.samples - round(seconds * self._rate)
            self._spare = spare if -_SHORT_BLOCK <= spare < self._last_frames else 0

    def flush(self, before: Any = None) -> Iterator[Block]:
        """Give what has gathered, and begin the next block with the frame `before`."""
        import av

        goes_on = before is not None and _shape_of(before) == self._shape
        if self._samples:
            block = samples_of(self._fifo.read())
            if self._spare:
                block = np.pad(block, ((0, _SHORT_BLOCK), (0, 0)))[: len(block) - self._spare]
            if self._form.sample_rate != self._rate:
                block = self._resampled(block, last=not goes_on)
            self._given += len(block)
            if len(block):
                yield Block(block, self._form)
        self._fifo, self._samples = None, 0
        if before is not None:
            rate, channels, _ = self._shape = _shape_of(before)
            check_limits(rate, channels, 0)
            if rate > self._rate or (rate != self._rate and self._is_part):
                raise OtherRateError(max(rate, self._rate))
            self._form, self._fifo = Form(self._form.link, rate, channels), av.AudioFifo()
            self._add(before)

    def _resampled(self, block: np.ndarray, *, last: bool) -> np.ndarray:
        import soxr

        stream = self._resampler or soxr.ResampleStream(self._form.sample_rate, self._rate, self._form.channels)
        self._resampler = None if last else stream
        return np.asarray(stream.resample_chunk(np.ascontiguousarray(to_float(block)), last=last))

    def silence(self, silence: Silence) -> Iterator[Block]:
        yield from self.flush()
        frames, most = round(silence.seconds * self._rate), BLOCK_SAMPLES // self._form.channels
        self._given += frames
        for first in range(0, frames, most):
            yield Block(np.zeros((min(most, frames - first), self._form.channels), np.int16), self._form, silence.cause)


def _shape_of(frame: Any) -> tuple[int, int, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.format.name
