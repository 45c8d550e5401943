"""The stages that `slice` runs."""

from collections.abc import Iterator
from pathlib import Path

from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.originals import beyond_repair
from vcprep.pipeline.stages.stage import Snapshot, Stage, StageStatus
from vcprep.runtime import wording
from vcprep.runtime.context import Context
from vcprep.stages.enhance.records import own_sounds, vocals_digest
from vcprep.stages.slicing.changes import describe_damage
from vcprep.stages.slicing.gone import survey_raw
from vcprep.stages.slicing.origin import named_raw, own_raw
from vcprep.stages.slicing.repair import settings_hold


def _spare_vocals(dataset: Dataset, _verify: bool) -> Iterator[tuple[Path, str]]:
    """Yield the separated vocals whose recordings still exist."""
    if not (vocals := list(own_sounds(dataset.root, "vocals"))) or not (raw := own_raw(dataset)):
        return
    changed, gone = survey_raw(Context(), dataset, raw)
    records = map(dataset.sources.__getitem__, gone)
    needed = {vocals_digest(str(record.content), record.file_stamp[1], record.choices) for record in records}
    for digest, path in vocals:
        if digest not in needed and not changed:
            yield path, "separated voices, which are slow to make again"


def _status(now: Snapshot) -> StageStatus:
    dataset, root, files, kept = now.dataset, now.root, now.files, now.kept
    raw = named_raw(dataset)
    changed, gone = survey_raw(now.context, dataset, raw) if raw else (0, set())
    again, ids = ("slice", raw or "RAW", root), {clip.id for clip in kept}
    if dataset.damaged_lines:
        return StageStatus("damaged", describe_damage(dataset), again)
    if not dataset.origin.finished:
        return StageStatus("stale", "it was interrupted", again)
    if not settings_hold(dataset):
        return StageStatus("damaged", f"{MARKER} has other settings than the clips were made with", again)
    if absent := [clip for clip in (*files.damaged, *files.gone) if clip.id in ids]:
        detail = f"{wording.count(len(absent), 'clip')} damaged or gone, such as {absent[0].path}"
        can_rebuild = raw and not {clip.id for clip in absent} & beyond_repair(dataset, gone, files.absent)
        mend = (*again, "--rebuild-missing") if can_rebuild else ("exclude", root, "--missing")
        return StageStatus("damaged", detail, mend)
    detail = (
        f"{len(kept):,} of {wording.count(len(dataset.clips()), 'clip')} kept "
        f"({wording.span(sum(clip.duration for clip in kept))}), "
        f"from {wording.count(len(dataset.sources), 'recording')}"
    )
    detail += f", of which {len(gone):,} cannot be found or read" * bool(gone)
    if changed:
        return StageStatus("stale", f"{detail}; {changed:,} new, changed or taken out in {raw}", again)
    if files.edited:
        return StageStatus("stale", f"{detail}; {len(files.edited):,} edited since", ("report", root))
    if not kept:
        return StageStatus("to do", detail, ("include", root, "--all") if dataset.clips() else again)
    return StageStatus("done", detail + ("" if raw else "; the recordings were not looked at"))


ENHANCE = Stage("enhance", spare_files=_spare_vocals)
DIARIZE = Stage(
    "diarize",
    needs=[ENHANCE],
    makes={"heard/": "what was heard in the recordings, and clips as they were before cleaning"},
)
SLICE = Stage(
    "slice",
    needs=[DIARIZE],
    makes={
        **dict.fromkeys(("clips/", "uncut/"), "clips"),
        "originals/": "clips as they were first made, of recordings that are gone",
        **dict.fromkeys(("edited/", "set-aside/"), "files that were set aside, yours to delete (edited/, set-aside/)"),
    },
    status=lambda now: [_status(now)],
)
