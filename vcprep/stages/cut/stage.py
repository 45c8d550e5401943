"""From a scanned recording to the spans that become its clips."""

from collections.abc import Iterable, Sequence

from vcprep.audio.levels import FULL, frame_samples
from vcprep.audio.reader import Scan, Steps
from vcprep.dataset.records import USUAL_SHORTEST_S, SliceSettings, Stretch, Turn
from vcprep.stages.cut.pins import with_joins, with_pins
from vcprep.stages.cut.planner import MIN_CLIP_FRAMES, Stop, plan_clips
from vcprep.stages.cut.spans import Span
from vcprep.stages.cut.turns import plan_turns
from vcprep.stages.cut.vad import Activity, level_vad

_SHORTEST_S = 2.0  # the planner avoids shorter clips where it can
_GRUNT_FRAMES, _AUDIBLE = 100, -6000  # the level is in hundredths of a decibel


def cut(
    scanned: Scan,
    settings: SliceSettings,
    turns: Sequence[Turn] | None,
    pins: Sequence[Stretch] = (),
    joins: Sequence[Stretch] = (),
) -> Steps:
    """Yield the tasks that find the pauses, and return the `Span` of each clip. None crosses a turn or a pin."""
    rate = scanned.mono.info.sample_rate
    hop, frames = frame_samples(rate), scanned.track.frames
    if _is_one_word(scanned, turns):
        is_kept = (
            scanned.frames >= min(settings.shortest_s, USUAL_SHORTEST_S) * rate
            and scanned.track.row(FULL).max(initial=_AUDIBLE) > _AUDIBLE
        )
        turn = None if turns is None else turns[0] if turns else Turn(0, 0)
        return [Span(scanned.first, scanned.first + scanned.frames, turn)] if is_kept else []
    activity: Activity = yield from level_vad(scanned)
    cap_samples, shortest = int(settings.max_seconds * rate), round(max(_SHORTEST_S, settings.shortest_s) * rate / hop)
    # The samples after the last whole frame must fit too, or the last clip would end short of the file.
    cap = cap_samples // hop if scanned.frames <= cap_samples else min(cap_samples // hop, frames - 1)

    def plan(cap: int, stops: Sequence[Stop] = ()) -> Iterable[tuple[int, int, Turn | None]]:
        if turns is None:
            return ((*each, None) for each in plan_clips(activity, frames, cap, shortest, stops=stops))
        return plan_turns(scanned, activity, [turn for turn in turns if turn.end], cap, shortest, stops)

    stops: list[Stop] = []
    if settings.sentences and frames > cap:
        from vcprep.stages.cut.sentences import PASSAGE_FRAMES, stop_steps

        passages = [(a, b) for a, b, turn in plan(PASSAGE_FRAMES) if turns is None or (turn and turn.is_wanted)]
        stops = yield from stop_steps(scanned, passages)
    spans = [Span(scanned.first + a * hop, scanned.first + b * hop, turn) for a, b, turn in plan(cap, stops)]
    last = scanned.first + scanned.frames
    if spans and spans[-1].end == scanned.first + frames * hop and last - spans[-1].start <= cap_samples:
        spans[-1] = spans[-1]._replace(end=last)
    return with_joins(with_pins(spans, pins, scanned, activity) if pins else spans, joins, scanned, activity)


def _is_one_word(scanned: Scan, turns: Sequence[Turn] | None) -> bool:
    """Whether a recording is too short to find pauses in, or is a known speaker's grunt that the models miss."""
    frames = scanned.track.frames
    return frames < MIN_CLIP_FRAMES or bool(
        frames < _GRUNT_FRAMES and turns and turns[0].is_wanted and not turns[0].end
    )
