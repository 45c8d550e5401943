"""What a folder's conversion has done so far, so that it can go on after it was stopped."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from vcprep.conversion.melody import PitchMap
from vcprep.dataset.journal import Journal
from vcprep.runtime import temporary
from vcprep.runtime.cache import cache_file

UNFINISHED = ".vcprep-unfinished"
_JOURNAL = "progress.jsonl"


@dataclass(frozen=True)
class Entry:
    """One recording's state. A later entry with the same key replaces it."""

    key: str  # of the recording's file, its output, the model and the options
    among: str  # the keys of all the recordings that share its pitch shift
    pitch_map: PitchMap | None = None  # None if the recording cannot be used
    sung: bool = False
    checksum: int | None = None  # of the output, once that is written
    seconds: float = 0.0
    note: str | None = None
    shortfall: str | None = None


class Progress:
    def __init__(self, folder: Path, earlier: Path | None = None) -> None:
        self.folder, self._journal = folder, Journal(folder / _JOURNAL, Entry)
        journals = [Journal(earlier, Entry), self._journal] if earlier else []
        self.entries = {entry.key: entry for journal in journals for entry in journal.read()}

    def add(self, *entries: Entry) -> None:
        self._journal.append(entries)
        self.entries |= {entry.key: entry for entry in entries}

    def voice_file(self, key: str) -> Path:
        """Where a separated voice waits for the second pass."""
        return self.folder / f"{key}.voice"


@contextmanager
def progress_in(output: Path | None) -> Iterator[Progress]:
    """Keep the progress in the output folder until all is done, and then in the cache. With no folder, keep none."""
    if not output:
        with temporary.scratch_folder() as scratch:
            yield Progress(scratch)
        return
    temporary.remove_abandoned(folder := output / UNFINISHED)
    yield (progress := Progress(folder, finished := cache_file("converted", output.resolve())))
    with suppress(PermissionError):  # a read-only home folder
        Journal(finished, Entry).rewrite(progress.entries.values())
    shutil.rmtree(folder, ignore_errors=True)
