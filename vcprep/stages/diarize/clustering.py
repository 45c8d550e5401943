"""Sort segments into voices. Only bounded samples are compared in pairs, however much audio there is.

Likeness here is the cosine that two groups' centres would have if each were known exactly. One person has about 1 and
two people about 0, whatever the noise and however few the segments, which the plain cosine would confound with it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vcprep.stages.diarize.segmentation import NO_SEGMENTS, lengths

_SAMPLE = 1000
_MOST_ROUNDS = 12
_TELLING_FRAMES = 70  # a shorter segment says too little to found a voice
_FEWEST = 3
# Between these, the widest gap in the recordings' own likenesses divides one person from two.
_NEVER_ONE, _ALWAYS_ONE = 0.45, 0.85
_PRIOR_PAIRS = 3
_ECHO = 0.6


@dataclass(frozen=True)
class Voice:
    mean: np.ndarray  # (192,), of its embeddings
    agreement: float  # the mean cosine between two of its segments
    singing: float  # the medians of its segments
    music: float
    periodic: float
    level_db: float
    rise_db: float

    @staticmethod
    def of(segments: np.ndarray, usual_agreement: float = 0.5) -> "Voice":
        total = segments["voice"].astype(np.float64).sum(0)
        medians = (float(np.median(segments[name])) for name in ("singing", "music", "periodic", "level_db", "rise_db"))
        return Voice(total / len(segments), float(_agreement(total, len(segments), usual_agreement)), *medians)

    @property
    def centre(self) -> np.ndarray:
        """The product of two is their likeness."""
        return self.mean / self.agreement**0.5

    @property
    def is_sung(self) -> bool:
        return self.singing > 0.5

    @property
    def is_whispered(self) -> bool:
        return self.periodic < 0.105 and not self.is_babble

    @property
    def is_babble(self) -> bool:
        """The chatter of a crowd, or instruments that pass for singing: no one voice, and no rise out of the rest."""
        return self.agreement < 0.35 and self.rise_db < 10


def fit(segments: np.ndarray, voices: list[Voice]) -> np.ndarray:
    """(segments, voices): about 1 for a long segment of that voice, and about 0 for anyone else's."""
    directions = np.array([voice.mean / voice.agreement for voice in voices], np.float32)
    return segments["voice"].astype(np.float32) @ directions.reshape(-1, segments["voice"].shape[1]).T


def telling(segments: np.ndarray) -> np.ndarray:
    return segments[lengths(segments) >= _TELLING_FRAMES]


def find_voices(recordings: Callable[[], Iterable[np.ndarray]]) -> list[Voice]:
    """`recordings` gives each one's segments afresh. Those whom one sample misses are sought among the rest."""
    voices: list[Voice] = []
    for _ in range(_MOST_ROUNDS):
        sample, is_all = _sample(each[fit(each, voices).max(1, initial=0) < 0.5] for each in map(telling, recordings()))
        new = [v for v in _cluster(sample) if all(v.centre @ known.centre < _NEVER_ONE + 0.1 for known in voices)]
        voices += new
        if is_all or not new:
            break
    if not voices and len(few := _sample(recordings())[0]):  # too little speech to tell people apart
        return [Voice.of(few)]
    return voices


def _sample(recordings: Iterable[np.ndarray]) -> tuple[np.ndarray, bool]:
    """Every nth segment, with n doubling as they grow many; and whether that is all of them."""
    kept, step, seen = NO_SEGMENTS, 1, 0
    for segments in recordings:
        kept, seen = np.concatenate([kept, segments[-seen % step :: step]]), seen + len(segments)
        while len(kept) > _SAMPLE:
            kept, step = kept[::2], 2 * step
    return kept, step == 1


def _agreement(total: np.ndarray, count: np.ndarray | int, usual: float) -> np.ndarray:
    """From the sum of `count` unit vectors, drawn towards the usual value while they are few."""
    pairs = ((total**2).sum(-1) - count) / 2
    return np.maximum((pairs + _PRIOR_PAIRS * usual) / (count * (count - 1) / 2 + _PRIOR_PAIRS), 0.1)


class _Merge(NamedTuple):
    into: int
    other: int
    likeness: float
    smaller: int  # segments


def _cluster(sample: np.ndarray) -> list[Voice]:
    if len(sample) < _FEWEST:
        return []
    points = sample["voice"].astype(np.float64)
    # A segment's second nearest is nearly always the same person's, and a little nearer than most of theirs.
    usual = float(np.clip(np.median(np.sort(points @ points.T)[:, -3]) - 0.1, 0.3, 0.8))
    merges = list(_merges(points, usual))
    heights = [
        _NEVER_ONE,
        *sorted(m.likeness for m in merges if m.smaller > 2 * _FEWEST and _NEVER_ONE < m.likeness < _ALWAYS_ONE),
        _ALWAYS_ONE,
    ]
    widest = int(np.diff(heights).argmax())
    threshold = (heights[widest] + heights[widest + 1]) / 2
    group = np.arange(len(points))
    for merge in merges:
        # A few odd segments must lie further off than many, to count as someone else.
        if merge.likeness > threshold - 0.55 * (1 - usual) / merge.smaller:
            group[group == group[merge.other]] = group[merge.into]
    numbers, counts = np.unique(group, return_counts=True)
    voices: list[Voice] = []
    for number, count in sorted(zip(numbers, counts, strict=True), key=lambda pair: -pair[1]):
        voice = Voice.of(own := sample[group == number], usual)
        # Copies of one phrase agree as no person's phrases do, and so seem unlike the very person who said it.
        is_echo = count <= 4 * _FEWEST and min(voice.agreement, fit(own, voices).mean(0).max(initial=0)) > _ECHO
        if count >= _FEWEST and not is_echo:
            voices.append(voice)
    return voices


def _merges(points: np.ndarray, usual: float) -> Iterator[_Merge]:
    """Join the two likest groups, again and again."""
    totals, counts, centres = points.copy(), np.ones(len(points), int), points / usual**0.5
    likeness = centres @ centres.T
    np.fill_diagonal(likeness, -np.inf)
    nearest, rows = likeness.argmax(1), np.arange(len(points))
    while (best := likeness[rows, nearest]).max() > _NEVER_ONE - 0.1:
        into = int(best.argmax())
        other = int(nearest[into])
        if counts[other] > counts[into]:
            into, other = other, into
        yield _Merge(into, other, float(best.max()), int(counts[other]))
        totals[into] += totals[other]
        counts[into], counts[other] = counts[into] + counts[other], 0
        centres[into] = totals[into] / counts[into] / _agreement(totals[into], counts[into], usual) ** 0.5
        likeness[into] = likeness[:, into] = np.where(counts > 0, centres @ centres[into], -np.inf)
        likeness[other] = likeness[:, other] = likeness[into, into] = -np.inf
        outdated = (counts > 0) & ((nearest == into) | (nearest == other) | (likeness[into] > best) | (rows == into))
        nearest[outdated] = likeness[outdated].argmax(1)
