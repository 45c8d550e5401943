"""Estimate a recording's real bandwidth, ignoring what upsampling or an encoder put above it."""

import numpy as np

from vcprep.audio.spectra import rfft
from vcprep.audio.windows import sliding_max, sliding_mean

_QUANTISATION_POWER = 1 / 12 / 32768**2
_LOWEST_HZ = 2400
_MIRRORED = 0.15  # a correlation, beyond what few frames give by chance
_CLIFF_HZ, _CLIFF_DB, _SURE_CLIFF_DB, _LEVEL_DB = 350, 20, 27, 4


def bandwidth_hz(power: np.ndarray, sample_rate: int) -> int:
    """Return the highest frequency that holds real sound, from power spectra (frames, bins)."""
    spectrum = np.convolve(power[1:-1].mean(0), np.ones(5) / 5, "same")
    bin_hz = sample_rate / 2 / (len(spectrum) - 1)
    floor = max(1e-7 * spectrum.max(), 8 * _QUANTISATION_POWER)  # rounding noise and leakage
    highest = np.flatnonzero(spectrum >= min(floor, spectrum.max()))[-1]
    edges = [*_mirror(power[1:-1], bin_hz), *_cliffs(power[1:-1], bin_hz)]
    lowest = min((edge for edge in edges if _LOWEST_HZ / bin_hz < edge < 0.8 * highest), default=highest)
    return int(round(lowest * bin_hz, -2))


def _mirror(power: np.ndarray, bin_hz: float) -> list[float]:
    """Return the lowest bin, if any, about which the spectrum is mirrored, as crude upsampling leaves it."""
    level = power.sum(1)
    detail = np.log(power[level >= np.median(level)]).T
    if detail.shape[1] < 6:
        return []
    # Without what is the same in each frame, such as a held note, or in neighbouring bins, such as a syllable.
    detail -= detail.mean(1, keepdims=True)
    detail = detail[2:-2] - (detail[:-4] + detail[4:]) / 2
    detail /= detail.std(1, keepdims=True) + 1e-6
    spectra = rfft(np.pad(detail.T, ((0, 0), (0, (2 << len(detail).bit_length()) - len(detail)))))
    products = np.fft.irfft((spectra**2).mean(0))[: 2 * len(detail) - 1]
    pairs = len(detail) - np.abs(np.arange(len(products)) - len(detail) + 1)
    correlation = np.where(pairs * bin_hz > 2 * _LOWEST_HZ, products / pairs, 0)
    # Harmonics are symmetric about each other too, but never about one bin alone.
    beside = np.maximum(np.roll(wide := sliding_max(correlation, 31), 21), np.roll(wide, -21))
    sure = np.flatnonzero((correlation > _MIRRORED + 3 / detail.shape[1]) & (correlation > 2 * beside))
    # Images that fold back at the new rate make weaker mirrors, some of them a little lower than the true one.
    return [max(sure[sure < 1.5 * sure[0]], key=correlation.__getitem__) / 2 + 2] if len(sure) else []


def _cliffs(power: np.ndarray, bin_hz: float) -> list[int]:
    """Return the bins at which the spectrum falls as steeply as a low-pass filter, with only noise beyond."""
    level_db, reach = 10 * np.log10(sliding_mean(power.mean(0), 3)), max(3, round(_CLIFF_HZ / bin_hz))
    beyond_db = np.maximum.accumulate(level_db[::-1])[::-1]
    falls_db = np.pad(level_db[:-reach] - beyond_db[reach:], (reach, 0))
    return [
        end
        for end in np.flatnonzero(falls_db > _CLIFF_DB).tolist()
        # Above the last formant a voice may fall nearly as steeply, but then goes on falling.
        if falls_db[end] > _SURE_CLIFF_DB or beyond_db[end] - np.median(level_db[end : end + 4 * reach]) < _LEVEL_DB
    ]
