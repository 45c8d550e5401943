"""SwiftF0's network, arranged for speed.

Its file computes three spectrograms as matrix products, which takes nearly as long as the network. FFTs give the same.
Its layers have 12 channels, where ONNX Runtime convolves in blocks of 8 or 16. So two frames share a column of 24.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.resources import files
from itertools import pairwise
from typing import Any

import numpy as np

from vcprep.models.onnx_graph import Graph, constants

RATE_HZ, HOP = 16000, 256
_KNOWN_SHA256 = "6385e8c2ebc3872e82c9ff5946228de44cd3be77a750ea53698b7dbfe94b0a22"  # of the file whose names these are
# For each spectrogram: its window, and the places and values of its filters.
_FRONT = (("v41", "v123", "v124"), ("v161", "v241", "v242"), ("v262", "v342", "v343"))
# For each residual block: its two layers, and their dilation in frequency. A layer's bias follows its weight.
_BLOCKS = ((357, 361, 1), (366, 370, 17), (375, 379, 27), (384, 388, 40), (393, 397, 48), (402, 406, 2))
_BANDS, _PITCHES, _CHANNELS = 128, 95, 12
_LAST_BANDS = 108  # all that the last block needs
_BANDS_AT_ONCE = 16
_CONTEXT_FRAMES = 8  # the network reaches 7 each way, and one may be dropped to make an even number
_BLOCK_FRAMES = 640
_SILENT_PEAK = 1e-3  # on digital silence it outputs at random


def track(mono: np.ndarray) -> np.ndarray:
    """(samples,) float32 at 16 kHz -> (frames,) float32 in Hz, with 0 where unvoiced."""
    pitch_hz, confidence = _detector()(mono)
    return np.where(confidence >= 0.5, pitch_hz, 0).astype(np.float32)


@cache
def _detector() -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    model = files("swift_f0").joinpath("model.onnx").read_bytes()
    if hashlib.sha256(model).hexdigest() == _KNOWN_SHA256:
        return _Detector(model)
    from swift_f0 import SwiftF0

    whole = SwiftF0(threads=1, spin=False)
    return lambda mono: ((found := whole.detect(mono, RATE_HZ)).pitch_hz, found.confidence)


class _Detector:
    def __init__(self, model: bytes) -> None:
        stored = constants(model)
        self._spectrograms = [_Spectrogram(*(stored[name] for name in names)) for names in _FRONT]
        self._group = 1 if _has_avx512() else 2
        self._network, self._voicing = cache(partial(_network, stored)), _voicing(stored)
        self._to_pitch, self._log_hz = stored["v425"].ravel(), stored["v455"]

    def __call__(self, mono: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, margin = max(1, len(mono) // HOP), max(len(each.window) for each in self._spectrograms)
        padded, found = np.pad(mono.astype(np.float32, copy=False), margin), np.empty((2, count))
        group = self._group if count > 2 * _CONTEXT_FRAMES else 1
        for first, start, stop, last in _blocks(count, group):
            stacked = np.stack([each(padded, margin + first * HOP, last - first) for each in self._spectrograms])
            found[:, start:stop] = np.array(self._detect(stacked, group))[:, start - first : stop - first]
        peaks = np.abs(padded[margin : margin + count * HOP]).reshape(count, HOP).max(1)
        return found[0], np.where(peaks < _SILENT_PEAK, 0, found[1])

    def _detect(self, stacked: np.ndarray, group: int) -> tuple[np.ndarray, np.ndarray]:
        """(3, bands, frames) -> pitch in Hz, and confidence."""
        frames = stacked.shape[2]
        columns = np.concatenate([stacked[..., phase::group] for phase in range(group)])
        inside = np.ones((1, group * _CHANNELS, 1, columns.shape[2] + 1), np.float32)
        inside[:, :_CHANNELS, :, 0] = inside[:, _CHANNELS:, :, -1] = 0
        hidden, peaks = (
            np.moveaxis(each.reshape(group, 4, -1, frames // group), 0, -1).reshape(4, -1, frames)
            for each in self._network(group).run(None, {"columns": columns[None], "inside": inside})
        )
        logits = np.pad(np.tensordot(self._to_pitch, hidden, 1), ((1, 1), (0, 0)), constant_values=-np.inf)
        around = logits.argmax(0) + np.arange(-1, 2)[:, None]
        weights = np.exp(np.take_along_axis(logits, around, 0) - logits.max(0), dtype=np.float64)
        log_hz = (weights * self._log_hz.take(around - 1, mode="clip")).sum(0) / weights.sum(0)
        summary = np.vstack([peaks[:, 0], stacked.mean((0, 1))])
        return np.exp(log_hz), self._voicing.run(None, {"summary": summary[None]})[0][0, 0]


def _blocks(count: int, group: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield each block's first frame of context, its own start and stop, and where its context ends.

    With its context, a block fills whole columns. A column past either end of the sound would change the result.
    """
    starts = [*range(0, max(1, count - _CONTEXT_FRAMES), _BLOCK_FRAMES), *[count - _CONTEXT_FRAMES] * (count % group)]
    for start, stop in pairwise([*starts, count]):
        last = count if stop == count else (stop + _CONTEXT_FRAMES) // group * group
        yield max(0, start - _CONTEXT_FRAMES), start, stop, last


class _Spectrogram:
    def __init__(self, window: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
        filters = np.zeros((places.max() // _BANDS + 1, _BANDS), np.float32)
        filters.flat[places] = values
        self.window, self._filters = window, []
        for some in np.split(filters.T, _BANDS // _BANDS_AT_ONCE):  # each band is only a few bins wide
            used = np.flatnonzero(some.any(0))
            self._filters.append((bins := slice(used[0], used[-1] + 1), some[:, bins].copy()))

    def __call__(self, mono: np.ndarray, centre: int, count: int) -> np.ndarray:
        """Return the logarithms (bands, count) of frames from the one around sample `centre`."""
        frames = np.lib.stride_tricks.sliding_window_view(mono[centre - len(self.window) // 2 :], len(self.window))
        parts = np.array_split(frames[: count * HOP : HOP], 1 + count // 64)  # that stay in the CPU's cache
        magnitude = np.concatenate([np.abs(np.fft.rfft(part * self.window, norm="forward")) for part in parts])
        bands = np.concatenate([filters @ magnitude[:, bins].T for bins, filters in self._filters])
        return np.log(bands * len(self.window) + np.float32(1e-8))


def _has_avx512() -> bool:
    """There the blocks are of 16 channels, which one frame fills better than two."""
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    return any(name.startswith(("AVX512", "X86_V4")) for name in extensions.get("found", ()))


def _network(stored: dict[str, np.ndarray], group: int) -> Any:
    """The convolutions, on `group` frames in each column. Gives the last layer, and its peaks for the voicing."""
    graph = Graph({"columns": (1, group * len(_FRONT), _BANDS, "width"), "inside": (1, "channels", 1, "wider")})

    def convolve(x: str, number: int, dilation: int = 1, lags: tuple[int, int] = (0, 0)) -> str:
        weight, bias = stored[f"v{number}"], stored[f"v{number + 1}"]
        if group == 1:
            weight, bias = (np.pad(a, [(0, 4 * (size == _CHANNELS)) for size in a.shape]) for a in (weight, bias))
        weight, before, after = _grouped(weight, group, *lags)
        reach = dilation * (weight.shape[2] // 2)
        return graph(
            "Conv", x, weight, np.tile(bias, group), dilations=(dilation, 1), pads=(reach, before, reach, after)
        )

    def lowest(x: str, bands: int) -> str:
        return graph("Slice", x, *np.array([[0], [bands], [2]], np.int64))

    x = graph("Relu", convolve("columns", 353))
    for first, second, dilation in _BLOCKS:
        x = lowest(x, _LAST_BANDS) if first == _BLOCKS[-1][0] else x
        # With the inner layer a frame late, three frames' taps span two columns and not three.
        lag = (group - 1) * (stored[f"v{first}"].shape[3] > 1)
        inner = graph("Relu", convolve(x, first, dilation, (0, lag)))
        inner = graph("Mul", inner, "inside") if lag else inner
        x = graph("Relu", graph("Add", x, convolve(inner, second, dilation, (lag, 0))))
    x = lowest(graph("Relu", convolve(x, 413)), _PITCHES)
    return graph.session(x, graph("MaxPool", convolve(x, 417), kernel_shape=(_PITCHES, 1)))


def _grouped(weight: np.ndarray, group: int, lag_in: int, lag_out: int) -> tuple[np.ndarray, int, int]:
    """Rewrite (out, in, bands, frames) for columns of `group` frames. Also returns the padding before and after.

    In a tensor that lags, each column begins a frame earlier, and there is one column more.
    """
    outputs, inputs, bands, taps = weight.shape
    before, after = -((lag_in - lag_out - taps // 2) // group), (group - 1 + lag_in - lag_out + taps // 2) // group
    grouped = np.zeros((group, outputs, group, inputs, bands, before + 1 + after), np.float32)
    for frame, tap in np.ndindex(group, taps):
        column, phase = divmod(frame + lag_in - lag_out + tap - taps // 2, group)
        grouped[frame, :, phase, :, :, before + column] = weight[..., tap]
    return grouped.reshape(group * outputs, group * inputs, bands, -1), before, after + lag_out - lag_in


def _voicing(stored: dict[str, np.ndarray]) -> Any:
    graph = Graph({"summary": (1, 5, "frames")})
    hidden = graph("Relu", graph("Conv", "summary", stored["v430"], stored["v431"], pads=(1, 1)))
    return graph.session(graph("Sigmoid", graph("Conv", hidden, stored["v434"], stored["v435"])))
