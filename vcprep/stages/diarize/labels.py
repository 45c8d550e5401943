"""Assign each segment of a recording to a voice. Lengths are in 10 ms frames."""

import numpy as np

from vcprep.stages.diarize.clustering import Voice, fit, reliability
from vcprep.stages.diarize.segmentation import speaker_changes

STRANGER, OVERLAP = -1, -2  # the labels that are no voice's number
_STRANGER_FIT = 0.33
_EVIDENCE = 25  # in nats, for a long segment's fit
_CHANGE_COST = ([0, 12, 100], [5, 2.5, 1.5])  # in nats, by the frames of pause before it
_VOTE_FACTOR = ([-1, 0, 1], [1.2, 1, 0.1])  # on that cost, by the segmentation model's vote
_PRESENCE = 6  # in nats: what a voice must explain that no other in the recording does


def label(segments: np.ndarray, voices: list[Voice]) -> np.ndarray:
    """Return (segments,) int16, by the Viterbi algorithm: a short segment says little alone."""
    expected = reliability(segments)[:, None]
    if not voices or not expected.any():
        return np.full(len(segments), STRANGER, np.int16)
    scores = (fit(segments, voices) - _STRANGER_FIT * expected) * expected * _EVIDENCE
    present = _present(scores[expected[:, 0] > 0])
    scores = np.pad(scores[:, present], ((0, 0), (0, 1)))
    scores[:, -1] -= 0.5 * expected[:, 0] ** 0.25  # where little can be told, it is someone known
    costs = np.interp(segments["start"][1:] - segments["end"][:-1], *_CHANGE_COST)
    costs *= np.interp(speaker_changes(segments), *_VOTE_FACTOR)
    best, leaders, stayed = scores[0], [], []
    for score, cost in zip(scores[1:], costs, strict=True):
        leaders.append(leader := best.argmax())
        stayed.append(stays := best >= best[leader] - cost)
        best = np.where(stays, best, best[leader] - cost) + score
    path = [best.argmax()]
    for leader, stays in zip(reversed(leaders), reversed(stayed), strict=True):
        path.append(path[-1] if stays[path[-1]] else leader)
    return np.append(present, STRANGER)[path[::-1]].astype(np.int16)


def _present(scores: np.ndarray) -> np.ndarray:
    """Return the voices of one recording. Without this, a voice from another would claim a segment here and there."""
    present = np.unique(scores.argmax(1))
    while len(present) > 1:
        own = scores[:, present]
        second, best = np.partition(own, -2)[:, -2:].T
        gains = np.bincount(own.argmax(1), (best - second) * (best > 0), len(present))
        if gains.min() >= _PRESENCE:
            break
        present = np.delete(present, gains.argmin())
    return present
