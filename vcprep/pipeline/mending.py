"""`mend`: trim a clip, cut a stretch out of it, split it, or join it with the next."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vcprep.dataset import decisions
from vcprep.dataset.decisions import BY_HAND, JOINED, SPLIT, SPLIT_S, UNDONE, DecidedSpan, Timeline
from vcprep.dataset.folder import Dataset
from vcprep.dataset.originals import whole_clips
from vcprep.dataset.records import USUAL_SHORTEST_S, Clip, SourceRecord
from vcprep.errors import UsageError, VcprepError
from vcprep.pipeline.curation import apply_decisions
from vcprep.pipeline.selection import select_clip
from vcprep.pipeline.session import begin, reviewing
from vcprep.runtime import StrPath, wording
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.stages.cut.pins import lies_in
from vcprep.stages.slicing.repair import readable_sources
from vcprep.stages.transcripts.records import texts_journal

Time = float | str


@dataclass(frozen=True)
class MendedClip:
    id: str
    start: float
    end: float
    kept: bool


@dataclass(frozen=True, kw_only=True)
class MendResult:
    clips: list[MendedClip]  # what the clip has become
    step: int  # for `undo`
    notes: list[str]

    def __str__(self) -> str:
        rows = [f"{c.id}  {c.start:.2f} to {c.end:.2f} s{'' if c.kept else ', excluded'}" for c in self.clips]
        return "\n".join([*rows, *self.notes, "`vcprep undo` undoes this."])


def mend(
    dataset: StrPath | None,
    clip: StrPath,
    *,
    start: Time | None = None,
    end: Time | None = None,
    cut: Sequence[Time] | None = None,
    split: Time | None = None,
    join: bool = False,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> MendResult:
    """Trim a clip to `start` and `end`, cut out the stretch (from, to), split it, or join it with the next.

    Times are seconds from the clip's beginning, as a player shows them.
    """
    context = begin(on_event, cancel)
    if join == any(each is not None for each in (start, end, cut, split)):
        raise UsageError("Give --start, --end, --cut or --split; or --join alone.")
    with reviewing(context, dataset, strict=False) as (opened, alone):
        record, own = select_clip(opened, clip)
        _check(opened, own, must_be_kept=join or any(each is not None for each in (start, end, cut)))
        spans = list(_joining(context, opened, record, own) if join else _cutting(record, own, start, end, cut, split))
        step, last_s = decisions.next_step(opened), spans[-1].end if join else own.end
        had_text = own.id in {each.id for each in texts_journal(opened).read() if each.text}
        decisions.decide_spans(opened, [(record, span._replace(step=step)) for span in spans], by_row=True)
        apply_decisions(context, opened, alone=alone)
        clips = [c for c in opened.sources[record.key].clips if own.start < (c.start + c.end) / 2 < last_s]
        if alone and join and not lies_in((own.start, last_s), clips):
            decisions.undo(opened, step=step)
            apply_decisions(context, opened, alone=alone)
            raise VcprepError("Slicing does not take these two clips for one person's, so they were not joined.")
        out, texts = decisions.exclusions(opened), {each.id for each in texts_journal(opened).read() if each.text}
        notes = {
            "The clips are in use, so this takes effect at the next command after that.": not alone,
            "Its text follows at the next transcribing or export.": had_text
            and any(c.id not in texts and c.id not in out for c in clips),
        }
        rows = [MendedClip(c.id, c.start, c.end, c.id not in out) for c in clips]
        return MendResult(clips=rows, step=step, notes=[note for note, holds in notes.items() if holds])


def _check(dataset: Dataset, clip: Clip, *, must_be_kept: bool) -> None:
    if clip.edited_from:
        raise VcprepError(f"You edited {clip.id} elsewhere, so its times are not known. Mend it in that editor too.")
    if not dataset.clip_file(clip).exists():
        raise VcprepError(f"The file of {clip.id} is gone. Slice with --rebuild-missing first.")
    if must_be_kept and clip.id in decisions.exclusions(dataset):
        raise VcprepError(f"{clip.id} is left out. Take it back first.")


def _cutting(
    record: SourceRecord,
    clip: Clip,
    start: Time | None,
    end: Time | None,
    cut: Sequence[Time] | None,
    split: Time | None,
) -> Iterator[DecidedSpan]:
    before_s, after_s = decisions.span_with_pauses(record, record.clips.index(clip))
    first = clip.start if start is None else _in_recording(clip, start)
    last = clip.end if end is None else _in_recording(clip, end)
    spans = [(before_s, first)] * (first > clip.start) + [(last, after_s)] * (last < clip.end)
    left_s = last - first
    if cut is not None:
        times = [_in_recording(clip, each) for each in cut]
        if len(times) != 2 or times[1] - times[0] < SPLIT_S:
            raise UsageError("--cut takes two times, the second after the first.")
        spans.append((times[0], times[1]))
        left_s = max(min(times[0], last) - first, last - max(times[1], first))
    if spans and left_s < USUAL_SHORTEST_S:
        raise UsageError(f"That would leave under {USUAL_SHORTEST_S} s, too little for a clip. Exclude it instead.")
    if not spans and split is None:
        raise UsageError("The clip begins and ends there already. Give a time within it.")
    yield from (DecidedSpan(*span, False, BY_HAND) for span in spans)
    if split is not None:
        if not first + USUAL_SHORTEST_S <= (at_s := _in_recording(clip, split)) <= last - USUAL_SHORTEST_S:
            raise UsageError(f"A split must leave {USUAL_SHORTEST_S} s on each side. To lose less, trim the clip.")
        yield DecidedSpan(at_s, at_s + SPLIT_S, True, SPLIT)


def _in_recording(clip: Clip, time: Time) -> float:
    try:
        seconds = wording.parse_time(str(time).strip())
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    if seconds is None or seconds > clip.duration + SPLIT_S:
        raise UsageError(f"Times count from the clip's own beginning, and it lasts {clip.duration:.2f} s, not {time}.")
    return min(round(clip.start + seconds, 6), clip.end)


def _joining(context: Context, dataset: Dataset, record: SourceRecord, clip: Clip) -> Iterator[DecidedSpan]:
    """Yield the decisions that join a clip with the next, the join itself last."""
    if not (later := record.clips[record.clips.index(clip) + 1 :]):
        raise VcprepError(f"{clip.id} is the last clip of {record.source}, so there is none to join it with.")
    if (other := later[0]).id in decisions.exclusions(dataset):
        raise VcprepError(
            f"A clip is one unbroken stretch of its recording, and the next one, {other.id}, is left out. "
            "Take it back first."
        )
    _check(dataset, other, must_be_kept=False)
    if (other.speaker, other.heard_as) != (clip.speaker, clip.heard_as):
        raise VcprepError("The next clip is another person's, so the two cannot be joined.")
    if (seconds := other.end - clip.start) > (longest_s := dataset.settings.max_seconds):
        raise VcprepError(
            f"With the pause between them, the two would last {seconds:.2f} s, and a clip may have "
            f"{longest_s:g} (--max-seconds). "
            "Trim or split one of them first."
        )
    if not (lies_in((clip.start, other.end), whole_clips(record)) or readable_sources(context, dataset, [record])):
        raise VcprepError(
            f"The sound between the two clips is only in {record.source}, which is gone or has changed. "
            "Put it back, slice again, and then join them."
        )
    for span in decisions.timelines(dataset).get(record.key, Timeline()).spans:
        if not span.kept and (first := max(span.start, clip.start)) < (last := min(span.end, other.end)):
            yield DecidedSpan(first, last, True, UNDONE)  # what was trimmed off between them
    yield DecidedSpan(clip.start, other.end, True, JOINED)
