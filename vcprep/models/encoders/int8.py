"""Linear layers in 8-bit integers, which a CPU without bf16 multiplies twice as fast as floats.

Rounding to so few values is ruined by the few channels that are far larger than the rest. So a clip's mean is taken
out and multiplied exactly, and a Hadamard rotation of both sides spreads what is left over each block of channels.
"""

from functools import cache, reduce

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 32
_LARGEST_WEIGHT = 63  # without VNNI, two products are summed in 16 bits


@cache
def _rotation() -> Tensor:
    return reduce(torch.kron, [torch.tensor([[1.0, 1], [1, -1]])] * (BLOCK.bit_length() - 1)) / BLOCK**0.5


def _rotated(rows: Tensor) -> tuple[Tensor, Tensor]:
    """(n, channels) -> the same rotated, and each row's largest magnitude as (n, 1)."""
    rows = (rows.reshape(-1, BLOCK) @ _rotation()).view(rows.shape)
    return rows, torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_(min=1e-9)


class QuantizedLinear:
    def __init__(self, weight: Tensor, bias: Tensor | None, *, gelu: bool = False) -> None:
        self._weight, self._gelu = weight.half(), gelu
        self._bias = weight.new_zeros(len(weight)) if bias is None else bias
        rotated, largest = _rotated(weight)
        self._steps, self._zeros = largest[:, 0] / _LARGEST_WEIGHT, torch.zeros(len(weight), dtype=torch.long)
        rounded = rotated.div_(self._steps[:, None]).round_().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(rounded, None)

    def __call__(self, frames: Tensor) -> Tensor:
        """(..., channels), all of one clip."""
        rows = frames.flatten(0, -2)
        mean = rows.mean(0).half()
        rows, largest = _rotated(rows - mean.float())
        steps = largest / 127
        rounded = rows.div_(steps).add_(128.5).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self._packed, self._steps, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self._weight.mv(mean) + self._bias, product, steps, out=product)
        return (F.gelu(product) if self._gelu else product).unflatten(0, frames.shape[:-1])


def works() -> bool:
    """Return whether torch's private operators for this exist, and give the right product at the extremes."""
    rows = torch.zeros(2, BLOCK)
    rows[:, 0] = torch.tensor([1, -1])
    try:
        return torch.allclose(QuantizedLinear(rows, None)(rows), rows @ rows.T, atol=0.02)
    except (AttributeError, RuntimeError):
        return False
