"""The columns of a vocoder frame, of which there is one every 10 ms.

A frame holds log amplitudes, then shares from 0 to 1, then its pitch and level. The network predicts the first two.
"""

from dataclasses import dataclass

import numpy as np

RATE_HZ = 44100
HOP = 441
FRAMES_PER_CONTENT = 2
REFERENCE_LUFS = -23.0  # the level at which a clip is analysed
SPEECH_DB = -45  # in a clip at that level

BANDS_HZ = 700 * np.expm1(np.linspace(0, np.log1p(RATE_HZ / 2 / 700), 128))  # even in mel
BAND_SHARES = np.gradient(BANDS_HZ) / (RATE_HZ / 2)  # of the whole spectrum
FLOOR_HZ = np.array([20.0, 40, 60, 80, 100, 125, 155, 195, 250, 320, 400, 500])
BANDS_PER_APERIODICITY = 4
APERIODICITY_HZ = BANDS_HZ.reshape(-1, BANDS_PER_APERIODICITY).mean(1)
PERIODICITY_EDGES_HZ = np.array([50, 600, 1300, 2200, 3300, 4600, 6200, 8500, 12000])

ENVELOPE = slice(0, 128)  # natural log of amplitude, of pulses and noise together
LOG_F0, VOICING, LEVEL_DB = -3, -2, -1
# The second vocoder's:
FLOOR = slice(128, 140)  # log amplitude of the noise alone, low down, where the envelope shows only the first harmonic
APERIODICITY = slice(140, 172)  # the amplitude that does not repeat from period to period, against that of noise
# The first vocoder's:
PERIODICITY = slice(128, 136)  # likeness of one period to the next


@dataclass(frozen=True)
class Layout:
    amplitudes: slice
    shares: slice

    @property
    def columns(self) -> int:
        return self.shares.stop + 3


# By the vocoder's version. A model keeps the vocoder that it was begun with.
LAYOUTS = {1: Layout(ENVELOPE, PERIODICITY), 2: Layout(slice(0, FLOOR.stop), APERIODICITY)}
VOCODER = 2
COLUMNS = LAYOUTS[VOCODER].columns


def vocoder_of(frames: np.ndarray) -> int:
    return next(version for version, layout in LAYOUTS.items() if layout.columns == frames.shape[-1])


def frame_count(samples: int, sample_rate: int) -> int:
    return FRAMES_PER_CONTENT * (samples * 50 // sample_rate + 1)


def interpolation(from_hz: np.ndarray, to_hz: np.ndarray) -> np.ndarray:
    """(from, to): the matrix that reads a row of bands at other frequencies."""
    places = np.interp(to_hz, from_hz, np.arange(len(from_hz)))
    return np.maximum(0, 1 - np.abs(places - np.arange(len(from_hz))[:, None])).astype(np.float32)


def speech_sum(content: np.ndarray, level_db: np.ndarray) -> tuple[np.ndarray, int]:
    """The sum of the content vectors where there is speech, and their number. Their mean is mostly the speaker."""
    loud = np.flatnonzero(level_db[::FRAMES_PER_CONTENT][: len(content)] > SPEECH_DB)[::3]
    return 3 * content[loud].sum(0, dtype=np.float32), 3 * len(loud)
