"""The datasets that the page may open: finding, making, renaming and deleting them."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from send2trash import send2trash

from vcprep import trainers
from vcprep.dataset import locks
from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.dataset.journal import Journal
from vcprep.errors import UsageError, VcprepError
from vcprep.runtime.cache import cache_file
from vcprep.runtime.names import fingerprint
from vcprep.trainers import places
from vcprep.web.names import numbered, safe_name
from vcprep.web.notes import change_notes
from vcprep.web.recordings import UPLOADS, recording_paths


class ProjectGoneError(VcprepError):
    pass


@dataclass(frozen=True)
class Project:
    path: str
    inode: int = 0  # of its folder, which renaming keeps

    @staticmethod
    def at(root: Path) -> "Project":
        return Project(str(root.resolve()), root.stat().st_ino)

    @property
    def id(self) -> str:
        return fingerprint(self.path)

    @property
    def root(self) -> Path:
        return Path(self.path)


def _projects_in(folder: Path) -> list[Project]:
    with suppress(OSError):
        return [Project.at(path) for path in sorted(folder.iterdir()) if os.path.isdir(path) and is_dataset(path)]
    return []


class Projects:
    def __init__(self, folder: Path | None) -> None:
        if folder is None:
            folder = Path() if is_dataset(Path()) or _projects_in(Path()) else Path.home() / "vcprep projects"
        if folder.is_file():
            raise UsageError(f"{folder} is a file. Give a dataset, or a folder to keep projects in.")
        self._opened = Project.at(folder) if is_dataset(folder) else None
        self.home = folder.resolve().parent if self._opened else folder.resolve()
        # Only the list of recent projects is in the cache. All that is known of each is in its own folder.
        self._journal, self._lock = Journal(cache_file("projects", self.home), Project), threading.Lock()
        self._recent = {each.id: each for each in self._journal.read()}
        self._seen: dict[str, Project] = {}  # by every id that a page may hold

    @property
    def opened(self) -> Project | None:
        return self._opened and self._follow(self._opened)

    def all(self) -> list[Project]:
        found = [self.opened] if self._opened else _projects_in(self.home)
        present = {each.id: each for each in (*found, *map(self._follow, self._recent.values())) if each}
        self._seen |= present
        return list(present.values())

    def get(self, identifier: str) -> Project:
        """Return the project that has or had this id."""
        if identifier not in self._seen:
            self.all()
        if not ((known := self._seen.get(identifier) or self._recent.get(identifier)) and (now := self._follow(known))):
            raise ProjectGoneError("That project was moved or deleted. If it was moved, open it with Choose a folder.")
        return now

    def _follow(self, project: Project) -> Project | None:
        """Find a project again that was renamed, or moved to the projects folder."""
        if is_dataset(project.root):
            return project
        near = (each for folder in {project.root.parent, self.home} for each in _projects_in(folder))
        return next((each for each in near if each.inode == project.inode != 0), None)

    def for_folder(self, folder: Path) -> Project | None:
        """Return the project that this folder is, or that was made from it."""
        if is_dataset(folder):
            return Project.at(folder)
        for project in (*self.all(), *_projects_in(self.home)):
            with suppress(VcprepError):
                if recording_paths(project.root).raw == str(folder):
                    return project
        return None

    def check_recordings(self, folder: Path) -> None:
        if not os.path.exists(folder):
            raise VcprepError(f"{folder} does not exist. Choose the folder that holds the recordings.")
        if self.home.is_relative_to(folder):
            raise VcprepError(
                f"{folder} holds vcprep's own projects too. Choose the folder in it that holds just the recordings, "
                "or drop the files on the start page."
            )

    def create(self, name: str, raw: Path | None) -> Project:
        """Make an empty project, for the recordings in `raw` or else for dropped files."""
        with self._lock:
            Dataset.create(root := self._vacant(name))
            if raw:
                change_notes(root, lambda notes: replace(notes, raw=str(raw)))
            else:
                (uploads := self._vacant(f"{root.name} {UPLOADS}")).mkdir()
                change_notes(root, lambda notes: replace(notes, uploads=uploads.name))
            project = Project.at(root)
            # It may have the inode of one that was deleted, and must not pass for that.
            self._seen, self._recent = (
                {key: each for key, each in known.items() if each.inode != project.inode or is_dataset(each.root)}
                for known in (self._seen, self._recent)
            )
        return self.remember(project)

    def remember(self, project: Project) -> Project:
        with self._lock:
            self._recent = self._recent | {project.id: project}
            with suppress(OSError):
                self._journal.rewrite(self._recent.values())
        return project

    def rename(self, project: Project, name: str) -> Project:
        target = project.root.with_name(_folder_name(name))
        if os.path.lexists(target) and not (target.exists() and target.samefile(project.root)):
            raise VcprepError(f"There is already something called {target.name} in {target.parent}. Try another name.")
        _require_idle(project)
        project.root.rename(target)
        for trainer in trainers.PROGRAMS:
            places.note_renamed(trainer, project.root, target)
        return self.remember(Project.at(target))

    def delete(self, project: Project) -> None:
        """Move a project to the system's trash. Its recordings lie outside it, and stay."""
        _require_idle(project)
        uploads = None
        with suppress(VcprepError):  # a damaged project can be deleted too
            found = recording_paths(project.root)
            uploads = found.raw if found.dropped else None
        try:
            send2trash(project.root)
        except OSError as error:
            raise VcprepError(
                f"{project.root} could not be moved to the trash ({error}). Delete it in your file manager."
            ) from None
        with suppress(OSError):
            os.rmdir(uploads or "")  # only if no upload ever arrived

    def _vacant(self, name: str) -> Path:
        choices = numbered(self.home / _folder_name(name).replace(".", "-"))
        return next(path for path in choices if not os.path.lexists(path))


def _folder_name(name: str) -> str:
    return safe_name(name.strip()[:100] or "My voice")


def _require_idle(project: Project) -> None:
    if locks.is_in_use(project.root):
        raise VcprepError("vcprep is working on this project in another window. Stop that first.")
