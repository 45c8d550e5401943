"""What only the page knows of a project. It is stored in the project, and so goes wherever that is moved."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from vcprep.dataset.journal import read_record
from vcprep.errors import VcprepError
from vcprep.runtime import files

NOTES = "records/page.json"
_LOCK = threading.Lock()


@dataclass(frozen=True)
class Notes:
    approved: set[str] = field(default_factory=set)  # the digests of the clips that the user reviewed and kept
    raw: str | None = None  # as chosen on the page, until slicing has stored it
    uploads: str | None = None  # the name of the folder that was made for dropped files
    unfinished: list[str] = field(default_factory=list)  # the actions of the jobs that run or wait
    server: str | None = None  # the start of `vcprep ui` that those belong to: for any other, they were cut off


def read_notes(root: Path) -> Notes:
    with suppress(VcprepError, OSError):
        return read_record(root / NOTES, Notes)
    return Notes()


def change_notes(root: Path, change: Callable[[Notes], Notes]) -> None:
    with _LOCK:
        notes = change(old := read_notes(root))
        if notes != old and root.is_dir():  # writing would bring back a folder that was moved
            files.write_json(root / NOTES, vars(notes) | {"approved": sorted(notes.approved)})
