"""Tell an export that was stopped from a complete one, by a file that a person sees too."""

from pathlib import Path

from vcprep.exports.instructions import HOW_TO
from vcprep.runtime import files

UNFINISHED = "EXPORT-NOT-FINISHED.txt"
_WRITTEN_LAST = (HOW_TO, f"logs/*/{HOW_TO}", "cuts.jsonl.gz", "train/metadata.jsonl")


def mark_unfinished(folder: Path) -> None:
    text = "This export is being written, or was stopped. Do not train on it. Export again, and it goes on from here.\n"
    files.write_bytes(folder / UNFINISHED, text.encode(), durable=True)


def mark_finished(folder: Path) -> None:
    (folder / UNFINISHED).unlink(missing_ok=True)


def is_complete(folder: Path) -> bool:
    return not (folder / UNFINISHED).exists() and any(any(folder.glob(pattern)) for pattern in _WRITTEN_LAST)
