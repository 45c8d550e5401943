"""Muon: momentum whose matrix is made orthogonal before each step.

`torch.optim.Muon` always works in bf16, which most CPUs and older cards only emulate, and slowly.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC = (3.4445, -4.7750, 2.0315)  # drives every singular value towards 1 in a few rounds
_ROUNDS = 4


def lerp_all(tensors: list[Tensor], ends: list[Tensor], share: float | Tensor) -> None:
    """Move each tensor a share of the way to its end. Unlike torch's own, it accepts the share as a device tensor."""
    if isinstance(share, Tensor):
        gaps = torch._foreach_sub(ends, tensors)
        torch._foreach_mul_(gaps, share)
        torch._foreach_add_(tensors, gaps)
    else:
        torch._foreach_lerp_(tensors, ends, share)


class Muon(torch.optim.Optimizer):
    """Like torch's fused optimisers, it accepts its learning rate and `found_inf` as tensors on the device."""

    found_inf: Tensor | None = None  # 1 to skip; the gradients must then be zero
    products = torch.float32

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        weights, taken = group["params"], 1 if self.found_inf is None else 1 - self.found_inf
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        gradients, momenta = [weight.grad for weight in weights], [self.state[weight]["momentum"] for weight in weights]
        lerp_all(momenta, gradients, taken * (1 - _MOMENTUM))
        alike: dict[tuple[int, ...], list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for weight, direction in zip(weights, torch._foreach_lerp(gradients, momenta, _MOMENTUM), strict=True):
            wide = (weight, direction) if weight.shape[0] <= weight.shape[1] else (weight.T, direction.T)
            alike[tuple(wide[0].shape)].append(wide)
        rate = taken * group["lr"]
        torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])
        for (_, columns), pairs in alike.items():  # one product for all of a shape: a GPU's time goes into launches
            targets, directions = [weight for weight, _ in pairs], torch.stack([each for _, each in pairs])
            updates = _orthogonalise(directions.to(self.products)).float()
            size = -rate * 0.2 * columns**0.5  # that of an AdamW step, so that both can share one learning rate
            if isinstance(size, Tensor):
                updates, size = updates * size, 1
            torch._foreach_add_(targets, updates.unbind(), alpha=size)


def _orthogonalise(wide: Tensor) -> Tensor:
    a, b, c = _QUINTIC
    wide = wide / (wide.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(_ROUNDS):
        gram = wide @ wide.mT
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide
