"""From a scanned recording to the spans that become its clips."""

from collections.abc import Iterable, Sequence

from vcprep.audio.levels import frame_samples
from vcprep.audio.reader import Scan, Steps
from vcprep.dataset.records import SliceSettings, Stretch, Turn
from vcprep.stages.cut.pins import with_pins
from vcprep.stages.cut.planner import Stop, plan_clips
from vcprep.stages.cut.spans import Span
from vcprep.stages.cut.turns import plan_turns
from vcprep.stages.cut.vad import Activity, level_vad

_SHORTEST_S = 2.0  # the planner avoids shorter clips where it can


def cut(scanned: Scan, settings: SliceSettings, turns: Sequence[Turn] | None, pins: Sequence[Stretch] = ()) -> Steps:
    """Yield the tasks that find the pauses, and return the `Span` of each clip. None crosses a turn or a pin."""
    rate = scanned.mono.info.sample_rate
    hop, frames = frame_samples(rate), scanned.track.shape[1]
    activity: Activity = yield from level_vad(scanned)
    cap_samples, shortest = int(settings.max_seconds * rate), round(_SHORTEST_S * rate / hop)
    # The samples after the last whole frame must fit too, or the last clip would end short of the file.
    cap = cap_samples // hop if scanned.frames <= cap_samples else min(cap_samples // hop, frames - 1)

    def plan(cap: int, stops: Sequence[Stop] = ()) -> Iterable[tuple[int, int, Turn | None]]:
        if turns is None:
            return ((*each, None) for each in plan_clips(activity, frames, cap, shortest, stops=stops))
        return plan_turns(scanned, activity, turns, cap, shortest, stops)

    stops: list[Stop] = []
    if settings.sentences and frames > cap:
        from vcprep.stages.cut.sentences import PASSAGE_FRAMES, stop_steps

        passages = [(a, b) for a, b, turn in plan(PASSAGE_FRAMES) if turns is None or (turn and turn.is_wanted)]
        stops = yield from stop_steps(scanned, passages)
    spans = [Span(scanned.first + a * hop, scanned.first + b * hop, turn) for a, b, turn in plan(cap, stops)]
    last = scanned.first + scanned.frames
    if spans and spans[-1].end == scanned.first + frames * hop and last - spans[-1].start <= cap_samples:
        spans[-1] = spans[-1]._replace(end=last)
    return with_pins(spans, pins, scanned, activity) if pins else spans
