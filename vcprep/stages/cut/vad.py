"""Voice activity detection (VAD) from a level track: where there is voice, and where a cut would do least harm.

Every threshold is relative to a noise floor and a speech level that follow the recording. Lengths are in 10 ms frames.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from vcprep.audio.levels import FULL, HIGH, TONAL, LevelTrack
from vcprep.audio.reader import Scan, Steps
from vcprep.audio.windows import edges, sliding_max, sliding_mean, sliding_min

_JUDGED_FRAMES = 30_000  # per task
_CONTEXT_FRAMES = 1500  # no figure here looks further than this to either side
DIP_CELL_FRAMES = 20
_FLOOR_FRAMES = 1201
_AUDIBLE_DB = -100
_HISS_BELOW_DB = -45
_BURIED_DB, _CLEAR_DB = 18, 38  # peaks of speech above the floor, from losing its soft sounds to keeping them all
_FAINT_REACH_FRAMES = 100
_LEAD_FRAMES, _HANGOVER_FRAMES = 8, 12
_PAUSE_DEPTH_DB = 48


class Activity(NamedTuple):
    runs: np.ndarray  # (n, 3): first frame, frame after the last, and peak level in dB of each stretch of sound
    dips: np.ndarray  # (m, 2): frame and cost of the best place to cut in each cell


def level_vad(scanned: Scan) -> Steps:
    """Yield the tasks that judge a scanned recording by its levels, and return its `Activity`."""
    firsts = range(0, max(1, scanned.track.frames), _JUDGED_FRAMES)
    judged = yield [partial(_judge, scanned.track, first) for first in firsts]
    return Activity(*(np.concatenate(column) for column in zip(*judged, strict=True)))


def _judge(track: LevelTrack, first: int) -> Activity:
    low, stop = max(0, first - _CONTEXT_FRAMES), min(first + _JUDGED_FRAMES, track.frames)
    levels = np.stack([track.row(row, low, stop + _CONTEXT_FRAMES) for row in (FULL, HIGH, TONAL)])
    return find_activity(levels, first - low, stop - low, low)


def find_activity(track: np.ndarray, first: int = 0, stop: int | None = None, offset: int = 0) -> Activity:
    """Judge frames `first` to `stop` of a level track; the rest is context. Results are moved by `offset`."""
    stop = track.shape[1] if stop is None else stop
    if stop - first < 1:
        return Activity(np.zeros((0, 3)), np.zeros((0, 2)))
    full, high = (np.exp(track[row] * np.float32(np.log(10) / 1000)) for row in (FULL, HIGH))
    full_floor, high_floor = _floor(full), _floor(high)
    full_floor_db, high_floor_db = _db(full_floor), _db(high_floor)
    level, high_level = _db(sliding_mean(full, 5)), _db(sliding_mean(high, 5))
    peak = sliding_max(level, _FLOOR_FRAMES)
    tonal = sliding_mean(track[TONAL].astype(np.float32), 151) > 30

    full_snr, high_snr = level - full_floor_db, high_level - high_floor_db
    # Held notes and backing music never fall to a floor, so the floor rises to meet them. They are still sound.
    sustained = tonal & (level > _HISS_BELOW_DB) & (level > peak - 15)
    swing = sliding_max(level, 101) - sliding_min(level, 101)
    steady_hiss = sliding_max((swing < 5) & ~tonal & (level < _HISS_BELOW_DB), 121)
    possible = ((np.maximum(full_snr, high_snr) > 3.5) & ~steady_hiss) | sustained
    possible &= (level > sliding_max(level, 81) - 40) & (level > _AUDIBLE_DB)  # not the last of an echo
    # A click is gone from the minimum over 90 ms, where a syllable is not.
    held = sliding_min(level, 9)
    certain = (sliding_min(full_snr, 9) > 11) | (sliding_min(high_snr, 9) > 6) | (held > _noise_reach(level) + 2.5)
    # Far below the speech and barely above the floor, it is the room: chairs, paper, a far door.
    certain &= (held > sliding_max(held, 2 * _FLOOR_FRAMES + 1) - 30) | (held > full_floor_db + 15)
    certain |= sustained
    active = _runs_holding(possible, certain)
    masking = np.clip((_CLEAR_DB - (peak - full_floor_db)) / (_CLEAR_DB - _BURIED_DB), 0, 1)
    if masking.any():  # the more the noise hides, the more is kept: faint syllables near speech, and each word's edges
        faint = sliding_min(_above_noise(level, full_floor_db) | _above_noise(high_level, high_floor_db), 3)
        active |= faint & _widened(active, _FAINT_REACH_FRAMES * masking, _FAINT_REACH_FRAMES * masking)
        active = _widened(active, _LEAD_FRAMES * masking, _HANGOVER_FRAMES * masking)

    bounds = edges(active[first:stop]) + first
    peaks = np.maximum.reduceat(np.append(level, 0), bounds.reshape(-1))[::2] if len(bounds) else np.zeros(0)
    cost = _cut_cost(full, high, full_floor, high_floor)[first:stop]
    cells = np.pad(cost, (0, -len(cost) % DIP_CELL_FRAMES), constant_values=np.inf).reshape(-1, DIP_CELL_FRAMES)
    best = cells.argmin(1) + np.arange(len(cells)) * DIP_CELL_FRAMES
    return Activity(np.column_stack([bounds + offset, peaks]), np.column_stack([best + first + offset, cost[best]]))


def _cut_cost(full: np.ndarray, high: np.ndarray, full_floor: np.ndarray, high_floor: np.ndarray) -> np.ndarray:
    """Return the cost of a cut at each frame: about 1 in the middle of a clear pause, and over 100 in a vowel."""
    voice, hiss = _above_floor_db(full, full_floor, 0.25), _above_floor_db(high, high_floor, 0.15)
    # The silence before a p, t or k is as deep as a pause, but over within about 110 ms.
    brief, long = sliding_max(voice, 11), sliding_max(voice, 21)
    cost = 60 * _step(brief + 27) + 8 * _step(long + 27) + 6 * _step(sliding_max(hiss, 11) + 22)
    cost += 0.06 * (np.maximum(brief, -50) + 50) + 0.1 * (np.maximum(voice, -50) + 50) + 1
    # A word fades slowly and the next begins at once, so the late part of a pause is the safest.
    sound = sliding_mean(25 * _step(voice + 27) + 12 * _step(hiss + 27), 19)
    cost += np.pad(sound, (8, 0), mode="edge")[:-8]
    # With no pause, take a change of note: the highs of a tone grow with its pitch.
    brightness = np.pad(_db(sliding_mean(high, 9) / sliding_mean(full, 9)), 5, mode="edge")
    change = np.abs(brightness[10:] - brightness[:-10])
    return cost - 6 * _step(brief + 20) * change / (change + 1)


def _above_floor_db(power: np.ndarray, floor: np.ndarray, unsure_share: float) -> np.ndarray:
    """Return the level less the noise, relative to the speech on the quieter side, so a soft phrase is no pause."""
    smooth, unsure = sliding_mean(power, 3), unsure_share * floor
    clean = _db(np.maximum(smooth - 1.6 * floor, unsure))
    around = np.pad(sliding_max(clean, 201), 100, mode="edge")
    left, right = around[:-200], around[200:]
    speech = np.maximum(np.minimum(left, right), np.maximum(left, right) - 28)
    # Noise makes every pause shallow. Stretched to the usual depth, a pause stands apart from a soft sound again.
    deepest_db = np.clip(speech - _db(unsure), 12, _PAUSE_DEPTH_DB)
    return (clean - speech) * (_PAUSE_DEPTH_DB / deepest_db)


def _floor(power: np.ndarray) -> np.ndarray:
    """Return the quietest 150 ms nearby. The maximum of the minima keeps a sudden change of noise in its place."""
    return sliding_max(sliding_min(sliding_mean(power, 15), _FLOOR_FRAMES), _FLOOR_FRAMES)


def _noise_reach(level_db: np.ndarray) -> np.ndarray:
    """Return how high the noise rises: the top of the quietest 400 ms nearby."""
    return sliding_max(sliding_min(sliding_max(level_db, 41), _FLOOR_FRAMES), _FLOOR_FRAMES)


def _above_noise(level_db: np.ndarray, floor_db: np.ndarray) -> np.ndarray:
    """Return a mask of what stands out from the noise. The steadier the noise, the less that takes."""
    held_db = sliding_min(level_db, 7)  # without crackle
    return held_db - floor_db > 2 * (_noise_reach(held_db) - floor_db) + 0.3


def _widened(mask: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Widen each run of a mask, by the number of frames that `before` gives at its start and `after` at its end."""
    starts, ends = edges(mask).T
    widened = np.zeros_like(mask)
    starts, ends = np.maximum(starts - before[starts].astype(int), 0), ends + after[ends - 1].astype(int)
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        widened[start:end] = True
    return widened


def _runs_holding(possible: np.ndarray, certain: np.ndarray) -> np.ndarray:
    """Return the possible frames that are linked, over breaks of up to 100 ms, to a certain one."""
    linked = sliding_max(possible, 11)
    label = np.cumsum(linked & ~np.append(False, linked[:-1]))
    confirmed = np.zeros(label[-1] + 1, bool)
    confirmed[label[certain & possible]] = True
    return possible & confirmed[label]


def _db(power: np.ndarray) -> np.ndarray:
    return np.log(power) * np.float32(10 / np.log(10))


def _step(db: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(db / 6)
