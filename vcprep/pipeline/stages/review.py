"""The stages that judge the clips: their sound, their text, and the report of both."""

from collections.abc import Iterator

from vcprep.pipeline.stages.features import PITCH
from vcprep.pipeline.stages.slicing import SLICE
from vcprep.pipeline.stages.stage import CLIPS_CHANGED, Snapshot, Stage, StageStatus
from vcprep.runtime import wording
from vcprep.stages.diarize.records import clip_set
from vcprep.stages.quality.flags import ensure_flags, flags_are_current
from vcprep.stages.quality.measures import ensure_measurements
from vcprep.stages.quality.records import flags_journal, quality_set
from vcprep.stages.quality.selection import ensure_selection
from vcprep.stages.transcripts.records import Setup, read_setup, texts_journal
from vcprep.stages.transcripts.sheet import SHEET, has_edits
from vcprep.stages.transcripts.stage import ensure_texts


def _text_status(now: Snapshot) -> Iterator[StageStatus]:
    if read_setup(now.dataset) == Setup():
        return  # voice conversion needs no text, so it is shown only once it has been asked for
    sounds, again = {(clip.id, clip.digest) for clip in now.kept}, ("transcribe", now.root)
    own = [each for each in texts_journal(now.dataset).read() if (each.id, each.digest) in sounds]
    detail = f"{sum(bool(each.text) for each in own):,} of {wording.count(len(now.kept), 'clip')} have text"
    detail += f", {sum(bool(each.text_doubt) for each in own):,} in doubt"
    if has_edits(now.dataset):
        yield StageStatus("stale", f"{detail}; {SHEET} was edited", again)
    else:
        yield StageStatus("done", detail) if len(own) == len(now.kept) else StageStatus("stale", detail, again)


def _report_status(now: Snapshot) -> Iterator[StageStatus]:
    dataset, absent = now.dataset, now.files.absent
    present = [clip for clip in dataset.clips() if clip.id not in absent]
    if not (page := dataset.root / "report.html").exists():
        yield StageStatus("to do", "the clips have not been checked. `vcprep report` does that, as training does.")
    elif now.files.edited or now.changed_since(page) or not flags_are_current(dataset, present):
        yield StageStatus("stale", CLIPS_CHANGED)
    else:
        kept = {clip.id for clip in now.kept}
        flagged = sum(bool(row.flags) and row.id in kept for row in flags_journal(dataset).read())
        yield StageStatus("done", f"{wording.count(flagged, 'kept clip')} flagged: {now.root / page.name}")


MEASUREMENTS = Stage(
    "measurements", needs=[PITCH], run=ensure_measurements, results=lambda dataset: quality_set(dataset.root)
)
QUALITY = Stage("quality", needs=[MEASUREMENTS], run=ensure_flags, results=clip_set)
TEXT = Stage(
    "text",
    needs=[SLICE],
    makes={"transcripts/": "the words that the model heard"},
    run=lambda context, dataset, clips: ensure_texts(context, dataset),
    status=_text_status,
)
SELECTION = Stage("selection", needs=[QUALITY], run=ensure_selection)
REPORT = Stage("report", needs=[SELECTION, TEXT], status=_report_status)
