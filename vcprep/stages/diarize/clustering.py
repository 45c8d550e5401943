"""Cluster segments into voices: agglomerative, batch by batch, and constrained by the segmentation model.

Similarity here is the cosine that two clusters' centres would have if each were known exactly. One person has about 1
and two people about 0, whatever the noise and however few the segments, which the plain cosine would confound with it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from vcprep.models.speaker import DIMENSIONS
from vcprep.stages.diarize.segmentation import lengths, speaker_changes

_BATCH, _MOST_CLUSTERS = 400, 600  # only so many are compared in pairs, however much audio there is
_SHORTEST_FRAMES = 50  # a shorter segment says too little to found a voice
_LEAST_WEIGHT = 1.5  # of a voice: more than any one segment has
_SAME_VOICE = 0.65
_NOISE = 0.4
# The log odds of two speakers when the segmentation model marks a change, and when it marks none: it misses many.
_CHANGE_ODDS, _NO_CHANGE_ODDS = 2.5, -0.3
_PENALTY_PER_ODDS, _MOST_PENALTY = 0.04, 0.08  # in similarity: small, as two takes of one person are marked too
_PRIOR_PAIRS = 3
_ECHO = 0.6
_TRAITS = ("singing", "music", "periodic", "level_db", "rise_db", "treble_db")
# A cluster is a row of sums over its segments, so that merging two is adding them.
_EMBEDDING, _TRAIT_SUMS = slice(DIMENSIONS), slice(DIMENSIONS + 3, None)
_WEIGHT, _SQUARED_WEIGHT, _USUAL = range(DIMENSIONS, DIMENSIONS + 3)


@dataclass(frozen=True)
class Voice:
    mean: np.ndarray  # (192,): the embedding to expect of a segment of 1.5 s
    agreement: float  # the cosine to expect between two of them
    weight: float  # about its number of such segments
    speech: float  # the share that the segmentation model takes for speech
    singing: float  # the means over its segments
    music: float
    periodic: float
    level_db: float
    rise_db: float
    treble_db: float

    @property
    def centre(self) -> np.ndarray:
        """The product of two is their similarity."""
        return self.mean / self.agreement**0.5

    @property
    def is_slight(self) -> bool:
        """Whether it is heard for only a few seconds."""
        return self.weight < 4

    @property
    def is_sung(self) -> bool:
        return self.singing > 0.5

    @property
    def is_whispered(self) -> bool:
        return self.periodic < 0.115 and not self.is_babble

    @property
    def is_babble(self) -> bool:
        """Whether it is no one: a crowd or a band that never rises out of the rest, or a few knocks and rustles."""
        is_rustle = self.speech < 0.3 and self.is_slight and not self.is_sung
        return is_rustle or (self.agreement < 0.35 and self.rise_db < 10)


def reliability(segments: np.ndarray) -> np.ndarray:
    """Return the fit to expect of each segment with its own voice: 1 at 1.5 s, and 0 with no embedding."""
    frames = lengths(segments)
    return np.sqrt(2 * frames / (frames + 150)) * segments["voice"].any(1)


def fit(segments: np.ndarray, voices: list[Voice]) -> np.ndarray:
    """Return (segments, voices): about its reliability for a segment of that voice, and 0 for anyone else's."""
    directions = np.array([voice.mean / voice.agreement for voice in voices], np.float32)
    return segments["voice"].astype(np.float32) @ directions.reshape(-1, DIMENSIONS).T


def change_odds(segments: np.ndarray) -> np.ndarray:
    """Return for each pair of neighbours the log odds that they are two speakers, by the segmentation model."""
    return np.interp(speaker_changes(segments), [-1, 0, 1], [_NO_CHANGE_ODDS, 0, _CHANGE_ODDS])


def pooled_voice(recordings: Iterable[np.ndarray]) -> Voice | None:
    """Take all segments for one voice. Return None if none has an embedding."""
    total = sum(_singletons(each[reliability(each) > 0], 0.5).sum(0) for each in recordings)
    return _voice(total) if isinstance(total, np.ndarray) and total[_WEIGHT] else None


def find_voices(recordings: Iterable[np.ndarray]) -> list[Voice]:
    """Return the voices in the segments of some recordings, the largest first."""
    clusters, odds = np.zeros((0, _USUAL + 2 + len(_TRAITS))), np.zeros((0, 0))
    for segments, changes in _batches(recordings):
        points = segments["voice"].astype(np.float32)
        # A segment's second nearest is nearly always the same person's, and a little nearer than most of theirs.
        near = np.sort(points @ points.T)[:, -min(3, len(points))]
        usual = float(np.clip(np.median(near) - 0.1, 0.3, 0.8)) if len(points) > 2 else 0.5
        rows = len(clusters) + np.arange(len(changes))
        clusters, odds = np.concatenate([clusters, _singletons(segments, usual)]), np.pad(odds, (0, len(segments)))
        odds[rows, rows + 1] = odds[rows + 1, rows] = changes
        _merge(clusters, odds)
        largest = np.argsort(-clusters[:, _WEIGHT], kind="stable")[:_MOST_CLUSTERS]
        largest = largest[clusters[largest, _WEIGHT] > 0]
        clusters, odds = clusters[largest], odds[np.ix_(largest, largest)]
    voices: list[Voice] = []
    for cluster in clusters[clusters[:, _WEIGHT] >= _LEAST_WEIGHT]:
        voice = _voice(cluster)
        # Copies of one phrase agree as no person's phrases do, and so seem unlike the very person who said it.
        fits = (voice.mean @ other.mean / other.agreement for other in voices)
        if not (cluster[_WEIGHT] <= 12 and voice.agreement > 0.8 and max(fits, default=0) > _ECHO):
            voices.append(voice)
    return voices


def _batches(recordings: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the segments that can found a voice, in order, with the `change_odds` of neighbours."""
    waiting: list[np.ndarray] = []

    def joined() -> tuple[np.ndarray, np.ndarray]:
        changes = np.concatenate([np.append(change_odds(each), 0) for each in waiting])
        return np.concatenate(waiting), changes[:-1]

    count = 0
    for segments in recordings:
        for first in range(0, len(segments), _BATCH):
            part = segments[first : first + _BATCH]
            if len(part := part[(lengths(part) >= _SHORTEST_FRAMES) & (reliability(part) > 0)]):
                if count + len(part) > _BATCH:
                    yield joined()
                    waiting, count = [], 0
                waiting.append(part)
                count += len(part)
    if waiting:
        yield joined()


def _singletons(segments: np.ndarray, usual: float) -> np.ndarray:
    """Return a cluster for each segment. `usual` is the agreement to assume until a cluster shows its own."""
    weight = (sure := reliability(segments)) ** 2
    traits = (weight * each for each in (segments["local_speaker"].any(1), *(segments[name] for name in _TRAITS)))
    return np.column_stack([sure[:, None] * segments["voice"], weight, weight**2, weight * usual, *traits])


def _agreement(clusters: np.ndarray) -> np.ndarray:
    weight = clusters[..., _WEIGHT]
    cosines = ((clusters[..., _EMBEDDING] ** 2).sum(-1) - weight) / 2
    pairs = (weight**2 - clusters[..., _SQUARED_WEIGHT]) / 2
    return np.maximum((cosines + _PRIOR_PAIRS * clusters[..., _USUAL] / weight) / (pairs + _PRIOR_PAIRS), 0.1)


def _voice(cluster: np.ndarray) -> Voice:
    means = cluster / cluster[_WEIGHT]
    return Voice(means[_EMBEDDING], float(_agreement(cluster)), cluster[_WEIGHT], *means[_TRAIT_SUMS].tolist())


def _merge(clusters: np.ndarray, odds: np.ndarray) -> None:
    """Merge the two most similar clusters until none are similar enough, in place. Merged rows are left zero.

    `odds` (clusters, clusters) are the log odds that two are different speakers, by the segmentation model.
    """
    weights, rows = clusters[:, _WEIGHT], np.arange(len(clusters))
    centres = clusters[:, _EMBEDDING] / (weights * _agreement(clusters) ** 0.5)[:, None]
    noise = _NOISE * (1 - clusters[:, _USUAL] / weights)

    def scored(some: np.ndarray) -> np.ndarray:
        score = centres[some] @ centres.T - (_PENALTY_PER_ODDS * odds[some]).clip(0, _MOST_PENALTY)
        # A few odd segments must lie further off than many, to count as someone else.
        needed = _SAME_VOICE - noise[some, None] / np.minimum(weights[some, None], weights).clip(min=1)
        return np.where((score > needed) & (weights > 0) & (some[:, None] != rows), score, -np.inf)

    scores = scored(rows)
    nearest = scores.argmax(1)
    while (best := scores[rows, nearest]).max() > -np.inf:
        other = nearest[into := best.argmax()]
        clusters[into] += clusters[other]
        clusters[other] = 0
        odds[into] = odds[:, into] = odds[into] + odds[other]
        centres[into] = _voice(clusters[into]).centre
        scores[into] = scores[:, into] = scored(rows[into, None])[0]
        scores[other] = scores[:, other] = -np.inf
        outdated = (best > -np.inf) & ((nearest == into) | (nearest == other)) | (scores[into] > best) | (rows == into)
        nearest[outdated] = scores[outdated].argmax(1)
