"""Clipping whose flat tops an encoder or a resampler has since blurred."""

from typing import NamedTuple

import numpy as np

from vcprep.audio.spectra import rfft
from vcprep.audio.windows import sliding_max

_STEP = 0.005  # of the histogram, in natural logarithms of amplitude
_EDGES = np.arange(-1.2, 0.45, _STEP)  # about the highest crests
_NARROW, _WIDE = 8, 20  # steps: 4% and 10%
_LOWEST_CEILING = 130  # in steps: above it there may be overshoot, or a louder passage
_CRESTS = 12
_SHARPEST_CREST = 2.9  # a sine's pile
# A logistic regression of `_signs`, on speech and singing that was clipped or only limited, and then encoded.
_WEIGHTS, _BAR = np.array([-2.0, 4.1, 1.3, 1.9, 8.9]), 7.5


class _Pile(NamedTuple):
    ratio: float  # of the samples at one level, to those just under it and all above it
    level: float


def clipping_score(mono: np.ndarray, sample_rate: int) -> float:
    """Above 0, it was clipped. One held note can score as high, since all its crests are alike."""
    narrow, _, syllables, *_ = signs = _signs(mono, sample_rate)
    is_sharp = syllables > 0 and narrow > np.log(_SHARPEST_CREST)  # light clipping, which is only a little blurred
    return round(max(float(signs @ _WEIGHTS - _BAR), 1 if is_sharp else -np.inf), 1)


def _signs(mono: np.ndarray, sample_rate: int) -> np.ndarray:
    """Logarithms of: the narrow and the wide pile on the worse side, the syllables that reach it, the other side's
    pile, and how far the crests fall short of their envelope."""
    frames = mono[: len(mono) // (hop := sample_rate // 100) * hop].reshape(-1, hop)
    worse, other = sorted((_side(each) for each in (frames, -frames)), key=lambda side: -side[1])
    # A limiter turns the whole wave down. Clipping takes only the crests, which a quarter turn of phase brings back.
    turned = np.fft.irfft(-1j * rfft(mono, 1 << len(mono).bit_length()))[: frames.size].reshape(frames.shape)
    envelopes = np.sqrt((frames**2 + turned**2).max(1))
    loudest = np.argsort(envelopes)[-_CRESTS:]
    lost = np.log((envelopes[loudest] + 1e-6) / (np.abs(frames[loudest]).max(1) + 1e-6)).mean()
    return np.array([*np.log([*worse, other[1]]), lost])


def _side(frames: np.ndarray) -> tuple[float, float, int]:
    """Of the positive samples: the narrow pile, the wide one, and how many syllables reach that."""
    crests = frames.max(1)
    top = max(float(np.sort(crests)[-3:][0]), 1e-6)
    below = np.append(0, np.histogram(np.log(frames[frames > 0.3 * top] / top), _EDGES)[0].cumsum())
    narrow, wide = (_pile(below, width, frames.shape[1] / 44) for width in (_NARROW, _WIDE))
    syllable = np.cumsum(sliding_max(crests, 3) < 0.7 * top * wide.level)
    syllables = len(np.unique(syllable[crests > top * wide.level]))
    return narrow.ratio + 0.1, wide.ratio + 0.1, min(max(syllables, 1), _CRESTS)


def _pile(below: np.ndarray, width: int, chance: float) -> _Pile:
    """`below` counts the samples under each edge. So many as `chance` mean nothing."""
    at = np.arange(_LOWEST_CEILING, len(below) - 1 - width)
    under, above = (below[at] - below[at - 2 * width]) / 2, below[-1] - below[at + width]
    ratios = (below[at + width] - below[at]) / (under + above + chance)
    return _Pile(float(ratios.max()), float(np.exp(_EDGES[at[ratios.argmax()]])))
