"""Cuts that the user has fixed: of joined clips, and of corrected or edited ones in a recording that has changed."""

from collections.abc import Iterator, Sequence

from vcprep.audio.levels import frame_samples
from vcprep.audio.reader import Scan
from vcprep.dataset.decisions import TOUCHING_S, timelines
from vcprep.dataset.folder import Dataset
from vcprep.dataset.originals import whole_clips
from vcprep.dataset.records import USUAL_SHORTEST_S, Clip, SourceRecord, Stretch
from vcprep.stages.cut.planner import MIN_CLIP_FRAMES, ROOM
from vcprep.stages.cut.spans import Span
from vcprep.stages.cut.vad import Activity

_EXACT_S = 0.001
_SOUND_FRAMES = 15  # less beside a pinned clip is the edge of its own sound


def met(record: SourceRecord, pins: Sequence[Stretch]) -> list[Stretch]:
    """Return the pins that coincide with a clip of this record, or that wait under a join."""
    clips = whole_clips(record) if pins else []
    return [
        pin
        for pin in pins
        if is_under_a_join(record, pin) or any(abs(c.start - pin[0]) + abs(c.end - pin[1]) < _EXACT_S for c in clips)
    ]


def is_under_a_join(record: SourceRecord, stretch: Stretch) -> bool:
    return any(min(end, stretch[1]) - max(start, stretch[0]) > TOUCHING_S for start, end in record.joins or ())


def are_due(record: SourceRecord) -> bool:
    """Whether the recording has pins that it has not been cut at yet."""
    return bool(record.pins and met(record, record.pins) != record.pins)


def lies_in(stretch: Stretch, clips: Sequence[Clip]) -> bool:
    return any(clip.start - _EXACT_S < stretch[0] and stretch[1] < clip.end + _EXACT_S for clip in clips)


def wanted_joins(dataset: Dataset) -> dict[str, list[Stretch]]:
    """Return each record's joins. One that is longer than a clip may be has no effect for now."""
    longest_s = dataset.settings.max_seconds
    return {
        key: [(s.start, s.end) for s in timeline.joins if USUAL_SHORTEST_S <= s.end - s.start <= longest_s]
        for key, timeline in timelines(dataset).items()
    }


def with_joins_due(dataset: Dataset) -> list[SourceRecord]:
    """Return the records that must be sliced again, to make a join or to undo one."""
    wanted = wanted_joins(dataset)

    def is_due(record: SourceRecord) -> bool:
        own, made = set(wanted.get(record.key, ())), set(record.joins or ())
        return bool(made - own) or not all(lies_in(join, whole_clips(record)) for join in own - made)

    return [r for r in dataset.sources.values() if (r.joins or r.key in wanted) and r.clips and is_due(r)]


def with_joins(spans: Sequence[Span], joins: Sequence[Stretch], scanned: Scan, activity: Activity) -> Sequence[Span]:
    """Pin each join that no span holds yet."""
    rate = scanned.mono.info.sample_rate
    inner = [(round((start + _EXACT_S) * rate), round((end - _EXACT_S) * rate)) for start, end in joins]
    due = [j for j, (a, b) in zip(joins, inner, strict=True) if not any(s.start <= a and b <= s.end for s in spans)]
    return with_pins(spans, due, scanned, activity) if due else spans


def with_pins(spans: Sequence[Span], pins: Sequence[Stretch], scanned: Scan, activity: Activity) -> list[Span]:
    """Cut the spans again so that each pin is a clip, unless it holds no planned sound, or several speakers."""
    rate, fixed = scanned.mono.info.sample_rate, list[Span]()
    for start_s, end_s in pins:
        start = max(round(start_s * rate), fixed[-1].end if fixed else scanned.first)
        end = min(round(end_s * rate), scanned.first + scanned.frames)
        under = [span for span in spans if min(span.end, end) - max(span.start, start) > ROOM * frame_samples(rate)]
        if len({span.turn and (span.turn.heard_as, span.turn.is_wanted) for span in under}) == 1:
            fixed.append(Span(start, end, under[0].turn))
    rest = [part for span in spans for part in _outside(span, fixed, scanned, activity)]
    return sorted([*fixed, *rest], key=lambda span: span.start)


def _outside(span: Span, fixed: Sequence[Span], scanned: Scan, activity: Activity) -> Iterator[Span]:
    """Yield the parts of a span that lie outside the pins and still hold sound."""
    if not (over := [pin for pin in fixed if pin.start < span.end and span.start < pin.end]):
        yield span
        return
    hop = frame_samples(scanned.mono.info.sample_rate)
    for start, end in zip([span.start, *(p.end for p in over)], [*(p.start for p in over), span.end], strict=True):
        runs = (scanned.first + hop * activity.runs[:, :2]).clip(start, max(start, end)).astype(int)
        if len(runs := runs[runs[:, 1] - runs[:, 0] >= _SOUND_FRAMES * hop]):
            start, end = max(start, int(runs[0, 0]) - ROOM * hop), min(end, int(runs[-1, 1]) + ROOM * hop)
            if end - start >= MIN_CLIP_FRAMES * hop:
                yield Span(start, end, span.turn)
