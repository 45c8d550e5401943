"""Speaker embeddings: the CAM++ network, written as matrix products.

The same lines run on NumPy, so that a worker needs no torch, and on torch where there is a GPU. Segments of any length
lie end to end with a gap between them, so nothing is padded and each comes out as it would alone.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from vcprep.models import store
from vcprep.runtime import files
from vcprep.runtime.cache import cache_file
from vcprep.runtime.parallel.executor import batches

DIMENSIONS = 192
LONGEST_FRAMES = 200  # up to here, the network's pooling over segments is a plain mean
_GAP = 4  # the reach of its widest kernel
_CPU_FRAMES, _GPU_FRAMES = 700, 30_000  # at once: on a CPU, what stays in its cache
_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers, and their dilation
_GROWTH = 32
Array = Any  # NumPy's or torch's


def embed(segments: Sequence[np.ndarray], device: str | None = None) -> np.ndarray:
    """Filter banks, each (4 to 200, 80) -> (n, 192), of unit length. `device` is torch's; None is NumPy."""
    network, limit = _network(device), _GPU_FRAMES if device else _CPU_FRAMES
    found = np.concatenate([np.zeros((0, DIMENSIONS), np.float32), *map(network, batches(segments, len, limit))])
    return found / np.linalg.norm(found, axis=1, keepdims=True)


@cache
def _network(device: str | None) -> "_Network":
    if not device:
        return _Network(_weights(), np, np.asarray, lambda *shape: np.zeros(shape, np.float32))
    import torch

    return _Network(
        _weights(), torch, lambda a: torch.tensor(a, device=device), lambda *s: torch.zeros(s, device=device)
    )


def unpack() -> None:
    """Convert the weights into the cache before the workers start, or each of them would load torch to do it."""
    if not cache_file("models", store.SPEAKERS.sha256).exists():
        _weights()


def _weights() -> dict[str, np.ndarray]:
    """Return the weights as arrays. The makers' file needs torch to open, so they are kept in the cache."""
    path = cache_file("models", store.SPEAKERS.sha256)
    with suppress(OSError, SafetensorError):
        return load(path.read_bytes())
    import torch

    tensors = torch.load(store.path_of(store.SPEAKERS), map_location="cpu", weights_only=True)
    arrays = {name: tensor.contiguous().numpy() for name, tensor in tensors.items() if tensor.ndim}
    with suppress(OSError):
        files.write_bytes(path, save(arrays), durable=True)
    return arrays


class _Network:
    def __init__(
        self, stored: dict[str, np.ndarray], xp: Any, to_device: Callable[..., Array], zeros: Callable[..., Array]
    ) -> None:
        self._stored, self._xp, self._to_device, self._zeros = stored, xp, to_device, zeros
        self._norm, self._layer = cache(self._norm_of), cache(self._layer_of)

    def _scale_and_shift(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a batch normalisation's scale and shift, as (channels, 1) each."""
        get = self._stored.get
        scale = get(f"{name}.weight", 1) / np.sqrt(self._stored[f"{name}.running_var"] + np.float32(1e-5))
        return scale[:, None], (get(f"{name}.bias", 0) - scale * self._stored[f"{name}.running_mean"])[:, None]

    def _norm_of(self, name: str) -> tuple[Array, ...]:
        return tuple(map(self._to_device, self._scale_and_shift(name)))

    def _layer_of(self, name: str, norm: str | None = None) -> tuple[Array, Array]:
        """A convolution and its normalisation in one: (taps in time x out, taps in frequency x in), and (out, 1)."""
        weight = self._stored.pop(f"{name}.weight")
        weight = weight if weight.ndim == 4 else weight[:, :, None]
        bias = self._stored.get(f"{name}.bias", np.zeros(len(weight), np.float32))[:, None]
        if norm:
            scale, bias = self._scale_and_shift(norm)
            weight = weight * scale[..., None, None]
        return self._to_device(
            np.ascontiguousarray(weight.transpose(3, 0, 2, 1)).reshape(weight.shape[3] * len(weight), -1)
        ), self._to_device(bias)

    def _convolve(self, x: Array, layer: tuple[Array, Array], dilation: int = 1) -> Array:
        """(in, T) -> (out, T). All taps are one product, whose parts are then moved in time and added."""
        taps = (layer[0] @ x).reshape(-1, len(layer[1]), x.shape[1])
        out = taps[middle := len(taps) // 2]
        for tap in range(1, middle + 1):
            out[:, tap * dilation :] += taps[middle - tap][:, : -tap * dilation]
            out[:, : -tap * dilation] += taps[middle + tap][:, tap * dilation :]
        out += layer[1]
        return out

    def _conv2d(
        self, x: Array, name: str, norm: str, mask: Array, stride: int = 1, skip: Callable[[int], Array] | None = None
    ) -> Array:
        """A 3 by 3 convolution and its ReLU on (1 + frequencies + 1, channels, T), whose outer rows are zero."""
        layer, rows = self._layer(name, norm), (len(x) - 2) // stride
        out = self._zeros(rows + 2, len(layer[1]), x.shape[2])
        for row in range(rows):
            summed = self._convolve(x[stride * row : stride * row + 3].reshape(-1, x.shape[2]), layer)
            if skip:
                summed += skip(row)
            self._xp.multiply(self._relu(summed), mask, out=out[row + 1])
        return out

    def _residual(self, x: Array, name: str, mask: Array, stride: int) -> Array:
        def skip(row: int) -> Array:
            if stride == 1:
                return x[row + 1]
            return self._convolve(x[2 * row + 1], self._layer(f"{name}.shortcut.0", f"{name}.shortcut.1"))

        inner = self._conv2d(x, f"{name}.conv1", f"{name}.bn1", mask, stride)
        return self._conv2d(inner, f"{name}.conv2", f"{name}.bn2", mask, skip=skip)

    def _activate(self, x: Array, name: str) -> Array:
        scale, shift = self._norm(f"{name}.batchnorm")
        x = x * scale
        x += shift
        return self._relu(x)

    def _relu(self, x: Array) -> Array:
        """Apply ReLU in place, against a row of zeros: NumPy takes twice as long against a scalar."""
        return self._xp.maximum(x, self._zeros(1, x.shape[1]), out=x)

    def __call__(self, segments: Sequence[np.ndarray]) -> np.ndarray:
        starts = np.cumsum([0, *(len(each) + len(each) % 2 + _GAP for each in segments)])
        bank, membership = np.zeros((82, 1, starts[-1]), np.float32), np.zeros((len(segments), starts[-1]), np.float32)
        for index, (start, each) in enumerate(zip(starts, segments, strict=False)):
            bank[1:-1, 0, start : start + len(each)] = (each - each.mean(0)).T
            membership[index, start : start + len(each)] = 1
        mask = self._to_device(membership.sum(0))
        x = self._conv2d(self._to_device(bank), "head.conv1", "head.bn1", mask)
        for name, stride in (("1.0", 2), ("1.1", 1), ("2.0", 2), ("2.1", 1)):
            x = self._residual(x, f"head.layer{name}", mask, stride)
        x = self._conv2d(x, "head.conv2", "head.bn2", mask, 2)[1:-1].swapaxes(0, 1).reshape(-1, starts[-1])
        x = self._convolve(x, self._layer("xvector.tdnn.linear", "xvector.tdnn.nonlinear.batchnorm"))[:, ::2].clip(
            min=0
        )

        membership = membership[:, ::2].copy()  # (segments, T), at the halved rate
        counts = membership.sum(1)
        mask, spread, pool = (
            self._to_device(membership.sum(0)),
            self._to_device(membership),
            self._to_device(membership.T / counts),
        )
        for number, (layers, dilation) in enumerate(_BLOCKS, 1):
            grown = self._zeros(len(x) + layers * _GROWTH, x.shape[1])
            grown[: len(x)] = x
            for index in range(layers):
                width, name = len(x) + index * _GROWTH, f"xvector.block{number}.tdnnd{index + 1}"
                inner = self._activate(grown[:width], f"{name}.nonlinear1")
                inner = self._convolve(inner, self._layer(f"{name}.linear1", f"{name}.nonlinear2.batchnorm"))
                inner = self._relu(inner) * mask
                context = self._convolve(2 * (inner @ pool), self._layer(f"{name}.cam_layer.linear1")).clip(min=0)
                gate = 0.5 + 0.5 * self._xp.tanh(self._convolve(context, self._layer(f"{name}.cam_layer.linear2")) / 2)
                local = self._convolve(inner, self._layer(f"{name}.cam_layer.linear_local"), dilation)
                grown[width : width + _GROWTH] = local * (gate @ spread)
            name = f"xvector.transit{number}"
            x = self._convolve(self._activate(grown, f"{name}.nonlinear"), self._layer(f"{name}.linear"))
        mean = (x := self._activate(x, "xvector.out_nonlinear")) @ pool
        deviation = (((x - mean @ spread) ** 2 @ pool) * self._to_device(counts / (counts - 1))) ** 0.5
        last = self._layer("xvector.dense.linear", "xvector.dense.nonlinear.batchnorm")
        return np.array(self._convolve(self._xp.concatenate([mean, deviation]), last).T.tolist(), np.float32)
