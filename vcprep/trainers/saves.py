"""The models that a running trainer has saved, looked at without getting in its way."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple


class Save(NamedTuple):
    path: Path
    step: int
    saved_at: float


def newest(models: Iterable[Path]) -> tuple[Path, float] | None:
    """The last whole one, and when it was written."""
    times = {}
    for path in filter(is_whole, models):
        with suppress(OSError):  # the trainer may be pruning
            times[path] = path.stat().st_mtime
    # Of two saved within one tick of the file system's clock, the finished one has the shorter name.
    return max(times.items(), key=lambda item: (item[1], -len(item[0].name)), default=None)


def is_whole(path: Path) -> bool:
    """A file is opened only when it has changed: on Windows, the trainer cannot delete one that is open here."""
    with suppress(OSError):
        status = path.stat()
        return _ends_properly(path, status.st_size, status.st_mtime_ns)
    return False


@lru_cache(maxsize=2**14)
def _ends_properly(path: Path, size: int, _changed_ns: int) -> bool:
    """Torch saves a zip archive, whose directory comes last. A file in another format is taken on trust."""
    with open(path, "rb") as file:
        is_zip = file.read(2) in (b"PK", b"")
        file.seek(max(0, size - 200))
        return not is_zip or b"PK\x05\x06" in file.read()
