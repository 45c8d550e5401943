"""`tidy`, and what takes a dataset's disk."""

import os
import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from vcprep.dataset import locks
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.features import all_feature_sets
from vcprep.dataset.folder import Dataset, find_dataset
from vcprep.dataset.housekeeping import temporaries
from vcprep.pipeline.session import begin
from vcprep.pipeline.stages.training import STAGES
from vcprep.runtime import StrPath, files, temporary, wording
from vcprep.runtime.events import Listener

_SPARE_FEATURES = {"content": "measurements for training", "disguise": "measurements of disguised clips, for training"}


@dataclass(frozen=True)
class DiskUse:
    what: str
    bytes: int
    can_be_made_again: bool


def disk_lines(uses: Sequence[DiskUse]) -> list[str]:
    return [f"  {wording.size(use.bytes):>9}  {use.what}" for use in uses]


@dataclass(frozen=True, kw_only=True)
class TidyResult:
    freed_bytes: int
    freed: list[DiskUse]
    dry_run: bool

    def __str__(self) -> str:
        if not self.freed:
            return "There is nothing to free. `vcprep status` shows what takes the disk."
        head = f"{'This would free' if self.dry_run else 'Freed'} {wording.size(self.freed_bytes)}:"
        tail = (
            "Nothing was deleted (--dry-run)." if self.dry_run else "Training makes again what it needs, and goes on."
        )
        return "\n".join([head, *disk_lines(self.freed), tail])


def tidy(
    dataset: StrPath | None = None,
    *,
    dry_run: bool = False,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> TidyResult:
    """Delete what can be made again. Clips, decisions, checkpoints and models stay."""
    context, root = begin(on_event, cancel), find_dataset(dataset)
    with nullcontext() if dry_run else locks.working(root), nullcontext() if dry_run else locks.writing(context, root):
        opened = Dataset(root)
        spare = spare_files(opened, verify=True)
        freed = [use for use in disk_use(opened, spare) if use.can_be_made_again]
        for path in () if dry_run else spare:
            context.check()
            path.unlink(missing_ok=True)
            files.remove_empty_folders(path.parent, opened.root)
        for path in () if dry_run else temporaries(opened.root):
            temporary.remove(path)
    return TidyResult(freed_bytes=sum(use.bytes for use in freed), freed=freed, dry_run=dry_run)


def spare_files(dataset: Dataset, *, verify: bool) -> dict[Path, str]:
    """Return each file that can be made again, with what it is. None lies behind a link."""
    spare = dict(_spare_features(dataset))
    spare.update(pair for stage in STAGES for pair in stage.spare_files(dataset, verify))
    for path in (*temporaries(dataset.root), *temporary.find_all(dataset.root / "clips")):
        below = [Path(entry.path) for _, entry in files.list_files(path)] if path.is_dir() else [path]
        spare |= {each: "what killed commands left" for each in below if files.is_inside(each, dataset.root)}
    return spare


def _spare_features(dataset: Dataset) -> Iterator[tuple[Path, str]]:
    """Yield the files of the feature sets that no stage asks to keep. Words always stay."""
    in_use, choices = {stage.results(dataset).folder for stage in STAGES if stage.results}, dataset.choices
    # Without its encoder, or without its clip, an array could not be made again.
    encoder_is_gone = os.path.isabs(choices.encoder or "") and not os.path.isdir(choices.encoder or "")

    @cache
    def clipless() -> set[str]:
        present = {name for name, _ in files.list_files(dataset.root / "clips", "clips/")}
        return {clip.digest for clip in kept_clips(dataset) if clip.path not in present}

    for store in all_feature_sets(dataset.root):
        kind = re.match("[a-z]*", store.folder.name)[0]  # type: ignore[index]
        if (
            store.folder in in_use
            or store.holds_transcripts
            or store.is_linked
            or (encoder_is_gone and kind in ("content", "disguise"))
        ):
            continue
        what = _SPARE_FEATURES.get(kind, "other measurements")
        own = list(store.own_files())
        yield from ((path, what) for digest, path in own if digest not in clipless())
        if not clipless() & {digest for digest, _ in own}:
            yield store.journal.path, what  # last, so that a killed `tidy` finds the set again


def disk_use(dataset: Dataset, spare: Mapping[Path, str]) -> list[DiskUse]:
    """Add up the dataset's files by what they are, the largest kind first."""
    sizes, spare_by_name = Counter[tuple[str, bool]](), {str(path): what for path, what in spare.items()}
    # In reverse order, "runs/builtin/" comes before the "runs/" that it begins with.
    kinds = sorted((pair for stage in STAGES for pair in stage.makes.items()), reverse=True)
    kinds.append(("", "records, the report and other files"))
    for name, entry in files.list_files(dataset.root):
        what = spare_by_name.get(entry.path) or next(what for start, what in kinds if name.startswith(start))
        with suppress(OSError):  # another command may be at work
            sizes[what, entry.path in spare_by_name] += entry.stat(follow_symlinks=False).st_size
    return [DiskUse(what, size, again) for (what, again), size in sizes.most_common() if size]
