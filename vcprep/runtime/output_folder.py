"""The rule for every file that may be in the way: vcprep destroys only what it wrote and finds unchanged."""

import itertools
import json
import math
import os
import warnings
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from vcprep.errors import VcprepError
from vcprep.runtime import files, temporary, wording
from vcprep.runtime.cache import cache_file
from vcprep.runtime.names import with_ending
from vcprep.runtime.nesting import parse_json

SET_ASIDE = "set-aside"
_WAV_HEADER_BYTES = 44


def vacant(place: Path) -> Path:
    """Return the path itself if nothing is there, and otherwise the first free `NAME (earlier N).EXT`."""
    endings = (f" (earlier{f' {number}' if number > 1 else ''})" for number in itertools.count(1))
    choices = itertools.chain([place], (place.with_name(with_ending(place.name, ending)) for ending in endings))
    return next(choice for choice in choices if not os.path.lexists(choice))


def set_aside(path: Path) -> Path:
    """Rename a file or folder to `NAME (earlier).EXT`, and return the new path."""
    files.replace(path, target := vacant(path))
    return target


def is_blank(file: Path) -> bool:
    """Return whether a file holds only zeros after its header, and so nothing worth keeping."""
    return not file.read_bytes()[_WAV_HEADER_BYTES:].strip(b"\0")


class OutputFolder:
    """A folder that vcprep writes in: which files it wrote, whether they are unchanged, and what happens to the rest.

    Files that go through `writing` have their checksums in `record`. Files that workers write by the thousand (clips,
    features, exported audio) have theirs in the journal of that work, and are checked against it with `matches`.
    """

    def __init__(
        self,
        path: Path,
        warn: Callable[[str], None] = warnings.warn,
        record: Path | None = None,
        *,
        aside: str = SET_ASIDE,
        trusting: bool = False,
    ) -> None:
        """Without a `record`, the checksums are kept in the cache, so the user's folder gets no extra file.

        `aside` names the subfolder that files are moved to. With `trusting`, a file that the record lacks counts as
        vcprep's: early datasets have no record.
        """
        self.path, self.warn, self.aside = path, warn, path / aside
        self._given_record, self._trusting = record, trusting
        self._swept: set[Path] = set()
        self._verified_now: set[int] = set()

    def is_unchanged(self, file: Path) -> bool:
        """Return whether a file that went through `writing` is still there as it was written."""
        if not file.is_file() or file.is_symlink():
            return False
        known = self._checksums.get(self._name(file))
        return self._trusting if known is None else files.checksum(file) in known

    def matches(self, expected: object, status: os.stat_result, verify: Callable[[], bool] = lambda: False) -> bool:
        """Return whether a file holds what is expected. `verify` reads it, unless it passed at this size and time.

        `expected` is made of numbers, such as a checksum: unlike strings, they hash alike in every process.
        """
        if is_sound := _mark(expected, status) in self._verified_before or verify():
            self.note_verified(expected, status)
        return is_sound

    def has_checksum(self, file: Path, checksum: int) -> bool:
        return self.matches(checksum, file.stat(), lambda: files.checksum(file) == checksum)

    def note_verified(self, expected: object, status: os.stat_result) -> None:
        """Spare `matches` the reading of a file that was just written."""
        self._verified_now.add(_mark(expected, status))

    def save_verified(self, files_in_all: float = math.inf) -> None:
        """Store in the cache which files passed, so that the next command need not read them."""
        if (now := self._verified_now) and not now <= (before := self._verified_before):
            # Files that were not asked about this time stay listed, until most of them must be gone.
            kept = now | before if len(before) < 4 * files_in_all + 1000 else now
            with suppress(OSError):  # a read-only home folder
                files.write_bytes(cache_file("checked", self.path), array("q", kept).tobytes())

    @contextmanager
    def writing(self, path: Path, *, durable: bool = False) -> Iterator[IO[bytes]]:
        """Write a file atomically. Anything else that has its name is first renamed, with a warning."""
        name = self._name(path)
        if path.parent not in self._swept:
            self._swept.add(path.parent)
            temporary.remove_abandoned(path.parent)

        def make_room(written: Path) -> None:
            new, old = files.checksum(written), files.checksum(path) if path.is_file() else None
            known = self._checksums.get(name, [old] if self._trusting else [])
            if os.path.lexists(path) and (old is None or old not in (new, *known)):
                whose = "was changed since vcprep wrote it" if name in self._checksums else "was there already"
                self.warn(f"{path} {whose}, and is now {set_aside(path).name}.")
                old = None
            # Both count until the rename is done, or a kill would make one of ours look changed.
            self._store(name, [new] if old in (None, new) else [new, old])

        with files.atomic_write(path, durable=durable, before_rename=make_room) as file:
            yield file
        self._store(name, self._checksums[name][:1])

    def write_bytes(self, path: Path, data: bytes, *, durable: bool = False) -> None:
        with self.writing(path, durable=durable) as file:
            file.write(data)

    def write_text(self, path: Path, text: str) -> None:
        self.write_bytes(path, files.encode(text))

    def write_json(self, path: Path, value: object) -> None:
        self.write_bytes(path, files.json_document(value), durable=True)

    def remove(self, file: Path) -> None:
        """Delete a file, if it is as `writing` wrote it."""
        if self.is_unchanged(file):
            file.unlink()

    def contains(self, path: Path) -> bool:
        """Return whether a path is inside the folder once links are followed. What is not may be someone else's."""
        return files.is_inside(path, self.path.resolve())

    def make_parent(self, target: Path) -> None:
        """Create the subfolder that a file is about to be put in, unless a link leads it elsewhere."""
        if not self.contains(target.parent):
            raise VcprepError(f"{target.parent} leads out of {self.path} by a link. Put the folder itself there.")
        target.parent.mkdir(parents=True, exist_ok=True)

    def set_aside(self, path: Path, into: Path | None = None) -> Path:
        """Move a file or folder to the same relative path under `aside` (or `into`), where no loader finds it."""
        self.make_parent(target := vacant((into or self.aside) / self._name(path)))
        files.replace(path, target)
        return target

    def tidy(self, subfolders: Iterable[str], is_unchanged: Callable[[str], bool | None]) -> set[str]:
        """Delete temporary files from an export's subfolders, set changed files aside, and return the unchanged ones.

        Files go by their paths relative to the folder. `is_unchanged` gives None for one that is not vcprep's.
        """
        found: dict[str, bool | None] = {}
        for subfolder in subfolders:
            temporary.remove_all(self.path / subfolder)
            found |= {name: is_unchanged(name) for name, _ in files.list_files(self.path / subfolder, f"{subfolder}/")}
        if changed := [self.path / name for name, verdict in found.items() if verdict is False]:
            kept = {file for file in changed if not is_blank(file)}
            for file in changed:
                self.set_aside(file) if file in kept else file.unlink()
            self.warn(
                f"{wording.count(len(changed), 'file')} of the export had changed or been damaged, such as "
                f"{changed[0].name}. {f'They are now in {self.aside}, and the' if kept else 'The'} export is as the "
                "dataset says again."
            )
        return {name for name, verdict in found.items() if verdict}

    def _name(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    @cached_property
    def _record(self) -> Path:
        return self._given_record or cache_file("written", self.path.resolve())

    @cached_property
    def _checksums(self) -> dict[str, list[int]]:
        with suppress(OSError, ValueError, AttributeError, TypeError):  # without them, more is set aside, and no less
            return {name: list(sums) for name, sums in parse_json(self._record.read_bytes()).items()}
        return {}

    def _store(self, name: str, checksums: list[int]) -> None:
        if self._checksums.get(name) != checksums:
            self._checksums[name] = checksums
            with suppress(PermissionError):  # a read-only home folder
                files.write_text(self._record, json.dumps(self._checksums, sort_keys=True))

    @cached_property
    def _verified_before(self) -> set[int]:
        with suppress(OSError, ValueError):
            return set(array("q", cache_file("checked", self.path).read_bytes()))
        return set()


def _mark(expected: object, status: os.stat_result) -> int:
    return hash((hash((expected, status.st_size, status.st_mtime_ns)), status.st_ctime_ns))
