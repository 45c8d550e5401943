"""`status`: where a dataset stands. It changes nothing, loads no model, and works beside any other command."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

from vcprep.dataset import decisions, locks
from vcprep.dataset.features import all_feature_sets
from vcprep.dataset.folder import MARKER, Dataset, find_dataset
from vcprep.dataset.inspection import Inspection, inspect_clips
from vcprep.dataset.originals import beyond_repair
from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.models.hub import PRECISIONS, filed_as
from vcprep.pipeline.session import begin, warn_of_damage
from vcprep.pipeline.tidying import DiskUse, disk_lines, disk_use, spare_files
from vcprep.runtime import StrPath, files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.runtime.shell import shown
from vcprep.stages.features.records import content_set, latest_pitch_set
from vcprep.stages.quality.flags import flags_are_current
from vcprep.stages.quality.records import flags_journal
from vcprep.stages.slicing.gone import survey_raw
from vcprep.stages.slicing.origin import named_raw
from vcprep.stages.slicing.repair import settings_hold
from vcprep.stages.slicing.stage import describe_damage
from vcprep.stages.transcripts.records import Setup, read_setup, texts_journal
from vcprep.stages.transcripts.sheet import SHEET, has_news
from vcprep.voice.model.archive import MODEL_FILE
from vcprep.voice.training.checkpoints import checkpoint_paths, load_checkpoint
from vcprep.voice.training.state import INTERRUPTED, UNFINISHED, data_key_of

_CHANGED = "the clips have changed since"
_READING_S = 0.25  # for checking files that this machine has not seen; the rest are judged by their size


class Step(NamedTuple):
    name: str
    state: Literal["done", "stale", "to do", "damaged"]
    detail: str
    command: tuple[object, ...] = ()  # what mends it, where `train` would not


class StepRow(TypedDict):
    name: str
    state: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class Status:
    dataset: str
    in_use: bool
    steps: list[StepRow]
    next_command: str
    bytes: int
    disk: list[DiskUse]

    def __str__(self) -> str:
        lines = [self.dataset + (": another vcprep is working on it now" if self.in_use else "")]
        lines += [f"  {step['name']:10}{step['state']:9}{step['detail']}" for step in self.steps]
        lines += [f"Disk: {wording.size(self.bytes)}", *disk_lines(self.disk)]
        if spare := sum(use["bytes"] for use in self.disk if use["can_be_made_again"]):
            lines.append(f"  `vcprep tidy` would free {wording.size(spare)} of it, which can be made again.")
        return "\n".join([*lines, f"Next: {self.next_command}"])


def status(
    dataset: StrPath | None = None, *, on_event: Listener | None = None, cancel: threading.Event | None = None
) -> Status:
    """Say what is done, what is stale, what to run next, and what takes the disk."""
    context, root = begin(on_event, cancel), find_dataset(dataset)
    opened, read_until = Dataset(root), time.monotonic() + _READING_S
    warn_of_damage(context, opened)
    found, kept = inspect_clips(opened, read_until), decisions.kept_clips(opened)
    runs = list(_runs(opened, root, kept))
    steps = [
        _slicing(context, opened, root, found, kept),
        _features(opened, kept, read_until),
        *_texts(opened, root, kept),
        _report(opened, root, found),
    ]
    steps += [_tuning(opened), *(runs or [Step("train", "to do", "no model yet")])]
    usual = ("convert", root, "RECORDING", "-o", "converted.wav") if runs else ("train", root)
    disk = disk_use(opened, spare_files(opened, checks_exports=False))
    return Status(
        dataset=str(opened.root),
        in_use=locks.is_in_use(opened.root),
        steps=[StepRow(name=step.name, state=step.state, detail=step.detail) for step in steps],
        next_command=shown(["vcprep", *next((step.command for step in steps if step.command), usual)]),
        bytes=sum(use["bytes"] for use in disk),
        disk=disk,
    )


def _slicing(context: Context, dataset: Dataset, root: Path, found: Inspection, kept: Sequence[Clip]) -> Step:
    raw = named_raw(dataset)
    changed, gone = survey_raw(context, dataset, raw) if raw else (0, set())
    again, ids = ("slice", raw or "RAW", root), {clip.id for clip in kept}
    if dataset.damaged_lines:
        return Step("slice", "damaged", describe_damage(dataset), again)
    if not dataset.origin.finished:
        return Step("slice", "stale", "it was interrupted", again)
    if not settings_hold(dataset):
        return Step("slice", "damaged", f"{MARKER} has other settings than the clips were made with", again)
    if absent := [clip for clip in (*found.damaged, *found.gone) if clip.id in ids]:
        detail = f"{wording.count(len(absent), 'clip')} damaged or gone, such as {absent[0].path}"
        can_rebuild = raw and not {clip.id for clip in absent} & beyond_repair(dataset, gone, found.absent)
        mend = (*again, "--rebuild-missing") if can_rebuild else ("exclude", root, "--missing")
        return Step("slice", "damaged", detail, mend)
    detail = (
        f"{len(kept):,} of {wording.count(len(dataset.clips()), 'clip')} kept "
        f"({wording.span(sum(clip.duration for clip in kept))}), "
        f"from {wording.count(len(dataset.sources), 'recording')}"
    )
    detail += f", of which {len(gone):,} cannot be found or read" * bool(gone)
    if changed:
        return Step("slice", "stale", f"{detail}; {changed:,} new, changed or taken out in {raw}", again)
    if found.edited:
        return Step("slice", "stale", f"{detail}; {len(found.edited):,} edited since", ("report", root))
    if not kept:
        return Step("slice", "to do", detail, ("include", root, "--all") if dataset.clips() else again)
    return Step("slice", "done", detail + ("" if raw else "; the recordings were not looked at"))


def _features(dataset: Dataset, kept: Sequence[Clip], read_until: float) -> Step:
    sounds, choices = len({clip.digest for clip in kept}), dataset.choices
    precisions = ["fp32"] if choices.exact_features else PRECISIONS
    stores = [content_set(dataset, filed_as(key, each)) for each in precisions] if (key := choices.encoder_key) else []
    stores = stores or [store for store in all_feature_sets(dataset.root) if store.folder.name.startswith("content-")]
    content = sounds - min((len(store.missing(kept, read_until)) for store in stores), default=sounds)
    pitch = sounds - len(latest_pitch_set(dataset).missing(kept, read_until))
    detail = f"pitch for {pitch:,} and content for {content:,} of {wording.count(sounds, 'clip')}"
    return Step("features", "done" if pitch == content == sounds > 0 else "stale" if content else "to do", detail)


def _texts(dataset: Dataset, root: Path, kept: Sequence[Clip]) -> Iterator[Step]:
    """Voice conversion needs none, so they are a step only once they have been asked for."""
    if read_setup(dataset) != Setup():
        sounds = {(clip.id, clip.digest) for clip in kept}
        own = [each for each in texts_journal(dataset).read() if (each.id, each.digest) in sounds]
        detail = f"{sum(bool(each.text) for each in own):,} of {wording.count(len(kept), 'clip')} have text"
        detail += f", {sum(bool(each.text_doubt) for each in own):,} in doubt"
        if has_news(dataset):
            yield Step("text", "stale", f"{detail}; {SHEET} was edited", ("transcribe", root))
        else:
            yield (
                Step("text", "done", detail)
                if len(own) == len(kept)
                else Step("text", "stale", detail, ("transcribe", root))
            )


def _report(dataset: Dataset, root: Path, found: Inspection) -> Step:
    if not (page := dataset.root / "report.html").exists():
        return Step("report", "to do", "`vcprep report` flags doubtful clips, and so does training")
    clips, absent = dataset.clips(), found.absent
    if (
        found.edited
        or _is_outdated(page, dataset)
        or not flags_are_current(dataset, [c for c in clips if c.id not in absent])
    ):
        return Step("report", "stale", _CHANGED)
    kept = {clip.id for clip in decisions.kept_clips(dataset)}
    flagged = sum(bool(row.flags) and row.id in kept for row in flags_journal(dataset).read())
    return Step("report", "done", f"{wording.count(flagged, 'kept clip')} flagged: {root / page.name}")


def _is_outdated(made: Path, dataset: Dataset) -> bool:
    inputs = (dataset.slices.path, dataset.decisions_file)
    return any(path.exists() and path.stat().st_mtime_ns > made.stat().st_mtime_ns for path in inputs)


def _tuning(dataset: Dataset) -> Step:
    if not (path := dataset.root / "config.json").exists():
        return Step("tune", "to do", "training does it")
    try:
        config = files.read_json(path)
        train = config["train"]
        return Step(
            "tune", "done", f"{config['trainer']} on {train.get('device')}, {train.get('batch_size')} items a batch"
        )
    except (VcprepError, KeyError, AttributeError):
        return Step("tune", "damaged", f"{path.name} cannot be read. Correct or delete it")


def _runs(dataset: Dataset, root: Path, kept: Sequence[Clip]) -> Iterator[Step]:
    if builtin := _builtin_run(dataset, root, kept):
        yield builtin
    for path in sorted(dataset.root.glob("runs/*/summary.json")):
        if not (name := path.parent.name).startswith("builtin"):
            with suppress(VcprepError, KeyError, TypeError, ValueError):
                summary, stale = files.read_json(path), _is_outdated(path, dataset)
                detail = f"{name}, step {summary['steps']:,}: {_CHANGED if stale else summary['stopped']}"
                state: Literal["done", "stale", "to do"] = "stale" if stale else "done" if summary["model"] else "to do"
                # Only the built-in model can be heard with `convert`, so there is always more training to offer.
                yield Step(
                    "train", state, detail, () if builtin and state == "done" else ("train", root, "--trainer", name)
                )


def _builtin_run(dataset: Dataset, root: Path, kept: Sequence[Clip]) -> Step | None:
    run, train = dataset.run_folder("builtin"), ("train", root)
    checkpoints, has_model = checkpoint_paths(run), (run / MODEL_FILE).exists()
    if not checkpoints:
        return (
            Step("train", "done", "builtin; with no checkpoint, more training begins a new model")
            if has_model
            else None
        )
    try:
        state = load_checkpoint(checkpoints[0], header_only=True)[0]
    except VcprepError:
        return Step("train", "damaged", f"builtin: {checkpoints[0].name} cannot be read", train)
    detail = f"builtin, step {state.step:,}"
    if state.data_key != data_key_of({clip.digest for clip in kept}):
        return Step("train", "stale", f"{detail}: {_CHANGED}", train)
    stopped = ""
    with suppress(VcprepError):
        stopped = str(files.read_json(run / "summary.json").get("stopped", ""))
    if not has_model or stopped in (INTERRUPTED, UNFINISHED):
        return Step("train", "to do", f"{detail}: {stopped if has_model else 'its model file is gone'}", train)
    return Step("train", "done", f"{detail}: {stopped}" if stopped else detail)
