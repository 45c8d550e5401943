"""What this user's vcprep remembers outside any dataset. Losing it costs time, and nothing else."""

import os
import shutil
from array import array
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from vcprep.runtime import files
from vcprep.runtime.names import fingerprint


def cache_folder(topic: str) -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("VCPREP_CACHE") or user_cache_path("vcprep", appauthor=False)) / topic


def cache_file(topic: str, about: object) -> Path:
    return cache_folder(topic) / fingerprint(str(about), 16)


class Checked:
    """The files of one folder that were read and found sound, so that a rerun need read none of them.

    A claim is what a file should hold, such as its checksum. It stands until the file's size or times change. Claims
    are numbers, whose hashes, unlike a string's, are the same in every process.
    """

    def __init__(self, folder: Path) -> None:
        self._path, stored = cache_file("checked", folder), array("q")
        with suppress(OSError, ValueError):
            stored.frombytes(self._path.read_bytes())
        self._before, self._now = set(stored), set[int]()

    def holds(self, claim: object, status: os.stat_result, verify: Callable[[], bool] = lambda: False) -> bool:
        if sound := _mark(claim, status) in self._before or verify():
            self.add(claim, status)
        return sound

    def add(self, claim: object, status: os.stat_result) -> None:
        self._now.add(_mark(claim, status))

    def save(self) -> None:
        if not self._now <= self._before:
            # Marks that were not asked for this time stay, until they are the great majority.
            kept = self._now | self._before if len(self._before) < 4 * len(self._now) + 1000 else self._now
            with suppress(OSError):  # a read-only home folder
                files.write_bytes(self._path, array("q", kept).tobytes())


def forget_checks() -> None:
    shutil.rmtree(cache_folder("checked"), ignore_errors=True)


def _mark(claim: object, status: os.stat_result) -> int:
    return hash((hash((claim, status.st_size, status.st_mtime_ns)), status.st_ctime_ns))
