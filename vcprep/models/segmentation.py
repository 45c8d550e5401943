"""Speaker turns and overlap within windows of 10 s: pyannote's segmentation-3.0."""

from functools import cache
from typing import Any

import numpy as np

from vcprep.models import store
from vcprep.models.filterbank import HOP

WINDOW_FRAMES = 1000
LOCAL_SPEAKERS = 3  # their numbers mean nothing from one window to the next
SILENCE, ALONE, OVERLAP = 0, slice(1, 4), 4
_STEP, _FIRST_CENTRE = 270, 495  # of the model's own frames, in samples
_FEWEST_SAMPLES = 8000
_BATCH = 5  # a larger one takes more memory and no less time


def segment(windows: np.ndarray) -> np.ndarray:
    """(windows, samples) at 16 kHz -> probabilities (windows, 10 ms frames, 5), which sum to 1.

    They are of silence, of each local speaker alone, and of any two at once.
    """
    padded = np.pad(windows, ((0, 0), (0, max(0, _FEWEST_SAMPLES - windows.shape[1]))))
    batches = (padded[first : first + _BATCH, None] for first in range(0, len(padded), _BATCH))
    powerset = np.exp(np.concatenate([_session().run(None, {"input_values": batch})[0] for batch in batches]))
    powerset[..., OVERLAP] = powerset[..., OVERLAP:].sum(-1)
    nearest = np.rint(((np.arange(windows.shape[1] // HOP) + 0.5) * HOP - _FIRST_CENTRE) / _STEP).astype(int)
    return powerset[:, nearest.clip(0, powerset.shape[1] - 1), : OVERLAP + 1]


@cache
def _session() -> Any:
    return store.onnx_session(store.path_of(store.SEGMENTATION))
