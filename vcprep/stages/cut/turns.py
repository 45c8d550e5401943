"""Plan a recording's clips turn by turn, so that none holds two people. Lengths are in 10 ms frames."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vcprep.audio.levels import FULL, frame_samples
from vcprep.audio.reader import Scan
from vcprep.audio.windows import sliding_mean
from vcprep.dataset.records import Turn
from vcprep.stages.cut.planner import MIN_CLIP_FRAMES, Stop, plan_clips
from vcprep.stages.cut.vad import Activity

_MARGIN = 35  # beside a turn, for the soft ends of words
_BREATH_FRAMES, _BREATH_DB = 300, 12  # a sound no longer than this, and this far under the voice, belongs to it


class _Region(NamedTuple):
    start: int
    end: int
    turn: Turn | None  # None where there is no voice

    @property
    def is_wanted(self) -> bool:
        return bool(self.turn and self.turn.is_wanted)


def plan_turns(
    scanned: Scan, activity: Activity, turns: Sequence[Turn], cap: int, shortest: int, stops: Sequence[Stop] = ()
) -> Iterator[_Region]:
    """Yield each clip with its turn. A recording that is all one turn is cut as plain slicing cuts it."""
    rate, frames = scanned.mono.info.sample_rate, scanned.track.frames

    def frame_at(seconds: float) -> int:
        return min(frames, max(0, round((seconds * rate - scanned.first) / frame_samples(rate))))

    spoken = [_Region(frame_at(turn.start), frame_at(turn.end), turn) for turn in turns]
    regions = _divide(spoken, activity, scanned.track.row(FULL))
    for first, stop, turn in regions:
        own = _within(activity, first, stop)
        if stop - first >= MIN_CLIP_FRAMES and len(own.dips):
            near = [
                Stop(s.first - first, s.last - first, s.ends_sentence)
                for s in stops
                if first < s.last and s.first < stop
            ]
            for start, end in plan_clips(own, stop - first, cap, shortest, is_file=len(regions) == 1, stops=near):
                if end - start >= MIN_CLIP_FRAMES:
                    yield _Region(first + start, first + end, turn)


def _within(activity: Activity, first: int, stop: int) -> Activity:
    """Return the activity between two frames, counted from `first`."""
    runs, dips = activity
    runs = runs[bisect_right(runs[:, 1], first) : bisect_left(runs[:, 0], stop)].copy()
    runs[:, :2] = runs[:, :2].clip(first, stop) - first
    return Activity(runs, dips[bisect_left(dips[:, 0], first) : bisect_left(dips[:, 0], stop)] - [first, 0])


def _divide(spoken: list[_Region], activity: Activity, levels: np.ndarray) -> list[_Region]:
    """Divide the recording into regions: each turn with the quiet around it, and the other sound between."""
    if not spoken:
        return [_Region(0, len(levels), None)]
    regions, start = [], 0
    for before, after in pairwise([None, *spoken, None]):
        low, high = before.end if before else 0, after.start if after else len(levels)
        if _holds_sound(activity, levels, low + _MARGIN * bool(before), high - _MARGIN * bool(after), (before, after)):
            leaves = _quietest(levels, low + 3, low + _MARGIN, low + _MARGIN) if before else 0
            enters = _quietest(levels, high - _MARGIN, high - 3, high - _MARGIN) if after else high
        elif not (before and after):
            leaves = enters = high if before else 0
        elif _are_alike(before.turn, after.turn):
            continue
        else:
            # What lies between could be either's breath, so it goes with the one who is left out.
            lean = before.is_wanted - after.is_wanted
            middle = (low + high) // 2 - lean * max(0, (high - low) // 2 - _MARGIN)
            leaves = enters = _quietest(levels, max(low, middle - _MARGIN), min(high, middle + _MARGIN), middle)
        regions += [_Region(start, leaves, before.turn if before else None), _Region(leaves, enters, None)]
        start = enters
    return [region for region in regions if region.end > region.start]


def _holds_sound(
    activity: Activity, levels: np.ndarray, first: int, stop: int, beside: Iterable[_Region | None]
) -> bool:
    """Whether these frames hold more than the breaths and rustles that are part of speaking."""
    if stop - first < 10 or not len(_within(activity, first, stop).runs):
        return False
    voice = np.concatenate(
        [levels[max(each.start, first - 400) : min(each.end, stop + 400)] for each in beside if each]
    )
    if stop - first > _BREATH_FRAMES or not len(voice):
        return True
    return bool(np.percentile(levels[first:stop], 80) > np.percentile(voice, 80) - 100 * _BREATH_DB)


def _are_alike(one: Turn | None, other: Turn | None) -> bool:
    return bool(one and other and replace(one, start=other.start, end=other.end) == other)


def _quietest(levels: np.ndarray, low: int, high: int, wanted: int) -> int:
    """Return the frame nearest to `wanted` that is about as quiet as any from `low` to `high`."""
    if high <= low:
        return wanted
    level = sliding_mean(levels[low:high].astype(np.float32), 5)
    quiet = low + np.flatnonzero(level < level.min() + 400)  # hundredths of a decibel
    return int(quiet[np.abs(quiet - wanted).argmin()])
