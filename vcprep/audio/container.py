"""Open a file, or one link of it, with FFmpeg's libraries."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from vcprep.audio.timeline import TIMED_CONTAINERS

# Only containers that hold their own sound. Playlists, concat lists and the like would open other files.
_CONTAINERS = (
    "aa,aac,aax,ac3,ac4,ace,acm,ads,adx,aea,aiff,aix,alp,amr,amrnb,amrwb,apac,apc,ape,apm,argo_asf,asf,ast,au,avi,avr,"
    "bfstm,bink,binka,bonk,brstm,caf,codec2,dhav,dsf,dss,dts,dtshd,dv,ea,eac3,epaf,flac,flv,fsb,fwse,genh,gxf,hca,hcom,"
    "iamf,iff,ilbc,ircam,ivr,kvag,laf,lc3,live_flv,loas,lxf,matroska,mca,mlp,mmf,mov,mp3,mpc,mpc8,mpeg,mpegts,msf,mtaf,"
    "mtv,musx,mxf,nistsphere,nsp,nsv,nut,nuv,ogg,oma,osq,pva,pvf,qcp,qoa,rka,rm,rsd,scd,sds,sdx,shn,smk,sox,spdif,svag,"
    "swf,tak,thp,truehd,tta,ty,usm,vag,voc,vpk,vqf,w64,wady,wav,wavarc,wtv,wv,wve,xa,xvag,xwma"
)


class Link(NamedTuple):
    """The byte range of one of several files that were joined end to end. An ordinary file has one."""

    start: int
    stop: int
    ignore_length: bool = False  # its header's is too small


class FileRange:
    """A byte range as a file object. It has no name, so that FFmpeg judges the content alone."""

    def __init__(self, file: BinaryIO, start: int, stop: int) -> None:
        self._file, self._start, self._size, self._at = file, start, stop - start, 0

    def read(self, size: int = -1) -> bytes:
        if (left := self._size - self._at) <= 0:
            return b""
        self._file.seek(self._start + self._at)
        self._at += len(data := self._file.read(left if size < 0 else min(size, left)))
        return data

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        if not 0 <= (at := offset + (0, self._at, self._size)[whence]) < 2**62:  # damaged headers ask for anything
            return -1
        self._at = at
        return at

    def tell(self) -> int:
        return self._at


@contextmanager
def open_container(path: Path, link: Link, known_format: str | None = None) -> Iterator[Any]:
    import av  # 0.1 s that a folder of WAV files need not pay

    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    if link.ignore_length:
        options["ignore_length"] = "1"
    # Before version 19, which has no such argument, PyAV refuses a file whose tags are not UTF-8.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    with open(path, "rb") as file:
        source: Any = FileRange(file, link.start, link.stop)
        with av.open(source, "r", known_format, container_options=options, **lenient) as container:
            yield container


def format_of(container: Any) -> str:
    return str(container.format.name).split(",")[0]


def is_decodable(stream: Any) -> bool:
    return bool(stream.codec_context and stream.codec_context.sample_rate and stream.codec_context.channels)


def stream_of(container: Any, track: int) -> Any:
    """Return the audio stream numbered `track` from 0, or another that can be decoded: a later link may lack it."""
    streams = container.streams.audio
    return next((stream for stream in (*streams[track:], *streams) if is_decodable(stream)), None)


def declared_seconds(container: Any, stream: Any) -> tuple[float, bool]:
    """Return the end time that a player shows, and whether it is the audio track's own and not the video's."""
    origin_s = (container.start_time or 0) / 1e6
    if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3]) - origin_s, True
    if stream.duration and stream.duration > 0:
        late_s = max(0.0, float((stream.start_time or 0) * stream.time_base) - origin_s)
        return float(stream.duration * stream.time_base) + late_s * (format_of(container) in TIMED_CONTAINERS), True
    return max(container.duration or 0, 0) / 1e6, len(container.streams) == 1
