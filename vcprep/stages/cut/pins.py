"""Keep the cuts of clips that the user corrected or edited, where a change to the recording would move them."""

from collections.abc import Iterator, Sequence

from vcprep.audio.levels import frame_samples
from vcprep.audio.reader import Scan
from vcprep.dataset.originals import whole_clips
from vcprep.dataset.records import SourceRecord, Stretch
from vcprep.stages.cut.planner import MIN_CLIP_FRAMES, ROOM
from vcprep.stages.cut.spans import Span
from vcprep.stages.cut.vad import Activity

_EXACT_S = 0.001
_SOUND_FRAMES = 15  # less beside a pinned clip is the edge of its own sound


def met(record: SourceRecord, pins: Sequence[Stretch]) -> list[Stretch]:
    """Return the pins that coincide with a clip of this record."""
    clips = whole_clips(record) if pins else []
    return [pin for pin in pins if any(abs(c.start - pin[0]) + abs(c.end - pin[1]) < _EXACT_S for c in clips)]


def are_due(record: SourceRecord) -> bool:
    """Whether the recording has pins that it has not been cut at yet."""
    return bool(record.pins and met(record, record.pins) != record.pins)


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
