"""Move a recording's pitch to a target voice, without putting a song out of key."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vcprep.audio.windows import sliding_max, sliding_mean, sliding_min
from vcprep.models.events import SINGING, SPEECH
from vcprep.runtime import wording

_SEMITONE = math.log(2) / 12
_DOUBT_FRAMES = 40  # one level vowel in a short phrase is not yet a song
_VERSE_FRAMES = 1001  # of the event model's
_OUTSIDE_SHARE = 0.15  # of a song's voiced frames; a few high notes are not worth a warning


class _Notes(NamedTuple):
    """A way of finding held notes, in frames of 16 ms, and the share of them above which a track is a song's."""

    smoothing: int
    length: int
    sung_share: float


_LONG_NOTES, _QUICK_NOTES = _Notes(11, 13, 0.26), _Notes(5, 7, 0.5)  # the first smooths away a cycle of vibrato


class PitchRange(NamedTuple):
    """In log Hz."""

    median: float
    spread: float  # a standard deviation

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and highest pitch, between which about 95% of the voice lies."""
        return self.median - 2 * self.spread, self.median + 2 * self.spread


@dataclass(frozen=True)
class PitchMap:
    """new log f0 = centre + shift + stretch * (log f0 - centre)"""

    semitones: float
    centre: float = 0.0
    stretch: float = 1.0

    def apply(self, log_f0: np.ndarray) -> np.ndarray:
        moved = self.centre + self.semitones * _SEMITONE + self.stretch * (log_f0 - self.centre)
        return np.clip(moved, math.log(30), math.log(4000))


def may_be_song(track_hz: np.ndarray, events: np.ndarray) -> bool:
    """Whether this may be singing. In doubt it says yes, because a song out of key is the worse mistake."""
    if len(events):
        speech, singing = events[:, SPEECH], events[:, SINGING]
        voice = np.maximum(speech, singing)
        sung, voiced = (sliding_mean(np.pad(each, 1), _VERSE_FRAMES) for each in (singing, voice))
        # Either as a whole, or for one verse amid talk. The margins keep a laugh from counting.
        if singing.sum() > 0.35 * (voice.sum() + 50) or (sung > 0.6 * (voiced + 0.15)).any():
            return True
        if singing.sum() < 0.15 * speech.sum() and speech.mean() > np.mean(track_hz > 0):
            return False  # some people talk on one note
    return any(_held_share(track_hz, notes) > notes.sung_share for notes in (_LONG_NOTES, _QUICK_NOTES))


def _held_share(track_hz: np.ndarray, notes: _Notes) -> float:
    """The share of voiced frames that lie within a held note. Speech glides most of the time."""
    voiced = track_hz > 0
    smooth = sliding_mean(np.log(np.where(voiced, track_hz, 1.0)), notes.smoothing)
    steady = sliding_max(smooth, notes.length) - sliding_min(smooth, notes.length) < 0.3 * _SEMITONE
    held = sliding_max(steady & sliding_min(voiced, notes.length), notes.length + notes.smoothing - 1) & voiced
    return float(held.sum() / (voiced.sum() + _DOUBT_FRAMES))


def match(tracks_hz: Sequence[np.ndarray], target: PitchRange, *, in_key: bool) -> list[PitchMap]:
    """One shift for all the tracks, so that a high line stays above a low one. `in_key` allows only whole octaves.

    Otherwise they take the target's median together, and each is stretched towards the target's range round its own.
    """
    voiced = [np.log(track[track > 0]) for track in tracks_hz]
    if not len(together := np.concatenate(voiced)):
        return [PitchMap(0.0) for _ in voiced]
    semitones = float(target.median - np.median(together)) / _SEMITONE
    if in_key:
        return [PitchMap(12.0 * round(semitones / 12)) for _ in voiced]
    stretch = float(np.clip(target.spread / max(together.std(), 1e-3), 0.7, 1.6))
    return [PitchMap(semitones, float(np.median(each if len(each) else together)), stretch) for each in voiced]


def range_warning(track_hz: np.ndarray, semitones: float, target: PitchRange) -> str | None:
    """Say how much of a song lies outside the target's range after this shift, and what to do. None if it fits."""
    if not len(log_f0 := np.log(track_hz[track_hz > 0])):
        return None
    low, high = target.limits

    def outside(shift: float) -> float:
        moved = log_f0 + shift * _SEMITONE
        return float(np.mean((moved < low - _SEMITONE) | (moved > high + _SEMITONE)))

    if (share := outside(semitones)) <= _OUTSIDE_SHARE:
        return None
    song = wording.pitch_span(*np.exp(np.percentile(log_f0, (2.5, 97.5)) + semitones * _SEMITONE))
    remedy = "add recordings of the person singing those notes, and train again."
    # Whole octaves keep the key, so they come first.
    if fitting := [shift for shift in range(-36, 37) if outside(shift) <= _OUTSIDE_SHARE]:
        shift = min(fitting, key=lambda shift: (shift % 12 != 0, outside(shift), abs(shift - semitones)))
        remedy = f"give --transpose {shift}{', which changes the key' * bool(shift % 12)}; or {remedy}"
    return (
        f"is sung at {song} after its shift, and the voice was trained on about "
        f"{wording.pitch_span(math.exp(low), math.exp(high))}. {share:.0%} of it lies outside, and may sound less "
        f"like the person. To mend it, {remedy}"
    )
