"""The encoders' layers. Matrix products run in `dtype`; sums and norms stay in fp32, which costs little."""

from collections.abc import Callable
from functools import cache
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from vcprep.models.encoders import int8
from vcprep.models.encoders.weights import Weights

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.float32}
Layer = Callable[[Tensor], Tensor]
_ROWS_HINT = 400


class Network(Protocol):
    def front(self, clip: Tensor) -> Tensor:
        """Turn one clip (samples,) into (frames, width). It normalises over the clip, so padding would change it."""

    def layers(self, hidden: Tensor, mask: Tensor | None) -> list[Tensor]:
        """Run the transformer on (batch, frames, width), and return the chosen layers. `mask` is False on padding."""


@cache
def has_onednn(dtype: torch.dtype) -> bool:
    """Return whether torch's private oneDNN operators exist and work for this type. They are not promised to stay."""
    try:
        weight = torch.ops.mkldnn._reorder_linear_weight(torch.ones(16, 16, dtype=dtype), _ROWS_HINT)
        found = torch.ops.mkldnn._linear_pointwise(torch.ones(2, 16, dtype=dtype), weight, None, "gelu", [], "none")
    except (AttributeError, RuntimeError):
        return False
    return bool((found == 16).all())


class Linear:
    """A linear layer. With bf16 or AVX-512 it uses oneDNN: torch's default is half as fast there, on AMD's CPUs."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, *, gelu: bool = False) -> None:
        self._dtype, self._gelu = dtype, gelu
        self._weight, self._bias = weight.to(dtype).contiguous(), None if bias is None else bias.to(dtype)
        gains = dtype == torch.bfloat16 or (
            dtype == torch.float32 and torch.backends.cpu.get_cpu_capability() == "AVX512"
        )
        self._is_packed = weight.device.type == "cpu" and gains and has_onednn(dtype)
        if self._is_packed:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, _ROWS_HINT)

    def __call__(self, rows: Tensor) -> Tensor:
        rows = rows.to(self._dtype)
        if self._is_packed:
            after, variant = ("gelu", "none") if self._gelu else ("none", "")
            return torch.ops.mkldnn._linear_pointwise(rows.contiguous(), self._weight, self._bias, after, [], variant)
        product = F.linear(rows, self._weight, self._bias)
        return F.gelu(product) if self._gelu else product


def _product(weights: Weights, weight: Tensor, bias: Tensor | None, *, gelu: bool = False) -> Layer:
    if weights.quantizes and weight.shape[1] % int8.BLOCK == 0:
        return int8.QuantizedLinear(weight, bias, gelu=gelu)
    return Linear(weight, bias, weights.dtype, gelu=gelu)


def linear(weights: Weights, name: str, *, gelu: bool = False) -> Layer:
    return _product(weights, weights[f"{name}.weight"], weights.get(f"{name}.bias"), gelu=gelu)


def joined_linear(weights: Weights, attention: str, letters: str) -> Layer:
    """Join several of an attention's projections, such as "qkv", into one linear layer."""
    parts = [f"{attention}.{letter}_proj" for letter in letters]
    weight = torch.cat([weights[f"{part}.weight"] for part in parts])
    biases = [weights.get(f"{part}.bias") for part in parts]
    bias = torch.cat([weight.new_zeros(len(weight) // len(parts)) if each is None else each for each in biases])
    return _product(weights, weight, bias)


class Convolution:
    """A convolution and GELU over (..., frames, channels), as one matrix product over the flattened windows."""

    def __init__(self, weights: Weights, name: str, stride: int) -> None:
        weight = weights[f"{name}.weight"]
        self.kernel, self.stride = weight.shape[2], stride
        self._product = Linear(weight.transpose(1, 2).flatten(1), weights.get(f"{name}.bias"), weights.dtype, gelu=True)

    def __call__(self, frames: Tensor) -> Tensor:
        channels = frames.shape[-1]
        windows = frames.flatten(-2).unfold(-1, self.kernel * channels, self.stride * channels)
        return self._product(windows.flatten(0, -2)).unflatten(0, windows.shape[:-1])


class Norm:
    def __init__(self, weights: Weights, name: str, epsilon: float) -> None:
        self._weight, self._bias, self._epsilon = weights[f"{name}.weight"], weights[f"{name}.bias"], epsilon

    def __call__(self, hidden: Tensor) -> Tensor:
        return F.layer_norm(hidden.float(), hidden.shape[-1:], self._weight, self._bias, self._epsilon)


class Attention:
    def __init__(self, weights: Weights, name: str, heads: int) -> None:
        self._all, self._out = joined_linear(weights, name, "qkv"), linear(weights, f"{name}.out_proj")
        self._heads = heads

    def __call__(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        query, key, value = self._all(hidden).unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        if mask is None and query.device.type == "cpu" and query.dtype == torch.bfloat16:
            attended = _attend_in_cache(query, key, value)
        else:
            attended = F.scaled_dot_product_attention(query, key, value, None if mask is None else mask[:, None, None])
        return self._out(attended.transpose(1, 2).flatten(2))


def _attend_in_cache(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attend over (batch, heads, frames, width) three heads at a time. torch's kernel gains nothing from bf16."""
    # Softmax ignores what all of a row's scores share. Without it they are smaller, and lose less in rounding.
    parts = (query * query.shape[3] ** -0.5, key - key.mean(2, keepdim=True), value)
    groups = zip(*(part.flatten(0, 1).contiguous().split(3) for part in parts), strict=True)
    return torch.cat([(q @ k.mT).softmax(-1) @ v for q, k, v in groups]).unflatten(0, query.shape[:2])
