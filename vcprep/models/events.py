"""Speech, singing and music, every 10 ms: FireRedVAD's audio event model."""

from functools import cache
from typing import Any

import numpy as np

from vcprep.models import store
from vcprep.models.onnx_graph import Graph, constants

SPEECH, SINGING, MUSIC = range(3)
MUSIC_LIKELY = 0.28  # as the mean over some seconds
_VOICE_LIKELY = 0.3
_BLOCKS = 7
_USUAL_LOG_POWER, _MOST_LIFT, _LOG_FLOOR = 24.0, 8.0, 7.0  # in the filter bank's natural logarithms


def detect_events(bank: np.ndarray) -> np.ndarray:
    """Turn a filter bank (frames, 80) into probabilities (frames, 3), which do not exclude each other."""
    mean, deviation = _statistics()
    return _network().run(None, {"bank": ((bank - mean) / deviation).T[None, :, None]})[0][0, :, 0].T


@cache
def _statistics() -> tuple[np.ndarray, np.ndarray]:
    # A Kaldi matrix of doubles: the sums with their count last, and then the sums of squares.
    matrix = store.path_of(store.EVENT_STATISTICS).read_bytes()[-2 * 81 * 8 :]
    sums, squares = np.frombuffer(matrix, "<f8").reshape(2, 81)
    mean = sums[:80] / sums[80]
    deviation = np.sqrt(squares[:80] / sums[80] - mean**2)
    return mean.astype(np.float32), deviation.astype(np.float32)


@cache
def _network() -> Any:
    """The makers' layers, each as a 2-D convolution, for which ONNX Runtime has its fastest kernels."""
    stored, graph = constants(store.path_of(store.EVENTS).read_bytes()), Graph({"bank": (1, 80, 1, "frames")})
    matrices = (array for name, array in stored.items() if "MatMul" in name)  # in the order of their layers

    def dense(x: str, name: str | None = None) -> str:
        biases = [stored[f"model.{name}.bias"]] if name else []
        return graph("Conv", x, next(matrices).T[..., None, None], *biases)

    def memory(x: str, name: str) -> str:
        """Add to each frame those behind and ahead of it, in one filter."""
        behind, ahead = (stored[f"model.dfsmn.{name}.{way}_filter.weight"] for way in ("lookback", "lookahead"))
        taps, now = np.concatenate([behind, ahead], 2), behind.shape[2] - 1
        taps[..., now] += 1
        return graph("Conv", x, taps[:, None], group=len(taps), pads=(0, now, 0, ahead.shape[2]))

    x = graph("Relu", dense("bank", "dfsmn.fc1.0"))
    x = memory(graph("Relu", dense(x, "dfsmn.fc2.0")), "fsmn1")
    for block in range(_BLOCKS):
        inner = dense(graph("Relu", dense(x, f"dfsmn.fsmns.{block}.fc1.0")))
        x = graph("Add", x, memory(inner, f"fsmns.{block}.fsmn"))
    return graph.session(graph("Sigmoid", dense(graph("Relu", dense(x, "dfsmn.dnns.0")), "out")))


def events_of(bank: np.ndarray) -> np.ndarray:
    """Detect events after raising the level: the model misses speech that is very quiet, or has empty bands."""
    loud = np.percentile(np.log(np.exp(bank).sum(1)), 95)
    return detect_events(np.logaddexp(bank + np.clip(_USUAL_LOG_POWER - loud, 0, _MOST_LIFT), np.float32(_LOG_FLOOR)))


def is_voice(events: np.ndarray) -> np.ndarray:
    return events[:, SPEECH] + events[:, SINGING] > _VOICE_LIKELY
