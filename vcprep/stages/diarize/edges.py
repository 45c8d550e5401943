"""Where speakers meet: back-channels and the edges of turns, which count as overlap. Lengths are in 10 ms frames."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vcprep.stages.diarize.labels import OVERLAP, STRANGER

_EDGE_FRAMES = 20  # a change of speaker is placed no more exactly than this
_BACK_CHANNEL_FRAMES, _BACK_CHANNEL_REACH = 60, 100
_SHORTEST_FRAMES = 44  # a shorter span could not be a clip, and so could not be heard or taken back


class SpeakerTurn(NamedTuple):
    """Consecutive segments with one label: the number of a voice, STRANGER or OVERLAP."""

    start: int
    end: int
    label: int
    frames: int  # of voice
    fits_poorly: bool = False  # its voice; a STRANGER's is speech that is clearly none of the voices
    is_unusual: bool = False  # sung with no band, or whispered


def without_edges(turns: list[SpeakerTurn], family: np.ndarray, *, strict: bool) -> list[SpeakerTurn]:
    """Return the turns with OVERLAP for back-channels, and around each change of speaker that has no pause.

    A STRANGER may be a cough or a laugh, and counts as another speaker only when `strict`.
    """
    people = [family[turn.label] if turn.label >= 0 else turn.label for turn in turns]
    gaps = [after.start - before.end for before, after in pairwise(turns)]
    changes = [one != two and (strict or STRANGER not in (one, two)) for one, two in pairwise(people)]
    spans = []
    for index, turn in enumerate(turns):
        # The pauses that part it from someone else, before and after.
        beside = [gaps[at] for at in (index - 1, index) if 0 <= at < len(gaps) and changes[at]]
        is_brief = turn.end - turn.start < _BACK_CHANNEL_FRAMES
        if turn.label == OVERLAP or (
            is_brief and turn.label >= 0 and min(beside, default=np.inf) < _BACK_CHANNEL_REACH
        ):
            spans.append((turn.start, turn.end))
        elif index and changes[index - 1] and people[index - 1] != OVERLAP and gaps[index - 1] < _EDGE_FRAMES // 2:
            spans.append((turns[index - 1].end - _EDGE_FRAMES, turn.start + _EDGE_FRAMES))
    overlaps: list[list[int]] = []
    for start, end in spans:
        lacking = max(0, _SHORTEST_FRAMES - (end - start) + 1) // 2
        start, end = max(0, start - lacking), end + lacking
        if overlaps and start - overlaps[-1][1] < _SHORTEST_FRAMES:
            overlaps[-1] = [min(start, overlaps[-1][0]), max(end, overlaps[-1][1])]
        else:
            overlaps.append([start, end])
    found = [SpeakerTurn(start, end, OVERLAP, end - start) for start, end in overlaps]
    starts, ends = np.reshape(overlaps, (-1, 2)).T
    for turn in turns:
        start, end = turn.start, turn.end
        for at in range(np.searchsorted(ends, start, "right"), np.searchsorted(starts, end)):
            start, end = (overlaps[at][1], end) if starts[at] <= start else (start, min(end, overlaps[at][0]))
        if start < end:
            found.append(turn._replace(start=start, end=end, frames=min(turn.frames, end - start)))
    return sorted(found)
