"""Estimate how much of a room a recording of speech holds, from its late reverberation and its early reflections."""

import numpy as np

from vcprep.audio.windows import sliding_mean

_FALL_FRAMES, _FEWEST_FALLS = 3, 200
_RIPPLE_BINS, _SMOOTHED_BINS, _PARTS = slice(16, 208), 25, 6  # 0.5 to 6.5 kHz, and 780 Hz
_DRY_DECAY_DB, _RIPPLE_DB = (15, 23), (1.8, 2.3)  # the more ripple, the quicker a dry voice must be seen to stop


def decay_db(bands: np.ndarray) -> float | None:
    """Measure how far the quickest endings in (frames, 40) mel bands fall in 24 ms. None where noise hides them."""
    level = 10 * np.log10(bands[:, 4:].reshape(len(bands), 6, 6).sum(2))
    floor, peak = np.percentile(level, [3, 95], axis=0)
    before, after = level[:-_FALL_FRAMES], level[_FALL_FRAMES:]
    falls = (before - after)[(before > peak - 15) & (before > floor + 25)]
    return round(float(np.percentile(falls, 99)), 1) if len(falls) > _FEWEST_FALLS else None


def ripple_db(power: np.ndarray) -> float:
    """Measure the comb filtering by early reflections in (frames, 257) spectra, as a standard deviation.

    A voice's own fine structure moves, so what separate parts of a clip have in common is the room's.
    """
    level = 10 * np.log10(power[::2])
    loudness = level[:, _RIPPLE_BINS].mean(1)
    if len(level := level[loudness > np.percentile(loudness, 30)]) < 4 * _PARTS:
        return 0.0
    means = [part.mean(0) for part in np.array_split(level, _PARTS)]
    fine = np.array([mean - sliding_mean(mean, _SMOOTHED_BINS) for mean in means])[:, _RIPPLE_BINS]
    covariance = (fine.sum(0) ** 2 - (fine**2).sum(0)) / (_PARTS * (_PARTS - 1))
    # The median over bands ignores a steady tone, the harmonics of a level voice, and the edge of a low-pass filter.
    return round(float(np.sqrt(max(np.median(covariance.reshape(8, -1).mean(1)), 0))), 2)


def reverb_db(decay: float, ripple: float) -> float:
    """Return how much less the endings fall than a dry voice's would. Above 0, the speech is reverberant."""
    return float(np.interp(ripple, _RIPPLE_DB, _DRY_DECAY_DB)) - decay
