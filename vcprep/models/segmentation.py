"""Speaker turns and overlap within windows of 10 s: pyannote's segmentation-3.0."""

from functools import cache
from typing import Any

import numpy as np

from vcprep.models import store
from vcprep.models.filterbank import HOP
from vcprep.models.onnx_graph import Graph, constants

WINDOW_FRAMES = 1000
LOCAL_SPEAKERS = 3  # their numbers mean nothing from one window to the next
SILENCE, ALONE, OVERLAP = 0, slice(1, 4), 4
_STEP, _FIRST_CENTRE = 270, 495  # of the model's own frames, in samples
_FEWEST_SAMPLES = 8000
_HIDDEN = 128
_BATCH = 5  # a larger one takes more memory and no less time


def segment(windows: np.ndarray, *, in_int8: bool = False) -> np.ndarray:
    """(windows, samples) at 16 kHz -> probabilities (windows, 10 ms frames, 5), which sum to 1.

    They are of silence, of each local speaker alone, and of any two at once. In int8 they move by 0.002 on average,
    and a single window takes 0.6 of the time.
    """
    padded = np.pad(windows, ((0, 0), (0, max(0, _FEWEST_SAMPLES - windows.shape[1]))))
    batches = (padded[first : first + _BATCH, None] for first in range(0, len(padded), _BATCH))
    powerset = np.exp(np.concatenate([_session(in_int8).run(None, {"samples": batch})[0] for batch in batches]))
    powerset[..., OVERLAP] = powerset[..., OVERLAP:].sum(-1)
    nearest = np.rint(((np.arange(windows.shape[1] // HOP) + 0.5) * HOP - _FIRST_CENTRE) / _STEP).astype(int)
    return powerset[:, nearest.clip(0, powerset.shape[1] - 1), : OVERLAP + 1]


@cache
def _session(in_int8: bool) -> Any:
    """The makers' layers, with 2-D convolutions, for which ONNX Runtime has its fastest kernels."""
    stored = constants(store.path_of(store.SEGMENTATION).read_bytes())
    graph = Graph({"samples": ("batch", 1, "length")})

    def normalize(x: str, name: str) -> str:
        return graph("InstanceNormalization", x, stored[f"sincnet.{name}.weight"], stored[f"sincnet.{name}.bias"])

    x = graph("Unsqueeze", normalize("samples", "wav_norm1d"), np.array([2], np.int64))
    for layer in range(3):
        if layer:
            weight, bias = (stored[f"sincnet.conv1d.{layer}.{part}"] for part in ("weight", "bias"))
            x = graph("Conv", x, weight[:, :, None], bias)
        else:
            x = graph("Abs", graph("Conv", x, stored["/sincnet/conv1d.0/Concat_2_output_0"][:, None], strides=(1, 10)))
        x = graph("LeakyRelu", normalize(graph("MaxPool", x, kernel_shape=(1, 3), strides=(1, 3)), f"norm1d.{layer}"))
    x = graph("Transpose", graph("Squeeze", x, np.array([2], np.int64)), perm=(2, 0, 1))
    for number in (783, 826, 869, 912):
        x = _recur(graph, x, *(stored[f"onnx::LSTM_{number + part}"] for part in range(3)), in_int8=in_int8)
        x = graph("Reshape", graph("Transpose", x, perm=(0, 2, 1, 3)), np.array([0, 0, -1], np.int64))
    x = graph("Transpose", x, perm=(1, 0, 2))
    for number, name in ((915, "linear.0"), (916, "linear.1"), (917, "classifier")):
        x = graph("Add", graph("MatMul", x, stored[f"onnx::MatMul_{number}"]), stored[f"{name}.bias"])
        x = graph("LogSoftmax" if name == "classifier" else "LeakyRelu", x)
    return graph.session(x)


def _recur(graph: Graph, x: str, bias: np.ndarray, *weights: np.ndarray, in_int8: bool) -> str:
    """Add an LSTM in both directions. `weights` are the input's and the state's, each (2, gates, inputs)."""
    if not in_int8:
        return graph("LSTM", x, *weights, bias, direction="bidirectional", hidden_size=_HIDDEN)
    scales = [np.abs(each).max(2) / 63 for each in weights]  # 7 bits, or sums would saturate on a CPU without VNNI
    rounded = [np.rint(w / s[..., None]).astype(np.int8).swapaxes(1, 2) for w, s in zip(weights, scales, strict=True)]
    zeros = np.zeros(scales[0].shape, np.int8)
    inputs = x, *rounded, bias, "", "", "", "", scales[0], zeros, scales[1], zeros
    return graph("com.microsoft.DynamicQuantizeLSTM", *inputs, direction="bidirectional", hidden_size=_HIDDEN)
