"""Mark the segments that may hold a second speaker. Lengths are in 10 ms frames.

Mere doubt counts only near someone else, so that a lone speaker loses nothing to it.
"""

import numpy as np

from vcprep.audio.windows import sliding_mean
from vcprep.stages.diarize.clustering import Voice, reliability
from vcprep.stages.diarize.labels import OVERLAP, STRANGER
from vcprep.stages.diarize.segmentation import LIKELY_OVERLAP, lengths

SURE_OVERLAP = 0.5
_OVERLAP_IN_NOISE = 0.65
WHISPER_PERIODIC = 0.095
_NEAR_FRAMES = 3000
_NOISY_RISE_DB, _BACKGROUND_DB = 22, 6
_WORD_FRAMES, _SYLLABLE_FRAMES = 50, 30
_SURE_FIT, _MOST_SHORTFALL = 0.55, 0.15  # a fit is enough if it is this high, or this close to what is expected
_BORROWED_WEIGHT = 10
_SECOND_VOICE_SHARE = 0.4


def mark_overlap(
    segments: np.ndarray, labels: np.ndarray, voices: list[Voice], family: np.ndarray, *, strict: bool
) -> np.ndarray:
    """Return the labels with OVERLAP where two speak at once, or where it is not clear which of two speaks.

    Voices of one `family` are one person. When `strict`, an overlap or a stranger's word shows that someone is near.
    """
    if not len(segments):
        return labels
    # The model takes the chatter of a crowd for a second speaker.
    is_noisy = sliding_mean(segments["rise_db"].astype(np.float32), 7) < _NOISY_RISE_DB
    is_overlap = segments["overlap"] >= np.where(
        is_noisy, _OVERLAP_IN_NOISE, LIKELY_OVERLAP if strict else SURE_OVERLAP
    )
    is_stranger = (labels == STRANGER) & segments["local_speaker"].any(1) & (lengths(segments) >= _WORD_FRAMES)
    marked = np.where(is_overlap, OVERLAP, labels)
    # A few odd or whispered words pass for a known speaker's, but in a conversation they may be anyone's mutter.
    is_mutter = (labels == STRANGER) & (segments["periodic"] < WHISPER_PERIODIC)
    is_mutter |= np.isin(labels, [n for n, voice in enumerate(voices) if family[n] != n and voice.is_slight])
    marked[is_mutter & _is_near(segments, strict & is_overlap)] = OVERLAP
    # Faint signs from the segmentation model are mostly false where people wait their turn.
    is_lively = _is_near(segments, segments["overlap"] >= LIKELY_OVERLAP)
    changes = np.pad((labels[1:] != labels[:-1]) & (segments["start"][1:] - segments["end"][:-1] < _SYLLABLE_FRAMES), 1)
    is_at_change = changes[1:] | changes[:-1]
    present = [int(number) for number in np.unique(labels) if number >= 0 and not voices[number].is_babble]
    for own in present:
        others = [number for number in present if family[number] != family[own]]
        is_background = is_noisy & (segments["level_db"] < voices[own].level_db - _BACKGROUND_DB)
        is_someone = np.where(
            segments["overlap"] > 0, strict & is_overlap, np.isin(labels, others) | (strict & is_stranger)
        )
        rows = np.flatnonzero(labels == own)
        is_contested = _is_near(segments, is_someone & ~is_background)[rows]
        if is_contested.any():
            is_doubtful = _are_unlike(
                segments[rows], is_lively[rows], voices[own], [voices[number] for number in others]
            )
            is_doubtful |= (segments["overlap"] > 0)[rows] & (is_lively | is_at_change)[rows]
            marked[rows[is_contested & is_doubtful]] = OVERLAP
    return marked


def _are_unlike(segments: np.ndarray, is_lively: np.ndarray, voice: Voice, others: list[Voice]) -> np.ndarray:
    """Take a second look at one voice's segments, each against the rest: among few, an intruder vouches for itself."""
    points, expected = segments["voice"].astype(np.float32), reliability(segments).astype(np.float32)
    weight = expected @ expected
    borrowed = np.clip(voice.weight - weight, 0.1, _BORROWED_WEIGHT)  # from other recordings
    total = expected @ points + (borrowed * voice.mean).astype(np.float32)
    fits = (points @ total - expected) / (weight - expected**2 + borrowed) / voice.agreement
    is_unlike = fits - is_lively * segments["doubt"] < np.minimum(_SURE_FIT, expected - _MOST_SHORTFALL)
    rows = np.flatnonzero(fits < expected * (1 - _MOST_SHORTFALL))
    for other in others:  # the embedding of two people lies between theirs
        pair = np.stack([voice.mean, other.mean])
        own_share, other_share = np.linalg.solve(pair @ pair.T, pair @ points[rows].T)
        is_unlike[rows] |= other_share > _SECOND_VOICE_SHARE * own_share
    # A scrap says nothing of its speaker, so it goes with the speech that it is part of.
    is_joined = np.pad(segments["start"][1:] - segments["end"][:-1] < _WORD_FRAMES, 1)
    is_scrap = (lengths(segments) < _SYLLABLE_FRAMES) & (is_joined[1:] | is_joined[:-1])
    return is_unlike & (expected > 0) & ~is_scrap


def _is_near(segments: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    starts = segments["start"]
    before, after = (np.searchsorted(starts[chosen], starts + reach) for reach in (-_NEAR_FRAMES, _NEAR_FRAMES))
    return before < after
