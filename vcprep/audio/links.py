"""Find the links of a file: files joined end to end, as in a chained Ogg. Decoders misread all but the first."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from vcprep.audio.headers import id3_bytes
from vcprep.errors import UnusableAudioError

MOST_LINKS = 10_000
_RIFF = re.compile(rb"RIFF....(?:WAVE|AVI )|RF64....WAVE", re.DOTALL)
_AIFF = re.compile(rb"FORM....AIF[FC]", re.DOTALL)
_OGG = re.compile(rb"OggS\0\x02\0{8}....\0{4}", re.DOTALL)  # a stream's first page
_FLAC = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_MATROSKA = re.compile(rb"\x1aE\xdf\xa3.{1,48}?(?:webm|matroska)", re.DOTALL)
_MP4 = re.compile(rb"\0\0..ftyp", re.DOTALL)
_HEAD_BYTES = 128
_CHUNK_BYTES = 2**18
_UNSIZED_REACH_BYTES = 2**26  # searching all of a crashed recorder's WAV would take as long as slicing it
_PROGRAM_MAP = re.compile(rb"G[\x40-\x5f].[\x10-\x1f]\0\x02\xb0.{181}", re.DOTALL)  # a transport stream's map of tracks
_SOUND_TYPES = b"\x03\x04\x06\x0f\x11\x81\x87"


def link_starts(file: BinaryIO, file_bytes: int) -> list[int]:
    """Return the byte at which each link begins: [0] for an ordinary file."""
    head = _read(file, 0, 400)
    if b"GG" in (head[0:189:188], head[4:197:192]):
        starts = [0, *_changes_of_track(file, file_bytes)]
    else:
        starts = [0]
        while len(starts) <= MOST_LINKS and (found := _next_start(file, starts[-1], file_bytes)):
            starts.append(found)
    if len(starts) > MOST_LINKS:
        raise UnusableAudioError(f"it is over {MOST_LINKS:,} files joined end to end; export it again as one")
    return starts


def _read(file: BinaryIO, at: int, size: int = _HEAD_BYTES) -> bytes:
    file.seek(at)
    return file.read(size)


def _next_start(file: BinaryIO, start: int, file_bytes: int) -> int | None:
    start += id3_bytes(_read(file, start))
    head = _read(file, start)
    if _RIFF.match(head) or _AIFF.match(head):
        size = head[20:28] if head.startswith(b"RF64") else head[4:8]
        end = start + 8 + int.from_bytes(size, "big" if head.startswith(b"FORM") else "little")
        if 0 <= file_bytes - end < 44:
            return None
        first = end if end < file_bytes else start + 12
        return _start_near(file, first) or _search(file, b"RIFF", _RIFF, first, first + _UNSIZED_REACH_BYTES)
    if _OGG.match(head):  # the first pages of streams that play together come in a row
        later = re.search(rb"OggS\0[^\x02]", _read(file, start, 2**16))
        return _search(file, b"OggS\0\x02", _OGG, start + later.start(), file_bytes) if later else None
    if _FLAC.match(head):
        return _search(file, b"fLaC", _FLAC, start + 8, file_bytes)
    if _MATROSKA.match(head):
        if (stop := _matroska_end(head, start)) and stop <= file_bytes:
            return _start_near(file, stop)
        return _search(file, head[:4], _MATROSKA, start + 8, file_bytes)
    return _after_mp4(file, start, file_bytes) if _MP4.match(head) else None


def _start_near(file: BinaryIO, end: int) -> int | None:
    """Return `end`, or the byte after a padded odd size, if a file of any known format begins there."""
    for at in (end, end + 1):
        head = _read(file, at + (tag_bytes := id3_bytes(_read(file, at))))
        is_mp3 = tag_bytes and re.match(rb"\xff[\xe2-\xfb]", head)  # two bytes alone could be a sample
        if is_mp3 or any(kind.match(head) for kind in (_RIFF, _AIFF, _OGG, _FLAC, _MATROSKA, _MP4)):
            return at
    return None


def _search(file: BinaryIO, magic: bytes, kind: re.Pattern[bytes], first: int, stop: int) -> int | None:
    for origin in range(first, stop, _CHUNK_BYTES):
        if not (chunk := _read(file, origin, _CHUNK_BYTES + _HEAD_BYTES)):
            break
        at = -1
        while (at := chunk.find(magic, at + 1)) >= 0:
            if kind.match(chunk, at):
                return origin + at
    return None


def _matroska_end(head: bytes, start: int) -> int | None:
    """Return the byte at which the segment ends, or None if its size is unknown, as in a live recording."""
    at = head.find(b"\x18S\x80g") + 4
    if at < 4 or not any(head[at : at + 1]):
        return None
    width = 9 - head[at].bit_length()
    size = int.from_bytes(head[at : at + width]) & (unknown := 2 ** (7 * width) - 1)
    return None if size == unknown else start + at + width + size


def _after_mp4(file: BinaryIO, at: int, file_bytes: int) -> int | None:
    while len(box := _read(file, at, 16)) == 16:
        size = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
        if size < 8 or (at := at + size) >= file_bytes:
            break
        if _MP4.match(_read(file, at, 8)):
            return at
    return None


def _changes_of_track(file: BinaryIO, file_bytes: int) -> Iterator[int]:
    """Yield the bytes at which a transport stream's audio changes codec or PID. Spot checks spare a full read."""
    step = max(4 * _CHUNK_BYTES, file_bytes // 16)
    origins = [*range(0, file_bytes, step), max(0, file_bytes - 4 * _CHUNK_BYTES)]
    if len({track for at in origins for _, track in _sound_tracks(file, at, at + 4 * _CHUNK_BYTES)}) < 2:
        return
    found = list(_sound_tracks(file, 0, file_bytes))
    current = found[0][1] if found else None
    for index, (at, track) in enumerate(found):
        # The maps of a broadcast's several programmes take turns, which is no change.
        if track != current and all(later != current for _, later in found[index : index + 32]):
            current = track
            yield at


def _sound_tracks(file: BinaryIO, first: int, stop: int) -> Iterator[tuple[int, bytes]]:
    """Yield each program map's position, and the type and PID of its first audio track."""
    for origin in range(first, stop, _CHUNK_BYTES):
        for found in _PROGRAM_MAP.finditer(_read(file, origin, _CHUNK_BYTES + 187)):
            packet = found[0]
            at, end = 17 + packet[16], min(183, 4 + packet[7])
            while at < end and packet[at] not in _SOUND_TYPES:
                at += 5 + packet[at + 4]
            if at < end and packet[at + 1] >= 0xE0 and packet[13] >= 0xE0:  # its reserved bits tell it from chance
                yield origin + found.start(), packet[at : at + 3]
