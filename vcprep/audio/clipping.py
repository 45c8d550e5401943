"""Detect clipping, even where an encoder or a resampler has since blurred the flat tops."""

import numpy as np

from vcprep.audio.spectra import rfft
from vcprep.audio.windows import sliding_max

_STEP = 0.005  # of the histogram, in natural logarithms of amplitude
_EDGES = np.arange(-1.2, 0.45, _STEP)  # about the highest crests
_NARROW, _WIDE = 8, 20  # steps: 4% and 10%
_LOWEST_CEILING = 130  # in steps: above it there may be overshoot, or a louder passage
_CRESTS = 12
_BLOCK, _MARGIN = 8192, 1024
_TAPER = np.interp(np.arange(_BLOCK), [0, _MARGIN // 2, _BLOCK - _MARGIN // 2, _BLOCK], [0, 1, 1, 0]).astype(np.float32)
_SINE_PEAK = 2.9  # the histogram peak of a pure sine
# A logistic regression of `_features`, on speech and singing that was clipped or only limited, and then encoded.
_WEIGHTS, _THRESHOLD = np.array([-2.0, 4.1, 1.3, 1.9, 8.9]), 7.5


def clipping_score(mono: np.ndarray, sample_rate: int) -> float:
    """Return a score that is above 0 for clipped audio. A held note can score as high, as its crests are alike."""
    narrow, _, syllables, *_ = features = _features(mono, sample_rate)
    is_sharp = syllables > 0 and narrow > np.log(_SINE_PEAK)  # light clipping, which is only a little blurred
    return round(max(float(features @ _WEIGHTS - _THRESHOLD), 1 if is_sharp else -np.inf), 1)


def _features(mono: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return the regression's inputs, as logarithms.

    They are the worse polarity's narrow and wide histogram peaks and syllable count, the other polarity's wide peak,
    and how far the crests fall short of their envelope.
    """
    frames = mono[: len(mono) // (hop := sample_rate // 100) * hop].reshape(-1, hop)
    worse, other = sorted((_polarity_features(each) for each in (frames, -frames)), key=lambda side: -side[1])
    # A limiter turns the whole wave down. Clipping takes only the crests, which a quarter turn of phase brings back.
    quadrature = _quadrature(mono)[: frames.size].reshape(frames.shape)
    envelopes = np.sqrt((frames**2 + quadrature**2).max(1))
    loudest = np.argsort(envelopes)[-_CRESTS:]
    lost = np.log((envelopes[loudest] + 1e-6) / (np.abs(frames[loudest]).max(1) + 1e-6)).mean()
    return np.array([*np.log([*worse, other[1]]), lost])


def _quadrature(mono: np.ndarray) -> np.ndarray:
    """The Hilbert transform, in blocks: NumPy transforms several short rows far faster than one long one."""
    step = _BLOCK - 2 * _MARGIN
    blocks = np.lib.stride_tricks.sliding_window_view(np.pad(mono, (_MARGIN, _BLOCK)), _BLOCK)[::step]
    return np.fft.irfft(-1j * rfft(blocks * _TAPER))[:, _MARGIN:-_MARGIN].ravel()


def _polarity_features(frames: np.ndarray) -> tuple[float, float, int]:
    """Return the positive samples' narrow and wide histogram peaks, and how many syllables reach the wide one."""
    crests = frames.max(1)
    top = max(float(np.sort(crests)[-3:][0]), 1e-6)
    below = np.append(0, np.histogram(np.log(frames[frames > 0.3 * top] / top), _EDGES)[0].cumsum())
    (narrow, _), (wide, level) = (_histogram_peak(below, width, frames.shape[1] / 44) for width in (_NARROW, _WIDE))
    syllable = np.cumsum(sliding_max(crests, 3) < 0.7 * top * level)
    syllables = len(np.unique(syllable[crests > top * level]))
    return narrow + 0.1, wide + 0.1, min(max(syllables, 1), _CRESTS)


def _histogram_peak(below: np.ndarray, width: int, chance: float) -> tuple[float, float]:
    """Find the amplitude at which samples pile up. Returns their ratio to those around it, and that amplitude.

    `below` counts the samples under each edge. `chance` is a count too small to mean anything.
    """
    at = np.arange(_LOWEST_CEILING, len(below) - 1 - width)
    under, above = (below[at] - below[at - 2 * width]) / 2, below[-1] - below[at + width]
    ratios = (below[at + width] - below[at]) / (under + above + chance)
    return float(ratios.max()), float(np.exp(_EDGES[at[ratios.argmax()]]))
