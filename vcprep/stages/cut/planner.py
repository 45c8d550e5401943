"""Choose all of a recording's cuts together, by dynamic programming. Lengths are in 10 ms frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vcprep.stages.cut.vad import DIP_CELL_FRAMES, Activity

MIN_CLIP_FRAMES = 40  # loudness is undefined for less
_GAP = 30  # a shorter silence may be a consonant, and is judged as a dip
ROOM = 30  # kept before and after the sound
_MOST_ROOM = 48  # for a clip that would be short otherwise
_LONGEST_GAP_INSIDE = 220
_UNTRIMMED_EDGE = 150
_REAL_PAUSE_COST = 30  # a dip that costs more may be the silence within a word
_MID_SENTENCE_COST, _MID_CLAUSE_COST = 6, 30


class Stop(NamedTuple):
    """Somewhere from `first` to `last`, a sentence or a clause ends."""

    first: int
    last: int
    ends_sentence: bool


class _Boundary(NamedTuple):
    """A place to cut: the sound before it ends at `end`, and the sound after it begins at `start`."""

    end: int
    start: int
    cost: float


def plan_clips(
    activity: Activity, frames: int, cap: int, shortest: int = 200, *, is_file: bool = True, stops: Sequence[Stop] = ()
) -> list[tuple[int, int]]:
    """Return each clip as (first frame, frame after the last): in order, not overlapping, at most `cap` long."""
    runs = _speech_runs(activity.runs)
    if not runs or frames < MIN_CLIP_FRAMES:
        return []
    if frames <= cap and is_file:  # a phrase that the user has cut already
        start, end = runs[0][0], runs[-1][1]
        start = 0 if start <= _UNTRIMMED_EDGE else start - _MOST_ROOM
        return [(start, frames if frames - end <= _UNTRIMMED_EDGE else end + _MOST_ROOM)]
    boundaries = _boundaries(runs, activity.dips, frames, cap, 0 if stops else cap // 3)
    boundaries = _preferring(stops, boundaries) if stops else boundaries
    shortest = min(shortest, cap // 2)
    chosen = _cheapest_path(boundaries, cap, shortest)
    return [_with_room(boundaries, i, j, cap, shortest) for i, j in chosen]


def _speech_runs(runs: np.ndarray) -> list[tuple[int, int]]:
    """Join runs across short silences, then drop the breaths and rustles that stand far below their neighbours."""
    if not len(runs):
        return []
    firsts = np.flatnonzero(np.append(True, runs[1:, 0] - runs[:-1, 1] >= _GAP))
    starts, ends = runs[firsts, 0].astype(int), np.maximum.reduceat(runs[:, 1], firsts).astype(int)
    peaks = np.maximum.reduceat(runs[:, 2], firsts)
    beside = np.maximum(np.append(-np.inf, peaks[:-1]), np.append(peaks[1:], -np.inf))
    below_db = np.where(ends - starts < 25, 25, 33)
    keep = (ends - starts >= 70) | (peaks > beside - below_db)
    return list(zip(starts[keep].tolist(), ends[keep].tolist(), strict=True))


def _boundaries(runs: list[tuple[int, int]], dips: np.ndarray, frames: int, cap: int, unbroken: int) -> list[_Boundary]:
    """List the places to cut: every gap, and the dips of any run that is longer than `unbroken`."""
    places, costs = dips[:, 0].astype(int), dips[:, 1]
    # Local minima, and the best of every few cells, so that even a drone has a cut within reach.
    useful = (costs <= np.append(np.inf, costs[:-1])) & (costs < np.append(costs[1:], np.inf)) & (costs < 50)
    group = max(1, cap // (8 * DIP_CELL_FRAMES))
    grouped = np.pad(costs, (0, -len(costs) % group), constant_values=np.inf).reshape(-1, group)
    useful[grouped.argmin(1) + np.arange(len(grouped)) * group] = True
    places, costs = places[useful], costs[useful]

    found = [_Boundary(-runs[0][0], runs[0][0], 0)]  # mirrored, so that half the gap is all there is before it
    inner = np.searchsorted(places, np.array(runs) + np.array([5, -5])).tolist()
    for (start, end), (first, last), following in zip(runs, inner, [*runs[1:], None], strict=True):
        if end - start > unbroken:
            found += map(_Boundary, *[places[first:last].tolist()] * 2, costs[first:last].tolist())
        found.append(
            _Boundary(end, following[0], 45 / (following[0] - end))
            if following
            else _Boundary(end, 2 * frames - end, 0)
        )
    return found


def _preferring(stops: Sequence[Stop], boundaries: list[_Boundary]) -> list[_Boundary]:
    """Raise the cost of every boundary but the clearest pause at each stop. No new place to cut is made."""
    ends, starts, costs = np.array(boundaries).T
    extra = np.full(len(boundaries), float(_MID_CLAUSE_COST))
    for stop in stops:
        first, last = int(np.searchsorted(starts, stop.first)), int(np.searchsorted(ends, stop.last, side="right"))
        if first < last and costs[best := first + int(costs[first:last].argmin())] < _REAL_PAUSE_COST:
            extra[best] = min(extra[best], 0 if stop.ends_sentence else _MID_SENTENCE_COST)
    return [each._replace(cost=each.cost + more) for each, more in zip(boundaries, extra.tolist(), strict=True)]


def _cheapest_path(boundaries: list[_Boundary], cap: int, shortest: int) -> list[tuple[int, int]]:
    """Choose the boundaries round each clip, for the least cost of cuts, uneven lengths and dead air."""
    best, came_from = [0.0], [0]
    for j in range(1, len(boundaries)):
        end, following, cut_cost = boundaries[j]
        room_after = (following - end) // 2
        cheapest, origin, dead_air = float("inf"), j - 1, 0.0
        for i in range(j - 1, -1, -1):
            before, start, _ = boundaries[i]
            length, gap = end - start, start - before
            if length > cap:
                break
            cost = best[i] + dead_air + 4 * (length / cap - 0.7) ** 2
            if length > cap - 30:  # little room left at its ends
                cost += (length - cap + 30) / 10
            elif length < shortest:
                padded = length + min(gap // 2, _MOST_ROOM) + min(room_after, _MOST_ROOM)
                cost += 1000 if padded < MIN_CLIP_FRAMES else 20 - 8 * padded / shortest if padded < shortest else 0
            if cost < cheapest:
                cheapest, origin = cost, i
            if gap > _LONGEST_GAP_INSIDE:
                break
            if gap > 80:
                dead_air += (gap - 80) / 12
        best.append(cheapest + cut_cost)
        came_from.append(origin)
    path, j = [], len(boundaries) - 1
    while j:
        path.append((came_from[j], j))
        j = came_from[j]
    return path[::-1]


def _with_room(boundaries: list[_Boundary], i: int, j: int, cap: int, shortest: int) -> tuple[int, int]:
    start, end = boundaries[i].start, boundaries[j].end
    free_before, free_after = (start - boundaries[i].end) // 2, (boundaries[j].start - end) // 2
    for room in range(ROOM, _MOST_ROOM + 1):
        before, after = min(room, free_before), min(room, free_after)
        if end - start + before + after > shortest:
            break
    spare = cap - (end - start)
    before = min(before, max(spare // 2, spare - after))
    return start - before, end + min(after, spare - before)
