"""Move a recording's pitch to a target voice, without putting a song out of key."""

import math
from dataclasses import dataclass

import numpy as np

from vcprep.audio.windows import sliding_max, sliding_mean, sliding_min

_SEMITONE = math.log(2) / 12
_VIBRATO_FRAMES = 11  # of 16 ms: about one cycle
_NOTE_FRAMES = 13
_SUNG_SHARE = 0.26
_DOUBT_FRAMES = 40  # one level vowel in a short phrase is not yet a song


@dataclass(frozen=True)
class PitchMap:
    """new log f0 = centre + shift + stretch * (log f0 - centre)"""

    semitones: float
    centre: float = 0.0
    stretch: float = 1.0
    sung: bool = False

    def apply(self, log_f0: np.ndarray) -> np.ndarray:
        moved = self.centre + self.semitones * _SEMITONE + self.stretch * (log_f0 - self.centre)
        return np.clip(moved, math.log(30), math.log(4000))


def held_share(track_hz: np.ndarray) -> float:
    """The share of voiced frames that lie within a held note. Speech glides all the time."""
    voiced = track_hz > 0
    smooth = sliding_mean(np.log(np.where(voiced, track_hz, 1.0)), _VIBRATO_FRAMES)
    steady = sliding_max(smooth, _NOTE_FRAMES) - sliding_min(smooth, _NOTE_FRAMES) < 0.3 * _SEMITONE
    held = sliding_max(steady & sliding_min(voiced, _NOTE_FRAMES), _NOTE_FRAMES + _VIBRATO_FRAMES - 1) & voiced
    return float(held.sum() / (voiced.sum() + _DOUBT_FRAMES))


def match(track_hz: np.ndarray, target_median: float, target_std: float) -> PitchMap:
    """Speech takes the target's median and range, given in log Hz. A song moves by whole octaves only."""
    log_f0 = np.log(track_hz[track_hz > 0])
    if not len(log_f0):
        return PitchMap(0.0)
    centre = float(np.median(log_f0))
    semitones = (target_median - centre) / _SEMITONE
    if held_share(track_hz) > _SUNG_SHARE:
        return PitchMap(12.0 * round(semitones / 12), sung=True)
    return PitchMap(semitones, centre, float(np.clip(target_std / max(log_f0.std(), 1e-3), 0.7, 1.6)))
