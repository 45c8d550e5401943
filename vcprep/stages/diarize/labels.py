"""Assign each segment of a recording to a voice, and mark what may hold a second one. Lengths are in 10 ms frames."""

import numpy as np

from vcprep.stages.diarize.clustering import Voice, fit, reliability
from vcprep.stages.diarize.segmentation import lengths, speaker_changes

STRANGER, OVERLAP = -1, -2  # the labels that are no voice's number
SURE_OVERLAP = 0.5
WHISPER_PERIODIC = 0.095
_STRANGER_FIT = 0.33
_EVIDENCE = 25  # in nats, for a long segment's fit
_CHANGE_COST = ([0, 12, 100], [5, 2.5, 1.5])  # in nats, by the frames of pause before it
_VOTE_FACTOR = ([-1, 0, 1], [1.2, 1, 0.1])  # on that cost, by the segmentation model's vote
_PRESENCE = 6  # in nats: what a voice must explain that no other in the recording does
_NEAR_FRAMES = 3000
_LIKELY_OVERLAP = 0.3
_SURE_FIT, _MOST_SHORTFALL = 0.55, 0.15  # a fit is enough if it is this high, or this close to what is expected
_LEAST_RELIABILITY = 0.58
_BORROWED_WEIGHT = 10
_SECOND_VOICE_SHARE = 0.4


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


def mark_overlap(
    segments: np.ndarray, labels: np.ndarray, voices: list[Voice], family: np.ndarray, *, strict: bool
) -> np.ndarray:
    """Return the labels with OVERLAP where two speak at once, or where it is not clear which of two speaks.

    Voices of one `family` are one person. Mere doubt counts only near someone else, so a lone speaker loses nothing.
    When `strict`, a likely overlap or a stranger's word is enough to show that someone else is near.
    """
    marked = np.where(segments["overlap"] >= (_LIKELY_OVERLAP if strict else SURE_OVERLAP), OVERLAP, labels)
    points, expected = segments["voice"].astype(np.float32), reliability(segments)
    present = [int(number) for number in np.unique(marked) if number >= 0 and not voices[number].is_babble]
    is_stranger = (marked == STRANGER) & segments["local_speaker"].any(1) & (lengths(segments) >= 50)
    is_someone = strict & ((marked == OVERLAP) | is_stranger)
    # A whisper that fits no voice passes for the main speaker's, but in a conversation it is as likely a far mutter.
    is_mutter = (marked == STRANGER) & (segments["periodic"] < WHISPER_PERIODIC)
    marked[is_mutter & _is_near(segments, strict & (marked == OVERLAP))] = OVERLAP
    for own in present:
        others = [number for number in present if family[number] != family[own]]
        is_contested = (marked == own) & _is_near(segments, is_someone | np.isin(labels, others))
        fits = _fit_with_rest(points, expected, labels == own, voices[own])
        is_unlike = (expected >= _LEAST_RELIABILITY) & (fits - segments["doubt"] < np.minimum(_SURE_FIT, expected - _MOST_SHORTFALL))
        marked[is_contested & ((segments["overlap"] > 0) | is_unlike)] = OVERLAP
        for other in others:  # the embedding of two people lies between theirs
            rows = np.flatnonzero(is_contested & (expected >= _LEAST_RELIABILITY) & (fits < .85*expected) & _is_near(segments, labels == other))
            pair = np.stack([voices[own].mean, voices[other].mean])
            shares = np.linalg.solve(pair @ pair.T, pair @ points[rows].T)
            marked[rows[shares[1] > _SECOND_VOICE_SHARE * shares[0]]] = OVERLAP
    return marked


def _fit_with_rest(points: np.ndarray, expected: np.ndarray, is_own: np.ndarray, voice: Voice) -> np.ndarray:
    """Return each segment's fit with the voice's other segments. Among few, an intruder would vouch for itself."""
    sure = (expected * is_own).astype(np.float32)
    borrowed = np.clip(voice.weight - sure @ sure, 0.1, _BORROWED_WEIGHT)  # from other recordings
    total = sure @ points + (borrowed * voice.mean).astype(np.float32)
    return (points @ total - sure) / (sure @ sure - sure**2 + borrowed) / voice.agreement


def _is_near(segments: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    starts = segments["start"]
    before, after = (np.searchsorted(starts[chosen], starts + reach) for reach in (-_NEAR_FRAMES, _NEAR_FRAMES))
    return before < after
