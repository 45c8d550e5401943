"""A recording's clips as they were cut from it, before any excluded span or later setting changed them.

Once the recording is gone they are the best that is left of it. Other settings are always applied to these, so losses
never add up, and the first settings give the first clips back.
"""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from vcprep.dataset.clip_files import keep_copy
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import is_as_made
from vcprep.dataset.records import Clip, SourceRecord
from vcprep.runtime import files

ORIGINALS, UNCUT = "originals", "uncut"


class Original(NamedTuple):
    clip: Clip
    file: Path | None  # None if it is gone or damaged


def whole_clips(record: SourceRecord) -> list[Clip]:
    """Return a record's clips as they were before excluded spans split any of them."""
    cut = {uncut.clip.id: uncut.clip for uncut in record.uncut or ()}
    return sorted([*(c for c in record.clips if c.piece_of not in cut), *cut.values()], key=lambda clip: clip.start)


def originals(dataset: Dataset, record: SourceRecord, absent: Collection[str]) -> list[Original]:
    """Return a record's original clips with their files. `absent` has the ids of gone or damaged clips."""
    in_use = {clip.digest: dataset.clip_file(clip) for clip in record.clips if clip.id not in absent}

    def find(digest: str) -> Path | None:
        stored = (dataset.root / folder / f"{digest}.wav" for folder in (ORIGINALS, UNCUT))
        return in_use.get(digest) or next(
            (path for path in stored if files.is_inside(path, dataset.root) and is_as_made(path, digest)), None
        )

    return [Original(clip, find(clip.digest)) for clip in whole_clips(record.as_made)]


def beyond_repair(dataset: Dataset, gone: Iterable[str], absent: Collection[str]) -> set[str]:
    """Return the ids of the absent clips that have no original either, in the recordings with the keys `gone`."""
    ids = set()
    for record in map(dataset.sources.__getitem__, gone):
        if own := [clip for clip in record.clips if clip.id in absent]:
            lost = [clip for clip, file in originals(dataset, record, absent) if not file]
            ids |= {c.id for c in own if any(each.start < (c.start + c.end) / 2 < each.end for each in lost)}
    return ids


def store(dataset: Dataset, replaced: Iterable[Original]) -> None:
    for clip, file in replaced:
        if file and file != (target := dataset.root / ORIGINALS / f"{clip.digest}.wav"):
            keep_copy(dataset, file, target)


def remove_unwanted(dataset: Dataset) -> None:
    """Delete the stored originals that no record needs, or that are in use as clips again."""
    wanted = set()
    for record in dataset.sources.values():
        if record.made:
            in_use = {clip.digest for clip in record.clips if dataset.clip_file(clip).exists()}
            wanted |= {clip.digest for clip in record.made.clips} - in_use
    keep_only(dataset, ORIGINALS, wanted)


def keep_only(dataset: Dataset, name: str, digests: Collection[str]) -> None:
    """Delete the other clips in ORIGINALS or UNCUT, unless the user has changed them."""
    if (folder := dataset.root / name).is_dir() and not folder.is_symlink():
        for path in folder.glob("*.wav"):
            if path.stem not in digests and is_as_made(path, path.stem):
                path.unlink()
        files.remove_empty_folders(folder, dataset.root)
