"""The rule for every file that may be in the way: vcprep destroys only what it made and finds unchanged."""

import itertools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from vcprep.errors import VcprepError
from vcprep.runtime import files, temporary
from vcprep.runtime.cache import cache_file
from vcprep.runtime.names import with_ending
from vcprep.runtime.nesting import parse_json

SET_ASIDE = "set-aside"


def vacant(place: Path) -> Path:
    """The place itself if nothing is there, and otherwise the first free `NAME (earlier N).EXT`."""
    endings = (f" (earlier{f' {number}' if number > 1 else ''})" for number in itertools.count(1))
    choices = itertools.chain([place], (place.with_name(with_ending(place.name, ending)) for ending in endings))
    return next(choice for choice in choices if not os.path.lexists(choice))


def set_aside(path: Path, home: Path | None = None, under: str = SET_ASIDE) -> Path:
    """Rename a file or folder to `NAME (earlier).EXT`; or move it under `home`, where no loader finds it."""
    target = vacant(home / under / path.relative_to(home) if home else path)
    if home and not files.is_inside(target.parent, home.resolve()):
        raise VcprepError(f"{target.parent} leads out of {home} by a link. Put the folder itself there.")
    target.parent.mkdir(parents=True, exist_ok=True)
    files.replace(path, target)
    return target


class Ledger:
    """The checksums of the files that vcprep wrote under one folder."""

    def __init__(self, say: Callable[[str], None], folder: Path, record: Path | None = None, *, trusting: bool = False):
        """Without a `record`, it is kept in the user's cache, and their folder gets no file that they did not ask for.

        `trusting` is for a folder of vcprep's own from before it kept a ledger: a file that it lacks counts as ours.
        """
        self._say, self.folder, self._trusting = say, folder, trusting
        self._record = record or cache_file("written", folder.resolve())
        self._known: dict[str, list[int]] = {}
        self._swept: set[Path] = set()
        with suppress(OSError, ValueError, AttributeError, TypeError):  # without it, more is set aside, and no less
            self._known = {name: list(sums) for name, sums in parse_json(self._record.read_bytes()).items()}

    def is_ours(self, path: Path) -> bool:
        """Whether the file is there, as vcprep wrote it."""
        if not path.is_file() or path.is_symlink():
            return False
        known = self._known.get(self._name(path))
        return self._trusting if known is None else files.checksum(path) in known

    @contextmanager
    def writing(self, path: Path, *, durable: bool = False) -> Iterator[IO[bytes]]:
        """As `atomic_write`, but whatever else has that name is first moved aside."""
        name = self._name(path)
        if path.parent not in self._swept:
            self._swept.add(path.parent)
            temporary.remove_abandoned(path.parent)

        def make_room(written: Path) -> None:
            new, old = files.checksum(written), files.checksum(path) if path.is_file() else None
            known = self._known.get(name, [old] if self._trusting else [])
            if os.path.lexists(path) and (old is None or old not in (new, *known)):
                whose = "was changed since vcprep wrote it" if name in self._known else "was there already"
                self._say(f"{path} {whose}, and is now {set_aside(path).name}.")
                old = None
            # Both count until the rename is done, or a kill would make one of ours look changed.
            self._store(name, [new] if old in (None, new) else [new, old])

        with files.atomic_write(path, durable=durable, before_rename=make_room) as file:
            yield file
        self._store(name, self._known[name][:1])

    def write_bytes(self, path: Path, data: bytes, *, durable: bool = False) -> None:
        with self.writing(path, durable=durable) as file:
            file.write(data)

    def write_text(self, path: Path, text: str) -> None:
        self.write_bytes(path, files.encode(text))

    def write_json(self, path: Path, value: object) -> None:
        self.write_bytes(path, files.json_document(value), durable=True)

    def remove(self, path: Path) -> None:
        """A file that is not as vcprep wrote it stays."""
        if self.is_ours(path):
            path.unlink()

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _store(self, name: str, checksums: list[int]) -> None:
        if self._known.get(name) != checksums:
            self._known[name] = checksums
            with suppress(PermissionError):  # a read-only home folder
                files.write_text(self._record, json.dumps(self._known, sort_keys=True))
