"""Bring a dataset that an earlier vcprep wrote to the present format. Each step can be killed, and run again.

`migrate` runs whenever a dataset is opened for writing. Two steps need what only a later stage has, and are called from
there: `identify_recordings` needs RAW, and `rename_encoder_features` needs the encoder.
"""

import math
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vcprep.dataset import identity
from vcprep.dataset.decisions import DecidedSpan, Decision, Recordings, decision_lines, span_with_pauses
from vcprep.dataset.features import TRANSCRIPTS, WORDS, FeatureSet, Stored
from vcprep.dataset.folder import Dataset, write_marker
from vcprep.errors import VcprepError
from vcprep.runtime import files, temporary


def migrate(dataset: Dataset) -> None:
    """The caller holds the lock for writing, or has a working copy."""
    if dataset.is_older:  # first, so that an older vcprep refuses the dataset and cannot misread it
        write_marker(dataset.root, dataset.settings)
        dataset.is_older = False
    _move_transcripts(dataset.root)
    with suppress(VcprepError):  # a damaged identity is reported by the export that needs it
        if identity.lacks_home(dataset) and dataset.clips():  # format 2 kept that in the cache, which may vanish
            identity.identity(dataset)


def _move_transcripts(root: Path) -> None:
    """Format 2 kept transcripts under `features/`, which people delete. Linked ones may be shared, and are copied."""
    for old in sorted(root.glob(f"features/{WORDS}-*")):
        if old.is_dir() and not (new := root / TRANSCRIPTS / old.name).exists():
            new.parent.mkdir(exist_ok=True)
            if FeatureSet(old, Stored).is_linked:
                old = Path(shutil.copytree(old, temporary.name_beside(root / "records" / old.name), symlinks=True))
            files.replace(old, new)


def rename_encoder_features(dataset: Dataset, encoder: str, old_key: str, key: str) -> None:
    """Format 1 filed features under a key that two fine-tunes can share. Those of the encoder last used get its key."""
    if (dataset.choices.encoder, dataset.choices.encoder_key) == (encoder, None):
        for folder in (dataset.root / "features").glob(f"*-{old_key}-1"):
            renamed = folder.with_name(folder.name.replace(old_key, key))
            if not FeatureSet(folder, Stored).is_linked and not renamed.exists():
                files.replace(folder, renamed)


class RawFile(NamedTuple):
    """A readable recording in RAW."""

    key: str
    name: str
    path: str
    bytes: int
    modified_ns: int


def identify_recordings(dataset: Dataset, listed: Iterable[RawFile], content_of: Callable[[str], str]) -> None:
    """Format 1 knew recordings only by name. Find each by its size and its name or time, and record its content."""
    if not (old := [record for record in dataset.sources.values() if record.clips and not record.content]):
        return
    by_size: dict[int, list[RawFile]] = defaultdict(list)
    for file in listed:
        by_size[file.bytes].append(file)
    keys = {file.key for size, same in by_size.items() if size for file in same}
    for record in old:
        size, modified_ns = record.file_stamp
        found = (
            [file for file in by_size[size] if (file.name, file.modified_ns) == (record.source, modified_ns)]
            or [file for file in by_size[size] if file.modified_ns == modified_ns]
            or [file for file in by_size[size] if file.name == record.source]
            or [file for file in by_size[size] if file.key not in dataset.sources]
        )
        if len({file.path for file in found}) == 1:
            with suppress(OSError):
                record.content = content_of(found[0].path)
        elif record.key in keys:
            record.content = f"replaced-{size}"  # another recording has its name now, and must not get its decisions
    if any(record.content for record in old):
        bind_decisions_to_content(dataset)
        dataset.rewrite_records()


def bind_decisions_to_content(dataset: Dataset) -> None:
    """Give the decisions that name a recording its content too, so that they outlive its renaming."""
    lines, recordings = decision_lines(dataset).lines(), Recordings(dataset)

    def bound(line: str, old: Decision | ValueError | None) -> str | Decision:
        if not isinstance(old, Decision) or old.content or not (records := recordings.named(old.source)):
            return line
        for record in records:
            for index, clip in enumerate(record.clips):
                if (clip.id, clip.end) == (old.id, old.end):
                    span = DecidedSpan(*span_with_pauses(record, index), old.kept, old.why)
                    return recordings.decision(record, span, clip)
        return recordings.decision(records[0], DecidedSpan(old.start or 0, old.end or math.inf, old.kept, old.why))

    if any(isinstance(old, Decision) and not old.content for _, old in lines):
        decision_lines(dataset).rewrite([bound(*pair) for pair in lines])
        dataset.changed = True
