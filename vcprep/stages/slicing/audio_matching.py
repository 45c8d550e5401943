"""Where a recording that has changed still sounds as it did, judged by its old clips and its new ones.

The clips are the evidence, so slicing stores nothing for this and pays nothing. Waveforms are compared, since another
take of the same words has much the same levels; and only their low end, which compression leaves in phase.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vcprep.audio import wav
from vcprep.dataset.records import Clip

_BAND_HZ, _RATE_HZ = 3000, 12000  # more samples than the band needs, so that a lag between two of them matters little
_FRAME = _RATE_HZ // 100
_SLACK = 2 * _FRAME
_WINDOW_S, _SOUGHT_S = 1.0, 4.0
_ALIKE = 0.75  # as a correlation
_QUIET_DB = -15  # under the clip's level: a pause, whose noise a codec replaces
_LEAST_SHARE = 0.2  # of a window's energy that must lie in new clips
_CANDIDATES = 3
ClipFile = tuple[Clip, Path]


class Unchanged(NamedTuple):
    """A part of the old recording, in its seconds, that the new one has too."""

    start: float
    end: float
    shift_s: float  # to the same sound in the new one


@dataclass
class _Window:
    first: int  # in samples, from the recording's start
    stop: int
    shift: int | None = None


class _Sound:
    """A recording as far as its clips have it, with silence between them."""

    def __init__(self, clips: Sequence[ClipFile]) -> None:
        self._clips, self.samples = clips, lru_cache(4)(self._load)
        self.firsts = [round(clip.start * _RATE_HZ) for clip, _ in clips]
        self.stops = [round(clip.end * _RATE_HZ) for clip, _ in clips]

    def _load(self, index: int) -> np.ndarray:
        clip, path = self._clips[index]
        low = wav.resample(wav.read_clip(path, _BAND_HZ), _BAND_HZ, _RATE_HZ)
        return low * np.float32(10 ** (-clip.gain_db / 20))

    def read(self, first: int, stop: int) -> np.ndarray:
        sound = np.zeros(stop - first)
        for index in range(bisect_right(self.stops, first), bisect_left(self.firsts, stop)):
            at = self.firsts[index] - first
            part = self.samples(index)[max(0, -at) : len(sound) - at]
            sound[max(0, at) :][: len(part)] = part
        return sound

    @cached_property
    def envelope(self) -> np.ndarray:
        step, end = 6000 * _FRAME, self.stops[-1] + _FRAME
        return np.concatenate([_envelope(self.read(at, min(at + step, end))) for at in range(0, end, step)])

    def windows(self) -> Iterator[_Window]:
        for index, first in enumerate(self.firsts):
            samples = self.samples(index)
            least = np.square(samples).mean() * 10 ** (_QUIET_DB / 10)
            for part in np.array_split(samples, max(1, round(len(samples) / _RATE_HZ / _WINDOW_S))):
                if np.square(part).mean() > least:
                    yield _Window(first, first + len(part))
                first += len(part)


def unchanged_stretches(old: Sequence[ClipFile], new: Sequence[ClipFile], end_s: float) -> list[Unchanged]:
    """Return the unchanged parts in order. Sound with no clip goes with its neighbours, up to the old `end_s`."""
    if not (old and new):
        return []
    before, after = _Sound(old), _Sound(new)
    windows, shift, misses = list(before.windows()), 0, 0
    for index, window in enumerate(windows):
        if _fit(before, after, window, shift) is not None:
            window.shift, misses = shift, 0
            continue
        misses += 1
        # A search goes through the whole recording, so they grow rarer while they fail.
        if (misses < 8 or misses.bit_count() == 1) and (found := _search(before, after, window)) is not None:
            for earlier in windows[index + 1 - misses : index + 1]:
                earlier.shift = None if _fit(before, after, earlier, found) is None else found
            if abs(found - shift) < 2 * _SLACK:  # a codec's delay, which the last shift was near enough to at times
                for earlier in windows[:index]:
                    earlier.shift = found if earlier.shift == shift else earlier.shift
            shift, misses = found, 0
    runs = [list(run) for _, run in groupby(windows, lambda window: window.shift)]
    edges = [0, *((one[-1].stop + two[0].first) / 2 / _RATE_HZ for one, two in pairwise(runs)), end_s]
    return [
        Unchanged(edges[index], edges[index + 1], run[0].shift / _RATE_HZ)
        for index, run in enumerate(runs)
        if run[0].shift is not None and len(run) >= min(2, len(windows))  # one held note can match by chance
    ]


def _fit(before: _Sound, after: _Sound, window: _Window, shift: int) -> int | None:
    """Return the exact shift, if the new recording has the window at about this one."""
    old = before.read(window.first, window.stop)
    new = after.read(window.first + shift - _SLACK, window.stop + shift + _SLACK)
    # Other cuts, or the recording's new end, may leave a part of the window out.
    energy, shared = old @ old, _slide(np.asarray(new != 0, float), old**2)
    scale = np.sqrt(np.maximum(shared * _slide(new**2, np.ones(len(old))), 1e-30))
    likeness = np.abs(_slide(new, old)) / scale * (shared > _LEAST_SHARE * energy)
    return shift + int(likeness.argmax()) - _SLACK if likeness.max() > _ALIKE else None


def _search(before: _Sound, after: _Sound, window: _Window) -> int | None:
    """Return the window's shift, comparing waveforms wherever in the new recording the levels match best."""
    sought = _envelope(before.read(window.first, window.first + round(_SOUGHT_S * _RATE_HZ)))
    sought, levels = sought - sought.mean(), np.pad(after.envelope, len(sought))
    ones = np.ones(len(sought))
    spread = _slide(levels**2, ones) - _slide(levels, ones) ** 2 / len(sought)
    likeness = _slide(levels, sought) / np.sqrt(np.maximum(spread, 1e-3 * spread.max() + 1e-30))
    for _ in range(_CANDIDATES):
        best = int(likeness.argmax())
        if (shift := _fit(before, after, window, (best - len(sought)) * _FRAME - window.first)) is not None:
            return shift
        likeness[max(0, best - 5) : best + 5] = -np.inf
    return None


def _envelope(sound: np.ndarray) -> np.ndarray:
    return np.square(sound[: len(sound) // _FRAME * _FRAME]).reshape(-1, _FRAME).mean(1) ** 0.25


def _slide(long: np.ndarray, short: np.ndarray) -> np.ndarray:
    """As `np.correlate`, by the FFT."""
    size = 1 << len(long).bit_length()
    return np.fft.irfft(np.fft.rfft(long, size) * np.fft.rfft(short, size).conj())[: len(long) - len(short) + 1]
