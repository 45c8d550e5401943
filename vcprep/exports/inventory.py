"""The journal of an export for a trainer: the dataset that it was made from, and the checksum of each file."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset.folder import Dataset
from vcprep.dataset.identity import identity
from vcprep.dataset.journal import Journal
from vcprep.models.hub import Precision
from vcprep.runtime import files, temporary
from vcprep.runtime.output_folder import OutputFolder, is_blank

FORMAT = 1
RECORD = "vcprep-export.jsonl"
# <speaker number>_<clip>_<piece>: Applio reads the speaker before the first underscore, and RVC cuts names at a dot.
# The endings are vcprep's, and those of the spectrograms that trainers cache beside them.
_OWN_NAME = re.compile(r"\d+_[a-z2-7]{16}_\d+(\.(wav|npy|data|spec|mel|pt))+")


@dataclass(frozen=True)
class Entry:
    """A line of the journal: its header, or one finished clip."""

    format: int | None = None
    speakers: dict[str, int] | None = None
    dataset: str | None = None  # its identity
    dataset_name: str | None = None
    precision: Precision | None = None  # of its content features
    key: str | None = None
    clip: str | None = None
    seconds: list[float] | None = None  # of each piece
    padded: bool | None = None
    checksums: dict[str, int] | None = None  # by path


class Inventory:
    def __init__(self, folder: Path, warn: Callable[[str], None] = warnings.warn) -> None:
        self.folder, self.journal, self.output = folder, Journal(folder / RECORD, Entry), OutputFolder(folder, warn)
        self.rows = list(self.journal.read())
        for row in self.rows:
            files.check_format(self.journal.path, row.format or FORMAT, FORMAT)
        self.header = next((row for row in reversed(self.rows) if row.speakers), Entry())
        self._checksums = {path: value for row in self.rows for path, value in (row.checksums or {}).items()}

    def is_of(self, dataset: Dataset) -> bool:
        """Return whether the export was made from this dataset."""
        if files.is_inside(self.folder, dataset.audio_root):
            return True
        if self.header.dataset:
            return self.header.dataset == identity(dataset)
        # An export that does not name its dataset is known by its clips.
        durations, rows = {clip.id: clip.duration for clip in dataset.clips()}, [row for row in self.rows if row.clip]
        same = [
            row
            for row in rows
            if abs(durations.get(row.clip or "", 0) - sum(row.seconds or ())) < 0.01
            or (row.padded and row.clip in durations)
        ]
        return bool(self.rows) and 2 * len(same) >= len(rows)

    def own_files(self, subfolders: Iterable[str]) -> list[str]:
        """Return the relative paths of the files that are named like pieces."""
        listed = (pair for sub in subfolders for pair in files.list_files(self.folder / sub, f"{sub}/"))
        return [path for path, entry in listed if _OWN_NAME.fullmatch(entry.name)]

    def has_changed(self, path: str) -> bool:
        """Compare a file with its checksum. One that has none counts as changed only if it was zeroed."""
        file, checksum = self.folder / path, self._checksums.get(path)
        if checksum is None:
            return not self.output.matches(0, file.stat(), lambda: not is_blank(file))
        return not self.output.has_checksum(file, checksum)

    def tidy(self, subfolders: Iterable[str]) -> set[str]:
        """Set changed pieces aside, and return the relative paths of the others."""

        def is_unchanged(path: str) -> bool | None:
            if not _OWN_NAME.fullmatch(path.rpartition("/")[2]):
                return None
            return not (self._may_remove(path) and self.has_changed(path))

        temporary.remove_abandoned(self.folder)
        return self.output.tidy(subfolders, is_unchanged)

    def add(self, rows: Sequence[Entry]) -> None:
        self.journal.append(rows)
        for row in rows:
            for path, checksum in (row.checksums or {}).items():
                self._checksums[path] = checksum
                self.output.note_verified(checksum, (self.folder / path).stat())

    def finish(self, rows: Iterable[Entry], unwanted: Iterable[str]) -> None:
        """Delete the unwanted files, and leave only these rows in the journal."""
        for path in filter(self._may_remove, unwanted):
            (self.folder / path).unlink()
        self.journal.rewrite(rows)
        self.output.save_verified(len(self._checksums))

    def _may_remove(self, path: str) -> bool:
        # Behind a link, a piece that this journal does not have may be another export's.
        return path in self._checksums or self.output.contains(self.folder / path)
