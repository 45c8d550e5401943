"""Speech, singing and music, every 10 ms: FireRedVAD's audio event model."""

from functools import cache
from typing import Any

import numpy as np

from vcprep.models import store

SPEECH, SINGING, MUSIC = range(3)
MUSIC_LIKELY = 0.28  # as the mean over some seconds
_VOICE_LIKELY = 0.3
_USUAL_LOG_POWER, _MOST_LIFT, _LOG_FLOOR = 24.0, 8.0, 7.0  # in the filter bank's natural logarithms


def detect_events(bank: np.ndarray) -> np.ndarray:
    """Turn a filter bank (frames, 80) into probabilities (frames, 3), which do not exclude each other."""
    session, mean, deviation = _load()
    return session.run(None, {"feat": ((bank - mean) / deviation)[None]})[0][0]


@cache
def _load() -> tuple[Any, np.ndarray, np.ndarray]:
    # A Kaldi matrix of doubles: the sums with their count last, and then the sums of squares.
    matrix = store.path_of(store.EVENT_STATISTICS).read_bytes()[-2 * 81 * 8 :]
    sums, squares = np.frombuffer(matrix, "<f8").reshape(2, 81)
    mean = sums[:80] / sums[80]
    deviation = np.sqrt(squares[:80] / sums[80] - mean**2)
    return store.onnx_session(store.path_of(store.EVENTS)), mean.astype(np.float32), deviation.astype(np.float32)


def events_of(bank: np.ndarray) -> np.ndarray:
    """Detect events after raising the level: the model misses speech that is very quiet, or has empty bands."""
    loud = np.percentile(np.log(np.exp(bank).sum(1)), 95)
    return detect_events(np.logaddexp(bank + np.clip(_USUAL_LOG_POWER - loud, 0, _MOST_LIFT), np.float32(_LOG_FLOOR)))


def is_voice(events: np.ndarray) -> np.ndarray:
    return events[:, SPEECH] + events[:, SINGING] > _VOICE_LIKELY
