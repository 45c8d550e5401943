"""Bring a clip to its loudness, under the true-peak ceiling."""

import math
from dataclasses import dataclass

import numpy as np

from vcprep.audio.loudness import block_powers, gain_to_reach, gated_loudness, true_peak

CEILING_DBTP = -1.0
_CEILING = 10 ** ((CEILING_DBTP - 0.08) / 20)  # true-peak meters differ by a few hundredths of a decibel
_SAFE_SAMPLE_PEAK = 0.6 * _CEILING
_CLICK_STEP_S = 0.001
_CLICK_STEPS = 12  # a voice's loudest stretch lasts longer than this many steps


@dataclass(frozen=True)
class Levelled:
    samples: np.ndarray  # (frames,) int16
    lufs: float
    gain_db: float
    peak_limited: bool
    declicked: bool


def level(mono: np.ndarray, sample_rate: int, *, target_lufs: float | None = None, gain: float = 1.0) -> Levelled:
    """Apply the gain that reaches `target_lufs`, or else the given one. Overwrites `mono`."""
    declicked = False
    while True:
        powers = block_powers(mono, sample_rate)
        if target_lufs is not None:
            gain = gain_to_reach(powers, target_lufs)
        peak = float(max(mono.max(), -mono.min()))
        # A click must not set the level of the whole clip: neither by its energy, nor by holding the gain down.
        if declicked or peak * gain < _SAFE_SAMPLE_PEAK or not _duck_click(mono, sample_rate, peak):
            break
        declicked = True
    allowed = gain if peak * gain < _SAFE_SAMPLE_PEAK else min(gain, _CEILING / true_peak(mono))
    mono *= np.float32(allowed * 32768)
    return Levelled(
        samples=np.rint(mono, out=mono).astype(np.int16),
        lufs=max(gated_loudness(powers * allowed**2), -70.0),
        gain_db=20 * math.log10(allowed),
        peak_limited=allowed < gain * 0.998,
        declicked=declicked,
    )


def _duck_click(mono: np.ndarray, sample_rate: int, peak: float) -> bool:
    """Turn down, in place, the few milliseconds that stand 6 dB above all the rest. False if there are none."""
    step = max(1, round(sample_rate * _CLICK_STEP_S))
    # Nearly always, a glance at every fourth sample finds enough loud steps to rule a click out.
    if np.count_nonzero(np.diff(4 * np.flatnonzero(np.abs(mono[::4]) > peak / 2) // step)) >= _CLICK_STEPS:
        return False
    peaks = np.maximum.reduceat(np.abs(mono), np.arange(0, len(mono), step))
    rest = np.sort(peaks)[-min(_CLICK_STEPS, len(peaks))]
    if not 0 < 2 * rest < peak:
        return False
    gains = np.pad(rest / np.maximum(peaks, rest), 1, constant_values=1)
    at_edges = np.minimum(gains[:-1], gains[1:])
    mono *= np.interp(np.arange(len(mono)), np.arange(len(at_edges)) * step, at_edges).astype(np.float32)
    return True


def fade_edges(mono: np.ndarray, sample_rate: int) -> None:
    """Fade five milliseconds at each end, in place, so that no cut clicks."""
    length = min(round(0.005 * sample_rate), len(mono) // 2)
    ramp = np.sin(np.linspace(0, np.pi / 2, length, dtype=np.float32)) ** 2
    mono[:length] *= ramp
    mono[len(mono) - length :] *= ramp[::-1]
