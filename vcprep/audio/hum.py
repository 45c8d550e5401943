"""Mains hum: lines at multiples of 50 or 60 Hz that hold their phase, as no voice does.

Hum is measured where the voice is absent from each line, and subtracted. A notch would also take the voice's harmonics.
"""

from typing import NamedTuple

import numpy as np

from vcprep.audio.spectra import rfft
from vcprep.audio.wav import resample

AUDIBLE_DB = -36  # against the whole sound
_RATE_HZ = 4000
_WINDOW, _HOP = 800, 200  # bins of 5 Hz, so that every line has its own
_HANN = np.hanning(_WINDOW + 1)[:-1].astype(np.float32)
_HIGHEST_HZ = 1700
_LOWEST_NOTE_HZ = 75
_DRIFTS_HZ = np.linspace(-0.5, 0.5, 101)
_FEWEST_FRAMES = 12
_SIGNIFICANCE = 25
_STEADY_S = 12
_SMOOTHING = np.hanning(61)  # three seconds, over which the mains are steady


class Hum(NamedTuple):
    level_db: float  # against the whole sound
    samples: np.ndarray  # at 4 kHz


def is_too_short(mono: np.ndarray, sample_rate: int) -> bool:
    """Return whether the sound is too short to detect hum in."""
    return len(mono) / sample_rate < (_WINDOW + _FEWEST_FRAMES * _HOP + 1) / _RATE_HZ


def find_hum(mono: np.ndarray, sample_rate: int, *, or_note: bool = False) -> Hum | None:
    """Return the hum in (samples,) float32, or None if none is audible. With `or_note`, a steady note counts too."""
    if is_too_short(mono, sample_rate):
        return None
    low = resample(mono, sample_rate, _RATE_HZ)
    spectra = rfft(np.lib.stride_tricks.sliding_window_view(low, _WINDOW)[::_HOP] * _HANN) / _HANN.sum()
    times_s, power = np.arange(len(low)) / _RATE_HZ, np.abs(spectra) ** 2 + 1e-20
    starts_s = times_s[::_HOP][: len(spectra)]
    strongest, lines = max(
        (_lines(spectra, power, starts_s, mains_hz) for mains_hz in (50, 60)), key=lambda found: found[0]
    )
    whole = float(mono.var()) + 1e-20
    quietest, loudest = np.percentile(power.sum(1), [2, 98])
    # With nothing that comes and goes above it, there is no voice to tell it from.
    if strongest / whole < 10 ** (AUDIBLE_DB / 10) or loudest < 1.5 * max(quietest, strongest):
        return None
    if not or_note and _is_note(power, lines):
        return None
    centres_s, samples = starts_s + _WINDOW / 2 / _RATE_HZ, np.zeros(len(low), np.float32)
    for hz, amplitudes in lines:
        samples += 2 * (np.interp(times_s, centres_s, amplitudes) * np.exp(2j * np.pi * hz * times_s)).real
    return Hum(round(float(10 * np.log10(strongest / whole)), 1), samples)


def remove_hum(mono: np.ndarray, sample_rate: int) -> bool:
    """Subtract any hum in place, and return whether there was some."""
    if hum := find_hum(mono, sample_rate):
        samples = resample(np.pad(hum.samples, (0, 2)), _RATE_HZ, sample_rate)
        mono -= samples[: len(mono)]
    return hum is not None


def without_hum(mono: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return a sound of any length with its hum removed, or the same array if it has none."""
    cleaned = mono.copy()
    return cleaned if sum(remove_hum(piece, sample_rate) for piece in steady_pieces(cleaned, sample_rate)) else mono


def steady_pieces(mono: np.ndarray, sample_rate: int) -> list[np.ndarray]:
    """Split a sound into views short enough that the mains frequency does not drift within one."""
    return np.array_split(mono, max(1, round(len(mono) / sample_rate / _STEADY_S)))


def _is_note(power: np.ndarray, lines: list[tuple[float, np.ndarray]]) -> bool:
    """Return whether the lines are the harmonics of a sung note, and not hum under the voice."""
    hz, levels = np.array([(hz, np.median(np.abs(amplitudes) ** 2)) for hz, amplitudes in lines]).T
    main_hz = hz[(levels > levels.max() / 30) & (hz < max(650, hz[levels.argmax()] + 1))]
    bins_hz, verdicts = np.arange(power.shape[1]) * _RATE_HZ / _WINDOW, []
    for pitch_hz in main_hz[0] / np.arange(1, main_hz[0] // _LOWEST_NOTE_HZ + 1):
        if np.abs(main_hz / pitch_hz - np.rint(main_hz / pitch_hz)).max() < 0.01:
            # Vibrato spreads each harmonic, and above the fifth they may fill all that lies between.
            nearest_hz = np.maximum(np.rint(bins_hz / pitch_hz), 1) * pitch_hz
            is_harmonic = np.abs(bins_hz - nearest_hz) < 10 + 0.035 * nearest_hz
            counts = (bins_hz > 70) & (bins_hz < 5.5 * pitch_hz)
            own, rest = (power[:, counts & side].sum(1) for side in (is_harmonic, ~is_harmonic))
            # The mains go on when the voice stops or moves to another note.
            line = power[:, round(main_hz[0] * _WINDOW / _RATE_HZ)]
            stops = np.percentile(line, 2) < np.percentile(line, 30) / 6
            verdicts.append(np.percentile(rest / own, 50 if stops else 95) < 0.1)
    return any(verdicts)


def _lines(
    spectra: np.ndarray, power: np.ndarray, starts_s: np.ndarray, mains_hz: int
) -> tuple[float, list[tuple[float, np.ndarray]]]:
    """Find the harmonics of `mains_hz`. Returns their total power, and each one's frequency and complex amplitudes."""
    numbers = np.arange(1, _HIGHEST_HZ // mains_hz + 1)
    bins = numbers * mains_hz * _WINDOW // _RATE_HZ
    beside = np.mean([power[:, bins + step] for step in (-4, -3, 3, 4)], axis=0)
    own_floor, noise = np.percentile(power[:, bins], 30, axis=0), np.percentile(beside, 30, axis=0)
    if not len(main := np.flatnonzero(own_floor > 6 * noise)[:4]) or numbers[main[0]] > 6:
        return 0.0, []
    weights = 1 / (np.maximum(power[:, bins] - 1.5 * own_floor, 0) + beside + noise)
    weights /= weights.sum(0)

    def demodulated(hz: np.ndarray, lines: np.ndarray) -> np.ndarray:
        """Return the lines' bins as (drifts, frames, lines), less the phase that each frequency would have gained."""
        turns = hz[:, None, None] * starts_s[:, None] + (hz[:, None, None] - mains_hz) * _WINDOW / 2 / _RATE_HZ
        return spectra[:, bins[lines]] * np.exp(-2j * np.pi * turns * numbers[lines])

    steadiness = np.abs((demodulated(mains_hz + _DRIFTS_HZ, main) * weights[:, main]).sum(1)) ** 2 / own_floor[main]
    hz = mains_hz + _DRIFTS_HZ[steadiness.sum(1).argmax()]
    if steadiness.max() < 0.6:
        return 0.0, []
    total, lines = 0.0, []
    for number, line, weight in zip(numbers, demodulated(np.array([hz]), numbers - 1)[0].T, weights.T, strict=True):
        mean = weight @ line
        if abs(mean) ** 2 > _SIGNIFICANCE * weight**2 @ np.abs(line - mean) ** 2:  # far beyond the error of that mean
            # Where the voice never leaves a line, the mean of the whole takes over.
            amplitudes = (_smooth(weight * line) + 0.05 * mean) / (_smooth(weight) + 0.05)
            total += 2 * float(np.median(np.abs(amplitudes) ** 2))
            lines.append((float(hz * number), amplitudes))
    return total, lines


def _smooth(values: np.ndarray) -> np.ndarray:
    return np.convolve(values, _SMOOTHING)[len(_SMOOTHING) // 2 :][: len(values)]
