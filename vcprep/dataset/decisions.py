"""What the user excluded, included, split or joined.

A decision is about a span of a recording, which is known by its content. So it outlives new cuts, and the renaming or
moving of the recording.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Protocol

from vcprep.dataset.editable_lines import EditableLines
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip, SourceRecord

DELETED, BY_HAND, REBUILT = "deleted by hand", "by hand", "rebuilt"
UNDONE = "exclusion undone"  # which does not take back what --voice or --clean leaves out
SPLIT, JOINED = "split", "joined"  # these move cuts, and neither exclude nor include anything
SPLIT_S = 0.01  # a split is at the start of a span this long
TOUCHING_S = 0.002  # an overlap up to this is the rounding of times


@dataclass(frozen=True, kw_only=True)
class Decision:
    """A line of decisions.jsonl."""

    source: str | None = None  # what the recording was called then
    start: float | None = None  # None is the recording's own
    end: float | None = None
    kept: bool
    why: str = ""
    id: str | None = None  # of the clip, if it was about one
    content: str | None = None  # as in `SourceRecord`. Without it, the name alone counts.
    sound: str | None = None
    stretch: str | None = None  # the table row that it was about, where rows of one recording may overlap
    twins: list[str] | None = None  # identical copies that it was not about
    step: int | None = None  # counts the user's commands, so that one can be undone

    def __post_init__(self) -> None:
        if not (self.source or self.id):
            raise ValueError("it names no recording")
        if not 0 <= (self.start or 0) < (math.inf if self.end is None else self.end):
            raise ValueError("its end is not after its start")

    def overlaps(self, clip: Clip) -> bool:
        return min(self.end or math.inf, clip.end) - max(self.start or 0, clip.start) > TOUCHING_S


class DecidedSpan(NamedTuple):
    start: float
    end: float
    kept: bool
    why: str
    is_of_all: bool = False  # it is about the whole recording, and names no times or clip
    step: int | None = None

    @property
    def takes_back(self) -> bool:
        return self.kept and self.why not in (UNDONE, REBUILT)


class Timeline:
    """One recording's decided spans, in order and not overlapping. A later decision overrides an earlier one."""

    def __init__(self) -> None:
        self.spans: list[DecidedSpan] = []
        self.splits: list[DecidedSpan] = []
        self.joins: list[DecidedSpan] = []  # each is to lie within one clip
        self.history: list[DecidedSpan] = []  # as they were made, the overridden ones too

    def paint(self, new: DecidedSpan) -> None:
        self.history.append(new)
        if new.why == SPLIT:
            self.splits.append(new)
        elif new.why == JOINED:
            self.splits = [
                each for each in self.splits if not new.start + TOUCHING_S < each.start < new.end - TOUCHING_S
            ]
            if not any(each.start <= new.start and new.end <= each.end for each in self.joins):
                _paint(self.joins, new)
        else:
            _paint(self.spans, new)

    def within(self, clip: Clip) -> list[DecidedSpan]:
        return self.spans[slice(*_touching(self.spans, clip.start + TOUCHING_S, clip.end - TOUCHING_S))]

    def verdict(self, clip: Clip) -> DecidedSpan | None:
        """Return the decision that holds for a clip. Any excluded moment excludes it; to be included, most must be."""

        def shared_s(span: DecidedSpan) -> float:
            return min(span.end, clip.end) - max(span.start, clip.start)

        spans = self.within(clip)
        if excluded := [span for span in spans if not span.kept]:
            return max(excluded, key=shared_s)
        return max(spans, key=shared_s) if 2 * sum(map(shared_s, spans)) > clip.end - clip.start else None


def _paint(spans: list[DecidedSpan], new: DecidedSpan) -> None:
    first, stop = _touching(spans, new.start, new.end)
    under = spans[first:stop]
    before = [under[0]._replace(end=new.start)] if under and under[0].start < new.start else []
    after = [under[-1]._replace(start=new.end)] if under and under[-1].end > new.end else []
    spans[first:stop] = [*before, new, *after]


def _touching(spans: list[DecidedSpan], start: float, end: float) -> tuple[int, int]:
    return bisect_right(spans, start, key=lambda s: s.end), bisect_left(spans, end, key=lambda s: s.start)


def decision_lines(dataset: Dataset) -> EditableLines[Decision]:
    return EditableLines(dataset.decisions_file, Decision, "decision")


def _add(dataset: Dataset, new: Iterable[Decision]) -> None:
    decision_lines(dataset).add(new)
    dataset.changed = True


class _Line(Protocol):
    @property
    def source(self) -> str | None: ...

    @property
    def content(self) -> str | None: ...

    @property
    def sound(self) -> str | None: ...


def names_nothing(dataset: Dataset) -> Callable[[_Line], bool]:
    """Return a test for typed lines that name no clip or recording. Lines that vcprep wrote never fail it."""

    @cache
    def names() -> set[str | None]:
        return {name for record in dataset.sources.values() for name in (record.source, *(c.id for c in record.clips))}

    return lambda line: not line.content and (line.source or getattr(line, "id", None)) not in names()


class Recordings:
    """Finds the records that a decision is about."""

    def __init__(self, dataset: Dataset, lines: Iterable[_Line] | None = None) -> None:
        """With `lines`, it knows only the records that those can be about, which is quicker."""
        self._by: dict[tuple[str, str | None], list[SourceRecord]] = defaultdict(list)
        records = dataset.sorted_sources()
        if lines is not None:
            marks = {mark for line in lines for mark in (line.source, line.content, line.sound) if mark}
            records = [r for r in records if r.source in marks or r.content in marks or r.sound in marks]
        for record in records:
            for kind in ("source", "content", "sound"):
                if mark := getattr(record, kind):
                    self._by[kind, mark].append(record)

    def named(self, source: str | None) -> list[SourceRecord]:
        return self._by["source", source]

    def alike(self, content: str | None, sound: str | None) -> list[SourceRecord]:
        found = {record.key: record for record in (*self._by["content", content], *self._by["sound", sound])}
        return [found[key] for key in sorted(found)]

    def about(self, decision: Decision) -> list[SourceRecord]:
        records = self.alike(decision.content, decision.sound) if decision.content else self.named(decision.source)
        if decision.twins:
            records = _own_copy(decision, decision.twins, records)
        return [record for record in records if record.stretch == decision.stretch] or records

    def decision(self, record: SourceRecord, span: DecidedSpan, clip: Clip | None = None) -> Decision:
        twins = sorted({each.source for each in self.alike(record.content, record.sound)} - {record.source})
        return Decision(
            source=record.source,
            start=round(span.start, 6) or None,
            end=None if span.end == math.inf else round(span.end, 6),
            kept=span.kept,
            why=span.why,
            id=clip.id if clip else None,
            content=record.content,
            sound=record.sound,
            stretch=record.stretch if clip else None,
            twins=twins or None,
            step=span.step,
        )


def _own_copy(decision: Decision, twins: list[str], records: list[SourceRecord]) -> list[SourceRecord]:
    """Pick, from identical recordings, the one that a decision was about, whatever they are called by now."""
    names = sorted({record.source for record in records})
    if decision.source in names:
        names = [str(decision.source)]
    elif len(names) == len(twins) + 1 and not set(names) & set(twins):  # all were moved together, and keep their order
        names = [names[bisect_left(twins, str(decision.source))]]
    return [record for record in records if record.source in names and record.source not in twins]


def timelines(dataset: Dataset) -> dict[str, Timeline]:
    """Return the timeline of each record that has decisions, by its key."""
    found: dict[str, Timeline] = defaultdict(Timeline)
    if made := list(_with_times(dataset, decision_lines(dataset).read())):
        recordings = Recordings(dataset, made)
        for each in made:
            for record in recordings.about(each):
                is_of_all = not (each.id or each.start or each.end)
                found[record.key].paint(
                    DecidedSpan(each.start or 0, each.end or math.inf, each.kept, each.why, is_of_all, each.step)
                )
    return dict(found)


def _with_times(dataset: Dataset, made: Sequence[Decision]) -> Iterator[Decision]:
    """Fill in the recording and times of typed decisions that name only a clip."""
    clips = {clip.id: clip for clip in dataset.clips()} if any(each.source is None for each in made) else {}
    for each in made:
        if each.source:
            yield each
        elif clip := clips.get(each.id or ""):
            yield replace(each, source=clip.source, start=clip.start, end=clip.end)


def verdicts(dataset: Dataset) -> dict[str, DecidedSpan]:
    """Return the decision that holds for each clip that has one, by clip id."""
    return {
        clip.id: verdict
        for key, timeline in timelines(dataset).items()
        for clip in dataset.sources[key].clips
        if (verdict := timeline.verdict(clip))
    }


def exclusions(dataset: Dataset, ignoring: Collection[str] = ()) -> dict[str, str]:
    """Return why each excluded clip is excluded, by clip id. vcprep's own reasons in `ignoring` do not count."""
    decided, reasons = verdicts(dataset), {}
    for clip in dataset.clips():
        if (verdict := decided.get(clip.id)) and not verdict.kept:
            reasons[clip.id] = verdict.why
        elif clip.left_out_as and clip.left_out_as not in ignoring and not (verdict and verdict.takes_back):
            reasons[clip.id] = clip.left_out_as
    return reasons


def kept_clips(dataset: Dataset) -> list[Clip]:
    out = exclusions(dataset)
    return [clip for clip in dataset.clips() if clip.id not in out]


def decide_spans(dataset: Dataset, spans: Sequence[tuple[SourceRecord, DecidedSpan]], *, by_row: bool = False) -> None:
    """Store decisions about spans. `by_row` limits each to its record, for tables with several rows of a recording."""
    if spans:
        recordings = Recordings(dataset)
        made = (replace(recordings.decision(own, span), stretch=own.stretch if by_row else None) for own, span in spans)
        last_first = {repr(each): each for each in reversed(list(made))}  # a table's rows agree
        _add(dataset, reversed(last_first.values()))


def decide(dataset: Dataset, clips: Iterable[Clip], *, kept: bool, why: str, step: int | None = None) -> None:
    if wanted := {clip.id for clip in clips}:
        recordings = Recordings(dataset)
        new = [
            recordings.decision(record, DecidedSpan(*span_with_pauses(record, index), kept, why, step=step), clip)
            for record in dataset.sorted_sources()
            for index, clip in enumerate(record.clips)
            if clip.id in wanted
        ]
        _add(dataset, new)


def next_step(dataset: Dataset) -> int:
    return 1 + max((each.step or 0 for each in decision_lines(dataset).read()), default=0)


def undo(dataset: Dataset, clips: Sequence[Clip] = (), step: int | None = None) -> bool:
    """Remove each clip's latest decision, or else all those of a step, by default the latest. Say if there were any."""
    lines, recordings = decision_lines(dataset).lines(), Recordings(dataset)
    steps = {number: each for number, (_, each) in enumerate(lines) if isinstance(each, Decision) and each.step}
    by_key: dict[str, dict[int, Decision]] = defaultdict(dict)
    for number, each in steps.items():
        for record in recordings.about(each):
            by_key[record.key][number] = each
    wanted, undone = {clip.id for clip in clips}, set[int]()
    for key, own in by_key.items():
        for clip in (clip for clip in dataset.sources[key].clips if clip.id in wanted):
            over = [number for number, each in own.items() if each.overlaps(clip)]
            undone |= {number for number in over if own[number].step == own[over[-1]].step}
    if not clips:
        step = step or max((each.step or 0 for own in by_key.values() for each in own.values()), default=None)
        undone = {number for number, each in steps.items() if each.step == step}
    if undone:
        decision_lines(dataset).rewrite(line for number, (line, _) in enumerate(lines) if number not in undone)
        dataset.changed = True
    return bool(undone)


def span_with_pauses(record: SourceRecord, index: int) -> tuple[float, float]:
    """Return a clip's span with half of the pause on each side, so that new cuts find no gap between exclusions."""
    clips, clip = record.clips, record.clips[index]
    first, last = (clip.start, clip.end) if record.stretch else (0, math.inf)
    start = (clips[index - 1].end + clip.start) / 2 if index else first
    return start, (clip.end + clips[index + 1].start) / 2 if index + 1 < len(clips) else last
