"""Choose a speaker's best minutes: the cleanest clips, spread over their pitch range and sounds."""

from collections.abc import Sequence

import numpy as np

from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.stages.quality.records import VOICE, flags_journal, quality_set
from vcprep.stages.quality.rules import SOUND_FLAGS

_ENOUGH_SNR_DB = 45  # above it, the figure says more about a noise gate than about the noise
_FAULT_DB = 20
_PENALTY_DB = dict.fromkeys(SOUND_FLAGS, _FAULT_DB) | dict.fromkeys(("other-speaker", "no-voice", "unvoiced"), 100)
_AS_CLEAN_DB = 5  # about what the score varies by within one sitting
_LOWEST_HZ, _SEMITONES = 40, 64
_SOUND_BITS = 6  # a frame's sound is the side of the median that each of its first cepstra lies on


def best_clips(dataset: Dataset, clips: Sequence[Clip], minutes: float) -> set[str]:
    """Return the ids of the best of one speaker's flagged and measured clips, which last `minutes` at most."""
    budget_s = 60 * minutes
    clips = sorted((clip for clip in clips if clip.duration <= budget_s), key=lambda clip: clip.id)
    seconds = np.array([clip.duration for clip in clips])
    if seconds.sum() <= budget_s:
        return {clip.id for clip in clips}
    scores_db = _cleanness_db(dataset, clips)
    ranked = np.argsort(-scores_db, kind="stable")
    # The first clip that would not fit sets the standard. Variety decides only among those about as clean.
    last = min(int(np.searchsorted(seconds[ranked].cumsum(), budget_s, side="right")), len(clips) - 1)
    lead_db = scores_db - scores_db[ranked[last]]
    pool = np.flatnonzero(lead_db >= -_AS_CLEAN_DB)
    store = quality_set(dataset.root)
    counts = _frame_counts([store.load(clips[index].digest, VOICE)[:, [*range(_SOUND_BITS), -1]] for index in pool])
    return {clips[index].id for index in pool[_most_varied(counts, seconds[pool], lead_db[pool], budget_s)]}


def _cleanness_db(dataset: Dataset, clips: Sequence[Clip]) -> np.ndarray:
    """Score each clip by its signal-to-noise ratio, less a penalty for each fault."""
    records = {record.id: record for record in flags_journal(dataset).read()}

    def score(clip: Clip) -> float:
        record = records[clip.id]
        # Cleaning empties the pauses, which flatters the ratio, and leaves marks on the voice.
        doubts = bool(clip.cleaned) + bool(clip.voice_in_doubt)
        faults_db = sum(_PENALTY_DB.get(flag, 0) for flag in record.flags) + doubts * _FAULT_DB / 2
        return min(record.snr_db, _ENOUGH_SNR_DB) - faults_db

    return np.array([score(clip) for clip in clips])


def _frame_counts(voices: Sequence[np.ndarray]) -> np.ndarray:
    """Each clip's (frames, cepstra + log pitch) -> (clips, cells): its frames at each semitone and of each sound."""
    sample = np.concatenate(voices[:: 1 + len(voices) // 2000])[:, :-1].astype(np.float32)
    middle = np.median(sample, axis=0) if len(sample) else 0
    counts = np.zeros((len(voices), _SEMITONES + 2**_SOUND_BITS), np.float32)
    for row, frames in zip(counts, voices, strict=True):
        semitones = (frames[:, -1].astype(np.float32) - np.log(_LOWEST_HZ)) * 12 / np.log(2)
        sounds = _SEMITONES + (frames[:, :-1] > middle) @ 2 ** np.arange(_SOUND_BITS)
        row[:] = np.bincount(np.append(semitones.clip(0, _SEMITONES - 1).astype(int), sounds), minlength=len(row))
    return counts


def _most_varied(counts: np.ndarray, seconds: np.ndarray, lead_db: np.ndarray, budget_s: float) -> np.ndarray:
    """Return a mask of clips that fill the budget, by taking in turn those that add most of what is scarce so far."""
    chosen = lead_db > _AS_CLEAN_DB
    left_s, have = budget_s - seconds[chosen].sum(), counts[chosen].sum(0)
    # Each cell fills in proportion to the root of its share: rare notes get more room, and stray ones little.
    wanted = counts.sum(0) ** 0.25
    worth = 2 ** (lead_db / 20) / (seconds + 1)  # the added second keeps fragments from winning
    while len(fitting := np.flatnonzero(~chosen & (seconds <= left_s))):
        # Unlike a matrix product, einsum rounds alike with any number of threads.
        gains = (np.einsum("kc,c->k", counts, wanted / np.sqrt(have + 10)) * worth)[fitting]
        # The more is chosen, the less one clip changes the gains, so more are taken at once.
        for index in fitting[np.argsort(-gains, kind="stable")[: 1 + chosen.sum() // 50]]:
            if seconds[index] <= left_s:
                chosen[index], left_s, have = True, left_s - seconds[index], have + counts[index]
    return chosen
