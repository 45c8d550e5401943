"""Check what a file's header claims, where the decoders would silently trust it."""

import re
import struct
from typing import BinaryIO, Literal

from vcprep.audio.container import FileRange

File = BinaryIO | FileRange
# Sizes that programs write when they cannot seek back: ffmpeg, and sox or arecord (about 2 GiB).
_UNKNOWN_SIZE = 0xFFFFFFFF
_PIPED_SIZES = range(0x7FFF0000, 0x80000001)
_LONGEST_OGG_PAGE = 65307


def wav_data_size(file: File, file_bytes: int) -> Literal["right", "too small", "too large"]:
    """Compare the declared size of a WAV file's samples with what the file holds."""
    file.seek(0)
    head = file.read(36)
    if head[:4] not in (b"RIFF", b"RIFX", b"RF64"):
        return "right"
    layout = ">4sI" if head[:4] == b"RIFX" else "<4sI"
    file.seek(12)
    for _ in range(1000):
        header = file.read(8)
        if len(header) < 8:
            break
        name, size = struct.unpack(layout, header)
        if name == b"data" and head[12:16] == b"ds64":
            size = int.from_bytes(head[28:], "little")  # RF64 keeps the real size up front
        beyond = file_bytes - file.tell() - size
        if name != b"data":
            file.seek(size + size % 2, 1)
        elif beyond < 0:
            return "right" if size == _UNKNOWN_SIZE or size in _PIPED_SIZES else "too large"
        else:
            # A crashed recorder leaves an old size, and past 4 GiB it wraps: samples follow, not another chunk.
            file.seek(size, 1)
            follows = file.read(9)
            return "right" if beyond <= 128 or _starts_chunk(follows, layout, beyond) else "too small"
    return "right"


def _starts_chunk(data: bytes, layout: str, room_bytes: int) -> bool:
    for shift in (0, 1):  # not every writer pads an odd size
        name, size = struct.unpack(layout, data[shift : shift + 8])
        if name.startswith((b"ID3", b"APET", b"TAG")) or (re.fullmatch(rb"[\w ]{4}", name) and size <= room_bytes):
            return True
    return False


def ogg_is_cut_short(file: File, file_bytes: int) -> bool:
    """Return whether the last page is incomplete, or not marked as the last. Ogg declares no length."""
    file.seek(max(0, file_bytes - _LONGEST_OGG_PAGE))
    tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27:
        return True
    lacing = page[27 : 27 + page[26]]
    return not page[5] & 4 or len(page) < 27 + page[26] + sum(lacing)


def mp3_declares_length(file: File, first_frame_byte: int, file_bytes: int) -> bool:
    """Return whether a Xing or VBRI frame covers the whole file. If not, its length is guessed from the bit rate."""
    file.seek(max(0, first_frame_byte - 1500))
    found = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)|VBRI......(....)", file.read(1600), re.DOTALL)
    return bool(found and file_bytes - first_frame_byte < 1.06 * int.from_bytes(found[1] or found[2]))


def id3_bytes(head: bytes) -> int:
    """Return the size of the ID3 tag at the start of these bytes, or 0."""
    if not re.match(rb"ID3[\x02-\x04]..[\0-\x7f]{4}", head, re.DOTALL):
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))
