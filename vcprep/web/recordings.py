"""Where a project's recordings are, and what a folder holds."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.sources.source import MEDIA_SUFFIXES
from vcprep.stages.slicing.origin import named_raw
from vcprep.web.names import safe_name
from vcprep.web.notes import read_notes

UPLOADS = "recordings"  # in the name of each folder that is made for dropped files
_HIDDEN = (".", "$")
_LISTED_FOLDERS, _NAMED_FOLDERS, _SURVEY_S = 500, 6, 2


@dataclass(frozen=True, kw_only=True)
class RecordingPaths:
    raw: str | None  # what may be sliced without asking. It need not exist: slicing then works from the clips.
    raw_is_gone: bool
    suggested_raw: str | None  # where they seem to be after a copy or a move, for the user to confirm
    dropped: bool  # `raw` was made for uploads, and may be added to
    is_new: bool  # it was never sliced


def recording_paths(root: Path) -> RecordingPaths:
    dataset, notes = Dataset(root), read_notes(root)
    uploads = root.parent / safe_name(notes.uploads) if notes.uploads and UPLOADS in notes.uploads else None
    raw, stored, suggested = named_raw(dataset), dataset.origin.raw, None
    if is_new := not (stored or dataset.slices.path.exists()):
        raw = Path(notes.raw) if notes.raw else uploads
    elif stored and not (raw and os.path.exists(raw)):
        beside = root.parent / safe_name(PureWindowsPath(stored).name)  # this kind of path takes either slash
        suggested = next((str(path) for path in (stored, beside) if os.path.exists(path)), None)
        if not suggested and beside == uploads:
            raw = uploads  # the next upload makes it again
    return RecordingPaths(
        raw=None if suggested or not raw else str(raw),
        raw_is_gone=not (suggested or (raw and os.path.exists(raw))),
        suggested_raw=suggested,
        dropped=bool(raw and uploads and not suggested and raw.name == uploads.name),
        is_new=is_new,
    )


def _files_below(folder: Path, until: float = math.inf) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield the files that slicing would look at, until `time.monotonic()` reaches `until`."""
    if os.path.isfile(folder):
        yield folder, folder.stat()
    for place, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not (name.startswith(_HIDDEN) or is_dataset(Path(place, name))))
        for path in (Path(place, name) for name in names if not name.startswith(_HIDDEN)):
            with suppress(OSError):
                yield path, path.stat()
        if time.monotonic() > until:
            return


def survey(folder: Path) -> files.JsonObject:
    """Count the recordings below a folder, by their names, for the user to see before anything is sliced."""
    until, counts, size = time.monotonic() + _SURVEY_S, Counter[str](), 0
    for path, status in _files_below(folder, until):
        if path.suffix.lower() in MEDIA_SUFFIXES:
            counts[parts[0] if len(parts := path.relative_to(folder).parts) > 1 else ""] += 1
            size += status.st_size
    return {
        "recordings": counts.total(),
        "bytes": size,
        "folders": counts.most_common(_NAMED_FOLDERS),
        "is_partial": time.monotonic() > until,
    }


class FolderWatch:
    """Tells when files come, go or change. A large folder is looked at the more rarely."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[float, int]] = {}

    def stamp(self, folder: str) -> int:
        valid_until, stamp = self._seen.get(folder, (0, 0))
        if (began := time.monotonic()) > valid_until:
            stamp = sum(hash((path, status.st_size, status.st_mtime_ns)) for path, status in _files_below(Path(folder)))
            self._seen[folder] = began + 1 + 30 * (time.monotonic() - began), stamp
        return stamp


def look_into(folder: Path) -> files.JsonObject:
    """List a folder's subfolders and count its recordings, for the folder dialog."""
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(_HIDDEN)]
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
