"""The dataset folder: finding, creating and locking it, and reading what it holds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from vcprep import files
from vcprep.dataset.records import Clip, Journal, SliceSettings, SourceRecord
from vcprep.errors import VcprepError

FORMAT = 1
MARKER = "dataset.json"
_LOCK = ".lock"
_SYSTEM_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini", _LOCK}


def is_dataset(folder: Path) -> bool:
    try:
        return "vcprep_format" in files.read_json(folder / MARKER)
    except VcprepError:
        return os.path.isfile(folder / MARKER) and (folder / "records").is_dir()  # ours, but damaged: `open` says how


def find_dataset(given: str | os.PathLike[str] | None) -> Path:
    """The folder given; else the current folder, or the one dataset directly under it."""
    if given is not None:
        if not is_dataset(Path(given)):
            raise VcprepError(f"{given} is not a vcprep dataset. Make one with: vcprep slice RAW OUT")
        return Path(given)
    if is_dataset(Path()):
        return Path()
    found = sorted(folder for folder in Path().iterdir() if os.path.isdir(folder) and is_dataset(folder))
    if len(found) == 1:
        return found[0]
    if found:
        raise VcprepError(f"There are several datasets here: {', '.join(map(str, found))}. Name the one you mean.")
    raise VcprepError("There is no dataset in this folder. Name one, or make one with: vcprep slice RAW OUT")


class Dataset:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.slices = Journal(self.root / "records" / "slices.jsonl")
        self.changed = False  # whether the manifest is behind the records
        stored = files.read_json(self.root / MARKER)
        files.check_format(root / MARKER, stored["vcprep_format"], FORMAT)
        try:
            self.settings = SliceSettings(**stored["settings"])
        except (KeyError, TypeError):
            raise VcprepError(f'The "settings" in {root / MARKER} were changed by hand. Undo that change.') from None

    @staticmethod
    def create(root: Path) -> None:
        """Make an empty dataset, unless there is one already."""
        if is_dataset(root):
            return
        if root.exists() and not root.is_dir():
            raise VcprepError(f"{root} is a file. OUT must be a new or empty folder.")
        present = os.listdir(root) if root.exists() else []
        if foreign := [n for n in present if n not in _SYSTEM_CLUTTER and not n.endswith(files.TEMPORARY_SUFFIX)]:
            raise VcprepError(
                f"{root} already holds files that are not a vcprep dataset, such as {min(foreign)}. "
                "Nothing was touched. Choose a new or empty folder as OUT."
            )
        _write_marker(root, SliceSettings())

    def store_settings(self, settings: SliceSettings) -> None:
        if settings != self.settings:
            _write_marker(self.root, settings)
            self.settings = settings

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system drops this lock with the process, so a crash never leaves it behind."""
        lock = FileLock(self.root / _LOCK)
        try:
            lock.acquire(timeout=0.3)
        except Timeout:
            raise VcprepError(
                f"Another vcprep is already working on {self.root}. Wait for it to finish, or stop it first."
            ) from None
        try:
            for folder in (self.root, self.root / "records"):
                files.remove_temporaries(folder)
            yield
        finally:
            lock.release()

    @cached_property
    def sources(self) -> dict[str, SourceRecord]:
        """The newest record of each source, by key."""
        found: dict[str, SourceRecord] = {}
        for row in self.slices.read():
            found[row["key"]] = SourceRecord.from_row(row)
        return found

    def sorted_sources(self) -> list[SourceRecord]:
        return [self.sources[key] for key in sorted(self.sources)]

    def clips(self) -> list[Clip]:
        return [clip for record in self.sorted_sources() for clip in record.clips]

    def clip_file(self, clip: Clip) -> Path:
        return self.root / clip.path

    def run_folder(self, trainer: str) -> Path:
        return self.root / "runs" / trainer


def _write_marker(root: Path, settings: SliceSettings) -> None:
    files.write_json(root / MARKER, {"vcprep_format": FORMAT, "settings": asdict(settings)})
