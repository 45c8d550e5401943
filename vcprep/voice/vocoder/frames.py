"""The columns that every vocoder's frames have, one frame to 10 ms.

A frame holds log amplitudes, then shares from 0 to 1, then its pitch and level. The network predicts the first two.
"""

import numpy as np

RATE_HZ = 44100
HOP = 441
FRAMES_PER_CONTENT = 2
REFERENCE_LUFS = -23.0  # the level at which a clip is analysed
SPEECH_DB = -45  # in a clip at that level

BANDS_HZ = 700 * np.expm1(np.linspace(0, np.log1p(RATE_HZ / 2 / 700), 128))  # even in mel
BAND_SHARES = np.gradient(BANDS_HZ) / (RATE_HZ / 2)  # of the whole spectrum

ENVELOPE = slice(0, 128)  # natural log of amplitude, of pulses and noise together
LOG_F0, VOICING, LEVEL_DB = -3, -2, -1


def frame_count(samples: int, sample_rate: int) -> int:
    return FRAMES_PER_CONTENT * (samples * 50 // sample_rate + 1)


def interpolation(from_hz: np.ndarray, to_hz: np.ndarray) -> np.ndarray:
    """(from, to): the matrix that reads a row of bands at other frequencies."""
    places = np.interp(to_hz, from_hz, np.arange(len(from_hz)))
    return np.maximum(0, 1 - np.abs(places - np.arange(len(from_hz))[:, None])).astype(np.float32)


def speech_sum(content: np.ndarray, level_db: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the sum and the count of the content vectors in speech. Their mean mostly encodes the speaker."""
    loud = np.flatnonzero(level_db[::FRAMES_PER_CONTENT][: len(content)] > SPEECH_DB)[::3]
    return 3 * content[loud].sum(0, dtype=np.float32), 3 * len(loud)
