"""Reading and writing files so that a crash, a full disk or a virus scanner loses nothing."""

import errno
import json
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from vcprep.errors import VcprepError
from vcprep.runtime import temporary, wording
from vcprep.runtime.nesting import parse_json

GB = 2**30
DISK_FULL = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))
JsonObject = dict[str, Any]  # as read from a file, or about to be written to one
# Unicode, and the code pages that Windows saves in. With all that chardet knows, it misreads more Western names.
_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "cp1252",
    "cp1251",
    "cp932",
    "gb18030",
    "cp949",
    "big5hkscs",
)
_RETRY_DELAYS_S = (0.02, 0.05, 0.1, 0.3, 1, 2, 4)


def replace(source: Path, target: Path) -> None:
    """Rename, waiting out a scanner or sync client that holds either file open (an error on Windows)."""
    for delay_s in _RETRY_DELAYS_S:
        try:
            return os.replace(source, target)
        except PermissionError:
            time.sleep(delay_s)
    os.replace(source, target)


@contextmanager
def atomic_write(
    path: Path, *, durable: bool = False, before_rename: Callable[[Path], None] | None = None
) -> Iterator[IO[bytes]]:
    """Open a file that gets its name only when it is complete. With `durable`, it also survives a power cut."""
    unfinished = temporary.name_beside(path)
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(unfinished, "w+b") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if before_rename:
            before_rename(unfinished)
        replace(unfinished, path)
    except BaseException:
        with suppress(OSError):
            unfinished.unlink()
        raise


def appending(path: Path | str) -> IO[bytes]:
    """Open a file to append to. A link is refused: in a stranger's dataset it could lead to any file of the user's."""
    if os.path.islink(path):
        raise VcprepError(f"{path} is a link, and vcprep does not write through one. Put the file itself there.")
    return open(path, "a+b")


def write_bytes(path: Path, data: bytes, *, durable: bool = False) -> None:
    with atomic_write(path, durable=durable) as file:
        file.write(data)


def encode(text: str) -> bytes:
    # A file name that is not valid Unicode becomes a JSON escape, which reads back as the same name.
    return text.encode("utf-8", "backslashreplace")


def write_text(path: Path, text: str) -> None:
    write_bytes(path, encode(text))


def as_row(record: Any) -> JsonObject:
    """Return a dataclass's fields, less the optional ones that are None. `asdict` would copy every value."""
    return {
        name: value
        for name, is_optional in _fields(record.__class__)
        if (value := getattr(record, name)) is not None or not is_optional
    }


@cache
def _fields(kind: Any) -> list[tuple[str, bool]]:
    return [(name, field.default is None) for name, field in kind.__dataclass_fields__.items()]


def json_document(value: object) -> bytes:
    return encode(json.dumps(value, indent=2, ensure_ascii=False, default=as_row) + "\n")


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json_document(value), durable=True)


_LINE_ENCODER = json.JSONEncoder(ensure_ascii=False, default=as_row, check_circular=False)


def json_line(row: Any) -> bytes:
    if not (text := _LINE_ENCODER.encode(row)).isascii():
        # JSON allows these three inside strings, but many readers take them for line ends.
        text = re.sub("[\x85\u2028\u2029]", lambda m: f"\\u{ord(m[0]):04x}", text)
    return encode(text + "\n")


def read_text(path: Path) -> str:
    return decode(read_bytes(path))[0]


def decode(data: bytes) -> tuple[str, str]:
    """Return text as editors and spreadsheets save it, and its encoding. Any but ASCII and UTF is a guess."""
    import chardet

    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"] or "utf-8"
    return data.decode(encoding, "replace"), encoding


def unfenced(path: Path, text: str) -> str:
    """Blank the ``` lines round text that was copied from a chat or a README. Lines keep their numbers."""
    if not text or text.isspace():
        raise VcprepError(f"{path} is empty. Write or copy it again.")
    return re.sub(r"(?m)^```\w* *(?=\r|$)", "", text) if text[:100].lstrip().startswith("```") else text


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise VcprepError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_json(path: Path) -> JsonObject:
    """Read a JSON object that a person may have edited."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> JsonObject:
        found: JsonObject = {}
        for key, value in pairs:
            if found.setdefault(key, value) is not value and found[key] != value:
                raise VcprepError(f'{path} gives "{key}" twice, with different values. Remove one.')
        return found

    text = unfenced(path, read_text(path))
    try:
        value = parse_json(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise VcprepError(
            f"{path} is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
            "Look there for a comment, a missing or extra comma, or a missing straight quote."
        ) from None
    except ValueError as error:  # too deep, or a number of thousands of digits
        raise VcprepError(f"{path} cannot be read: {str(error).partition(';')[0]}. Correct or replace it.") from None
    if not isinstance(value, dict):
        raise VcprepError(f"{path} must hold one JSON object, between {{ and }}. Correct or replace it.")
    return value


def check_format(path: Path, found: Any, known: int) -> None:
    if str(found).removesuffix(".0") not in map(str, range(1, known + 1)):  # some editors write 1 as 1.0 or "1"
        raise VcprepError(f"{path} has format {found!r}, and this vcprep reads up to {known}. Update vcprep.")


def checksum(*paths: Path, start: int = 0) -> int:
    for path in paths:
        with open(path, "rb") as file:
            while block := file.read(2**20):
                start = zlib.crc32(block, start)
    return start


def is_inside(path: Path, folder: Path) -> bool:
    """Return whether a path is inside `folder` once links are followed. `folder` must be resolved already."""
    return path.resolve().is_relative_to(folder)


def remove_empty_folders(folder: Path, top: Path) -> None:
    """Remove `folder` and its parents while they are empty, stopping below `top`."""
    with suppress(OSError):
        while top in folder.parents:
            folder.rmdir()
            folder = folder.parent


def list_files(folder: Path | str, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield every file below a folder, as (relative path with forward slashes, entry)."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                yield from list_files(entry.path, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name, entry


def free_bytes(folder: Path) -> int:
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    return shutil.disk_usage(existing).free


def require_space(folder: Path, needed_bytes: float, purpose: str) -> None:
    free = free_bytes(folder)
    if needed_bytes > free:
        raise VcprepError(
            f"{purpose} needs about {wording.size(needed_bytes)}, and the disk that holds {folder} has "
            f"{wording.size(free)} free. Free some space or use another disk, then run the same command again."
        )
