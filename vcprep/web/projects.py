"""The datasets that the page may open, and where new ones go."""

import itertools
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset.folder import is_dataset
from vcprep.dataset.journal import Journal
from vcprep.errors import UsageError, VcprepError
from vcprep.runtime import files
from vcprep.runtime.cache import cache_file
from vcprep.runtime.names import fingerprint, with_ending
from vcprep.sources.source import MEDIA_SUFFIXES

_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^[. ]+|[. ]+$')
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")
_LISTED_FOLDERS = 500


@dataclass(frozen=True)
class Project:
    path: str
    raw: str | None = None  # as the user chose it on the page
    dropped: bool = False  # RAW was made for uploads, and may be added to

    @property
    def id(self) -> str:
        return fingerprint(self.path)

    @property
    def root(self) -> Path:
        return Path(self.path)


def safe_name(name: str) -> str:
    """Make a name valid as one part of a path on every system."""
    name = with_ending(_UNSAFE.sub("_", name.encode(errors="replace").decode())[-150:], "") or "_"
    return f"_{name}" if _RESERVED.fullmatch(name) else name


def numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_name(with_ending(path.name, f" ({number})")) for number in itertools.count(2))


def typed_path(text: str) -> Path:
    """Read a path as typed, without the quotes that Windows' "Copy as path" adds."""
    return Path(os.path.expanduser(text.strip().strip("\"'").replace("\0", ""))).resolve()


def _datasets_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(path.resolve() for path in folder.iterdir() if os.path.isdir(path) and is_dataset(path))
    return []


class Projects:
    def __init__(self, folder: Path | None) -> None:
        if folder is None:
            folder = Path() if is_dataset(Path()) or _datasets_in(Path()) else Path.home() / "vcprep projects"
        if folder.is_file():
            raise UsageError(f"{folder} is a file. Give a dataset, or a folder to keep projects in.")
        self.opened = Project(str(folder.resolve())) if is_dataset(folder) else None
        self.home = folder.resolve().parent if self.opened else folder.resolve()
        self._journal, self._lock = Journal(cache_file("projects", self.home), Project), threading.Lock()
        self._known = {each.id: each for each in self._journal.read() if os.path.isdir(each.path)}

    def all(self) -> dict[str, Project]:
        found = [self.opened] if self.opened else [Project(str(path)) for path in _datasets_in(self.home)]
        return {each.id: each for each in found} | self._known

    def get(self, identifier: str) -> Project:
        if not (project := self._known.get(identifier) or self.all().get(identifier)):
            raise VcprepError("That project is no longer here. Open it again from the start page.")
        return project

    def from_folder(self, folder: Path) -> Project:
        """A dataset is opened; any other folder, or a file, is the recordings of a new one."""
        if is_dataset(folder):
            return self._known.get(Project(str(folder)).id) or self.remember(Project(str(folder)))
        if not folder.exists():
            raise VcprepError(f"{folder} does not exist. Choose the folder that holds the recordings.")
        home = folder.parent if self.home.is_relative_to(folder) else self.home  # RAW is only read
        return self.remember(Project(str(self._vacant(home, f"{folder.stem} voice")), str(folder)))

    def for_uploads(self, name: str) -> Project:
        root = self._vacant(self.home, f"{name} voice")
        (raw := self._vacant(self.home, f"{name} recordings")).mkdir(parents=True)
        return self.remember(Project(str(root), str(raw), dropped=True))

    def remember(self, project: Project) -> Project:
        with self._lock:
            self._known = self._known | {project.id: project}
            with suppress(OSError):
                self._journal.rewrite(self._known.values())
        return project

    def _vacant(self, home: Path, name: str) -> Path:
        taken = {each.root for each in self._known.values()}
        choices = numbered(home / safe_name(name).replace(".", "-"))
        return next(path for path in choices if not os.path.lexists(path) and path not in taken)


def look_into(folder: Path) -> files.JsonObject:
    """List a folder's subfolders and count its recordings, for the folder dialog."""
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith((".", "$"))]
    except OSError as error:
        raise VcprepError(f"{folder} cannot be opened: {error.strerror}. Choose another folder.") from None
    names = sorted((entry.name for entry in entries if os.path.isdir(entry)), key=str.casefold)
    drives = [drive for letter in "CDEFGHIJKL" if os.name == "nt" and os.path.isdir(drive := f"{letter}:\\")]
    return {
        "path": str(folder),
        "parent": None if folder.parent == folder else str(folder.parent),
        "folders": [{"name": name, "path": str(folder / name)} for name in names[:_LISTED_FOLDERS]],
        "places": [str(Path.home()), *drives],
        "recordings": sum(os.path.splitext(entry.name)[1].lower() in MEDIA_SUFFIXES for entry in entries),
        "is_dataset": is_dataset(folder),
    }
