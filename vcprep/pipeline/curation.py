"""`report`, `exclude`, `include` and `undo`."""

import math
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import get_args

from vcprep.dataset import decisions
from vcprep.dataset.decisions import BY_HAND, UNDONE, DecidedSpan
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import Inspection, inspect_clips
from vcprep.dataset.records import Clip, LeftOut
from vcprep.errors import UsageError, VcprepError
from vcprep.pipeline.quick_edits import excerpt_for, update_views
from vcprep.pipeline.selection import Selection, as_list, select, span_between
from vcprep.pipeline.session import begin, require_clips, reviewing
from vcprep.pipeline.stages.review import REPORT
from vcprep.pipeline.stages.stage import update
from vcprep.runtime import StrPath, wording
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.runtime.shell import shown
from vcprep.stages.cut.pins import with_joins_due
from vcprep.stages.cut.splitting import apply_cuts, cuts_due
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.quality.records import DOUBTFUL
from vcprep.stages.quality.rules import FLAGS, SOUND_FLAGS
from vcprep.stages.report.page import write_report
from vcprep.stages.report.verdict import Verdict
from vcprep.stages.slicing.missing import settle_missing
from vcprep.stages.slicing.repair import remake
from vcprep.stages.transcripts.stage import accept_texts, ensure_texts

_WHOLE = 0.0, math.inf


@dataclass(frozen=True, kw_only=True)
class CurationResult:
    action: str  # excluded, included or restored
    changed: list[str]  # clip ids
    clips_kept: int
    seconds_kept: float
    step: int | None = None  # for `undo`

    def __str__(self) -> str:
        undo = " `vcprep undo` undoes this." if self.changed and self.step else ""
        return (
            f"{wording.count(len(self.changed), 'clip')} {self.action}. "
            f"{wording.count(self.clips_kept, 'clip')} ({wording.span(self.seconds_kept)}) now kept.{undo}"
        )


def report(
    dataset: StrPath | None = None,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> Verdict:
    """Measure and flag every clip, and write report.html."""
    context = begin(on_event, cancel, jobs=jobs, cluster=cluster)
    with reviewing(context, dataset) as (opened, _):
        require_clips(opened)
        return review(context, opened)


def review(context: Context, dataset: Dataset, *, exclude_flagged: bool = False) -> Verdict:
    """Flag the clips and write the report. The caller holds the lock for writing."""
    if exclude_flagged:  # a clip that the user has taken back stays
        step, spared = decisions.next_step(dataset), decisions.verdicts(dataset)
        count = exclude_by_flags(context, dataset, SOUND_FLAGS, "flagged", spared, step)
        context.say(f"{wording.count(count, 'flagged clip')} excluded. `vcprep undo` undoes this.")
    update(context, dataset, REPORT)
    return write_report(context, dataset)


def refresh_report(context: Context, dataset: Dataset) -> None:
    """Update the texts after a change, and the report if there is one."""
    if (dataset.root / "report.html").exists():
        review(context, dataset)
    else:
        ensure_texts(context, dataset)


def exclude(
    dataset: StrPath | None = None,
    items: Sequence[StrPath] = (),
    *,
    flags: Sequence[str] = (),
    missing: bool = False,
    start: float | str | None = None,
    end: float | str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> CurationResult:
    """Leave clips out. An item is a clip's id or path, a source or its folder, or a text file that lists them.

    `start` and `end`, in seconds or as "1:02", leave out just that span of one recording.
    """
    context, span = begin(on_event, cancel), span_between(start, end, has_flags=bool(flags))
    _check_choice(items, flags, missing, "--missing")
    if not (flags or missing or span) and (result := _quickly(context, dataset, items, "excluded")):
        return result
    with reviewing(context, dataset, strict=False) as (opened, alone):
        chosen, found = select(opened, items), inspect_clips(opened)
        if not missing:
            settle_missing(context, opened, found)
        before, step = kept_by_id(opened), decisions.next_step(opened)
        if missing:
            absent = [clip for clip in (*found.gone, *found.damaged) if before[clip.id]]
            decisions.decide(opened, absent, kept=False, why=decisions.DELETED)
        _check_span(chosen, span)
        _leave_out(opened, chosen, span, step)
        exclude_by_flags(context, opened, as_list(flags), BY_HAND, step=step)
        return _conclude(context, opened, before, "excluded", None if missing else step, alone=alone)


def include(
    dataset: StrPath | None = None,
    items: Sequence[StrPath] = (),
    *,
    flags: Sequence[str] = (),
    everything: bool = False,
    start: float | str | None = None,
    end: float | str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> CurationResult:
    """Take excluded clips back. Items and times are as for `exclude`.

    For a clip that is in anyway, or with the flag "doubtful-text", it accepts text that was in doubt.
    """
    context, span = begin(on_event, cancel), span_between(start, end, has_flags=bool(flags))
    _check_choice(items, flags, everything, "--all")
    if not (flags or everything or span) and (result := _quickly(context, dataset, items, "included")):
        return result
    with reviewing(context, dataset, strict=False) as (opened, alone):
        chosen, found = select(opened, items), inspect_clips(opened)
        settle_missing(context, opened, found)
        before, step = kept_by_id(opened), decisions.next_step(opened)
        kept = [clip for clip in (opened.clips() if DOUBTFUL in as_list(flags) else chosen.clips) if before[clip.id]]
        if accepted := accept_texts(context, opened, kept):
            context.say(f"The text of {wording.count(accepted, 'clip')} is accepted as it is.")
        # Including a clip that is in anyway is recorded too: it then stays under --exclude-flagged.
        chosen.clips += _flagged(context, opened, [flag for flag in as_list(flags) if flag != DOUBTFUL])
        chosen.clips += [clip for clip in opened.clips() if clip.left_out_as in as_list(flags)]
        _check_span(chosen, span)
        _take_back(context, opened, chosen, span, step, everything=everything)
        if message := _leave_out_absent(opened, found):
            if kept_by_id(opened) == before:
                decisions.undo(opened, step=step)
                raise VcprepError(message)
            context.warn(message)
        return _conclude(context, opened, before, "included", step, alone=alone)


def undo(
    dataset: StrPath | None = None,
    items: Sequence[StrPath] = (),
    *,
    step: int | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> CurationResult:
    """Remove the decisions of the latest `exclude`, `include` or `mend`, or of the one with this `step`.

    With items, as for `exclude`, remove the latest decision about each of their clips.
    """
    context = begin(on_event, cancel)
    if result := _quickly(context, dataset, items, "restored"):
        return result
    with reviewing(context, dataset, strict=False) as (opened, alone):
        chosen, before = select(opened, items), kept_by_id(opened)
        if (items and not chosen.all_clips) or not decisions.undo(opened, chosen.all_clips, step):
            raise VcprepError("There is nothing to undo. `vcprep include` takes any excluded clip back.")
        if message := _leave_out_absent(opened, inspect_clips(opened)):
            context.warn(message)
        result = _conclude(context, opened, before, "restored", None, alone=alone)
        for record in with_joins_due(opened) if alone else ():
            context.warn(
                f"{record.source} cannot be read, so its clips stay joined until it is back, or you split them."
            )
        return result


def _quickly(context: Context, given: StrPath | None, items: Sequence[StrPath], action: str) -> CurationResult | None:
    """Decide about a few clips of a large dataset. Return None, with nothing changed, if that takes more."""
    with excerpt_for(context, given, items) as excerpt:
        if not excerpt:
            return None
        chosen, before, step = select(excerpt, items), kept_by_id(excerpt), decisions.next_step(excerpt)
        earlier = [line for line, _ in decisions.decision_lines(excerpt).lines()]
        if action == "excluded":
            _leave_out(excerpt, chosen, None, step)
        elif action == "restored":
            decisions.undo(excerpt, chosen.all_clips)
        elif not any(before[clip.id] for clip in chosen.clips):  # which would accept its text
            _take_back(context, excerpt, chosen, None, step, everything=False)
        if not excerpt.changed:
            return None
        if cuts_due(excerpt) or with_joins_due(excerpt):
            decisions.decision_lines(excerpt).rewrite(earlier)
            return None
        update_views(context, excerpt)
        seconds = [row.duration for row in excerpt.rows if row.kept]
        return _result(action, before, kept_by_id(excerpt), seconds, None if action == "restored" else step)


def _leave_out(dataset: Dataset, chosen: Selection, span: tuple[float, float] | None, step: int) -> None:
    whole = DecidedSpan(*(span or _WHOLE), False, BY_HAND, step=step)
    decisions.decide_spans(dataset, [(record, whole) for record in chosen.records])
    decisions.decide(dataset, chosen.clips, kept=False, why=BY_HAND, step=step)


def _leave_out_absent(dataset: Dataset, found: Inspection) -> str | None:
    """Exclude the kept clips that have no file, and return what to tell the user, if there are any."""
    now = kept_by_id(dataset)
    if not (absent := [clip for clip in (*found.gone, *found.damaged) if now[clip.id]]):
        return None
    decisions.decide(dataset, absent, kept=False, why=decisions.DELETED)
    return (
        f"{wording.count(len(absent), 'clip')} cannot come back without their files: "
        f"vcprep slice RAW {shown([dataset.root])} --rebuild-missing"
    )


def _check_choice(items: Sequence[StrPath], flags: Sequence[str], other: bool, other_flag: str) -> None:
    if not (items or flags or other):
        raise UsageError(f"Say which clips: name clips, recordings or a list, or give --flag NAME or {other_flag}.")
    if unknown := [flag for flag in as_list(flags) if flag not in (*FLAGS, *get_args(LeftOut))]:
        raise UsageError(f"There is no flag called {unknown[0]!r}. Choose from {', '.join(FLAGS)}.")


def _check_span(chosen: Selection, span: tuple[float, float] | None) -> None:
    if span and (chosen.clips or len({record.source for record in chosen.records}) != 1):
        raise UsageError("--from and --to are times in one recording. Name that, and no clips or flags.")
    if span and not any(record.stretch or record.duration > span[0] for record in chosen.records):
        record = chosen.records[0]
        raise VcprepError(f"{record.source} is only {wording.span(record.duration)} long. Nothing was changed.")


def _take_back(
    context: Context,
    dataset: Dataset,
    chosen: Selection,
    span: tuple[float, float] | None,
    step: int,
    *,
    everything: bool,
) -> None:
    """Include the chosen clips. Undoing an exclusion does not bring in the guests too: that takes a second call."""
    (start, end), out = span or _WHOLE, decisions.exclusions(dataset)
    excluded = {key: [s for s in each.spans if not s.kept] for key, each in decisions.timelines(dataset).items()}
    undoing = {key for key, spans in excluded.items() if any(s.start < end and start < s.end for s in spans)}
    spans = [(r, DecidedSpan(start, end, True, UNDONE if r.key in undoing else BY_HAND)) for r in chosen.records]
    clips = list(chosen.clips)
    if everything:
        spans += [(dataset.sources[key], s._replace(kept=True, why=UNDONE)) for key in excluded for s in excluded[key]]
        clips += [] if undoing else [clip for clip in dataset.clips() if clip.id in out]
    decisions.decide_spans(dataset, [(record, each._replace(step=step)) for record, each in spans])
    undone = {clip.id for clip in clips if clip.id in out and not clip.left_out_as}
    decisions.decide(dataset, [clip for clip in clips if clip.id in undone], kept=True, why=UNDONE, step=step)
    decisions.decide(dataset, [clip for clip in clips if clip.id not in undone], kept=True, why=BY_HAND, step=step)
    records = dataset.sources.values() if everything and undoing else [r for r in chosen.records if r.key in undoing]
    if still := sum(
        bool(c.left_out_as and c.id in out and c.start < end and start < c.end) for r in records for c in r.clips
    ):
        context.say(
            f"{wording.count(still, 'clip')} left out by slicing stay out. The same command again takes those back too."
        )


def exclude_by_flags(
    context: Context,
    dataset: Dataset,
    names: Sequence[str],
    why: str,
    spared: Collection[str] = (),
    step: int | None = None,
) -> int:
    """Exclude the clips with these flags. Duplicates go last, since their better copies may just have been excluded."""
    count = 0
    for group in ([name for name in names if name != "duplicate"], [name for name in names if name == "duplicate"]):
        kept = {clip.id for clip in decisions.kept_clips(dataset)} - set(spared)
        clips = [clip for clip in _flagged(context, dataset, group) if clip.id in kept]
        decisions.decide(dataset, clips, kept=False, why=why, step=step)
        count += len(clips)
    return count


def _flagged(context: Context, dataset: Dataset, names: Sequence[str]) -> list[Clip]:
    if not names:
        return []
    update(context, dataset, REPORT)
    ids = {row["id"] for row in MANIFEST.rows(dataset) if set(row["flags"]) & set(names)}
    return [clip for clip in dataset.clips() if clip.id in ids]


def kept_by_id(dataset: Dataset) -> dict[str, bool]:
    kept = {clip.id for clip in decisions.kept_clips(dataset)}
    return {clip.id: clip.id in kept for clip in dataset.clips()}


def apply_decisions(context: Context, dataset: Dataset, *, alone: bool) -> None:
    """Cut and join the clips as decided, if no other command is using them, and update the texts and the report."""
    if alone:
        if with_joins_due(dataset):
            remake(context, dataset, inspect_clips(dataset))
        apply_cuts(context, dataset, inspect_clips(dataset))
    refresh_report(context, dataset)


def _conclude(
    context: Context, dataset: Dataset, before: dict[str, bool], action: str, step: int | None, *, alone: bool
) -> CurationResult:
    apply_decisions(context, dataset, alone=alone)
    if not alone and cuts_due(dataset):
        context.say(
            "The clips are in use, so the next command cuts them. Until then, any that the span touches stay out."
        )
    return _result(action, before, kept_by_id(dataset), [clip.duration for clip in decisions.kept_clips(dataset)], step)


def _result(
    action: str, before: dict[str, bool], now: dict[str, bool], kept_s: list[float], step: int | None
) -> CurationResult:
    other = {"included": False, "excluded": True}.get(action)  # the rest of a clip that was cut is not counted
    return CurationResult(
        action=action,
        changed=[clip for clip, is_kept in now.items() if is_kept not in (before.get(clip), other)],
        clips_kept=len(kept_s),
        seconds_kept=round(sum(kept_s), 2),
        step=step,
    )
