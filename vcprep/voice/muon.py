"""Muon: momentum whose matrix is made orthogonal before each step.

`torch.optim.Muon` works in bf16, which CPUs and older cards only emulate, and slowly.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC = (3.4445, -4.7750, 2.0315)  # drives every singular value towards 1 in a few rounds
_ROUNDS = 4


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        alike: dict[tuple[int, ...], list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for weight in group["params"]:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            direction = weight.grad.lerp(self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            wide = (weight, direction) if weight.shape[0] <= weight.shape[1] else (weight.T, direction.T)
            alike[tuple(wide[0].shape)].append(wide)
        for (_, columns), pairs in alike.items():  # one product for all of a shape: a GPU's time goes into launches
            updates = _orthogonalise(torch.stack([direction for _, direction in pairs]))
            for (weight, _), update in zip(pairs, updates, strict=True):
                # Scaled to the size of an AdamW step, so that both can share one learning rate.
                weight.mul_(1 - group["lr"] * group["weight_decay"]).add_(
                    update, alpha=-group["lr"] * 0.2 * columns**0.5
                )


def _orthogonalise(wide: Tensor) -> Tensor:
    a, b, c = _QUINTIC
    wide = wide / (wide.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(_ROUNDS):
        gram = wide @ wide.mT
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide
