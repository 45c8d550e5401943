"""Assign each segment of a recording to a speaker. Short ones say little alone, so all are decided together."""

import numpy as np

from vcprep.stages.diarize.clustering import Voice, fit
from vcprep.stages.diarize.segmentation import lengths

STRANGER, SEVERAL = -1, -2  # the labels that are no voice's number
_STRANGER_FIT = 0.33
_EVIDENCE = 30  # in nats, for a long segment's fit
_CHANGE_COST = ([0, 12, 100], [6, 2.5, 1.5])  # in nats, by the frames of pause before it
_SECOND_VOICE_SHARE = 0.4


def reliability(segments: np.ndarray) -> np.ndarray:
    """How much of a long segment's fit can be expected of each."""
    return np.minimum(1, lengths(segments) / 110) ** 0.7


def label(segments: np.ndarray, voices: list[Voice]) -> np.ndarray:
    """(segments,) int16, by the Viterbi algorithm."""
    if not len(segments) or not voices:
        return np.full(len(segments), STRANGER, np.int16)
    fits, expected = fit(segments, voices), reliability(segments)[:, None]
    present = np.unique(fits.argmax(1))
    scores = np.pad((fits[:, present] - _STRANGER_FIT * expected) * expected * _EVIDENCE, ((0, 0), (0, 1)))
    scores[:, -1] -= 0.5  # where nothing can be told, it is someone known
    costs = np.interp(segments["start"][1:] - segments["end"][:-1], *_CHANGE_COST)
    best, leaders, stayed = scores[0], [], []
    for score, cost in zip(scores[1:], costs, strict=True):
        leaders.append(leader := best.argmax())
        stayed.append(stays := best >= best[leader] - cost)
        best = np.where(stays, best, best[leader] - cost) + score
    path = [best.argmax()]
    for leader, stays in zip(reversed(leaders), reversed(stayed), strict=True):
        path.append(path[-1] if stays[path[-1]] else leader)
    return np.append(present, STRANGER)[path[::-1]].astype(np.int16)


def mark_overlaps(segments: np.ndarray, labels: np.ndarray, voices: list[Voice], family: np.ndarray) -> None:
    """Relabel the segments that hold two people who both speak in this recording: theirs lie between the two.

    Voices of one `family` may be one person.
    """
    fits = fit(segments, voices)
    present = [int(number) for number in np.unique(labels) if number >= 0 and not voices[number].is_babble]
    points, sure, own_labels = segments["voice"].astype(np.float32), reliability(segments) > 0.7, labels.copy()
    for own in present:
        for other in (number for number in present if family[number] != family[own]):
            is_near = np.convolve(own_labels == other, np.ones(9))[4:-4] > 0
            pair = np.stack([voices[own].mean, voices[other].mean])
            rows = np.flatnonzero((own_labels == own) & sure & is_near & (fits[:, own] < 0.85))
            shares = np.linalg.solve(pair @ pair.T, pair @ points[rows].T)
            labels[rows[(shares[1] > _SECOND_VOICE_SHARE * shares[0]) & (shares[1] > 0.3)]] = SEVERAL
