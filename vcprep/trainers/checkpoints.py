"""Tell which of a running trainer's checkpoints are fully written."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from vcprep.trainers.base import Checkpoint


def complete_checkpoints(found: Iterable[Checkpoint]) -> list[Checkpoint]:
    """Return the checkpoints that are fully written, oldest first, each with the time it was saved."""
    complete = []
    for checkpoint in found:
        with suppress(OSError):  # the trainer may be pruning
            if is_complete(checkpoint.path):
                complete.append(checkpoint._replace(saved_at=checkpoint.path.stat().st_mtime))
    # Of two saved within one tick of the file system's clock, the finished one has the shorter name.
    return sorted(complete, key=lambda checkpoint: (checkpoint.saved_at, -len(checkpoint.path.name)))


def is_complete(path: Path) -> bool:
    """The file is opened only when it has changed: on Windows, the trainer cannot delete one that is open here."""
    with suppress(OSError):
        status = path.stat()
        return _has_zip_directory(path, status.st_size, status.st_mtime_ns)
    return False


@lru_cache(maxsize=2**14)
def _has_zip_directory(path: Path, size: int, _changed_ns: int) -> bool:
    """Torch saves a zip archive, whose directory comes last. A file in another format is taken on trust."""
    with open(path, "rb") as file:
        is_zip = file.read(2) in (b"PK", b"")
        file.seek(max(0, size - 200))
        return not is_zip or b"PK\x05\x06" in file.read()
