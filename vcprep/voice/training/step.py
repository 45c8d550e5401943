"""The arithmetic of one training step. On a GPU it only queues work, and never synchronises."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vcprep.voice.model.network import RANDOM_LOCK, Network
from vcprep.voice.model.voice import arrays_of, tensors_under
from vcprep.voice.training.batches import Batch
from vcprep.voice.training.graphs import Graphed
from vcprep.voice.training.muon import Muon, lerp_all
from vcprep.voice.training.state import State

_HALF_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
_MATRICES = ("content_in.weight", "upsample.weight", "expand.weight", "shrink.weight")


@dataclass(frozen=True)
class StepMode:
    """Whether a device uses fused optimisers and CUDA graphs."""

    fused: bool = False  # the device itself decides to skip a step, in a fused optimiser; otherwise the host asks it
    graphs: bool = False

    @classmethod
    def best_for(cls, device: torch.device) -> "StepMode":
        # A CPU has no queue to keep full, and the fused optimiser of MPS cannot skip in every supported torch.
        return cls(fused=device.type in ("cuda", "xpu"), graphs=device.type == "cuda")


class Stepper:
    def __init__(
        self,
        network: Network,
        state: State,
        device: torch.device,
        mode: StepMode,
        average_over_ranks: Callable[[Tensor], None] | None = None,
    ) -> None:
        self.network, self.state, self.device, self.mode = network.to(device).train(), state, device, mode
        # The exponential moving average (EMA) of the weights is what is validated and used. It does what a decaying
        # rate would do, but needs no end fixed in advance, so training can stop anywhere and go on later.
        self.ema = copy.deepcopy(network).requires_grad_(False).eval()
        self._weights, self._ema_weights = list(network.parameters()), list(self.ema.parameters())
        self._average_over_ranks = average_over_ranks

        # One buffer at one address: a graph needs that, and it is cleared or sent to other ranks in one go.
        self._gradients = torch.zeros(sum(weight.numel() for weight in self._weights), device=device)
        for weight, part in zip(self._weights, self._gradients.split([w.numel() for w in self._weights]), strict=True):
            weight.grad = part.view_as(weight)
        self._loss, self._ema_share, rate = (torch.zeros((), device=device) for _ in range(3))

        named = dict(network.named_parameters())
        matrices = [named.pop(name) for name in list(named) if name.endswith(_MATRICES)]
        adam = torch.optim.AdamW(
            named.values(),
            betas=(0.9, 0.98),
            weight_decay=0,
            foreach=not mode.fused,
            fused=mode.fused,
            capturable=mode.fused and device.type == "cuda",
        )
        self._muon = Muon(matrices, weight_decay=0.25)
        self.optimisers: list[torch.optim.Optimizer] = [adam, self._muon]
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate if mode.fused else 0.0
        self.reset()

    def reset(self) -> None:
        """Take up a new precision or micro-batch from the state. Graphs of the old ones are freed."""
        # Small gradients would vanish in fp16. The scale halves at an overflow, and doubles after a run without one.
        self.scaler = torch.amp.GradScaler(
            self.device.type, self.state.loss_scale, growth_interval=500, enabled=self.state.precision == "fp16"
        )
        on_fast_cpu = (self.device.type, self.state.precision) == ("cpu", "bf16")  # a card has TF32 for this
        self._muon.products = torch.bfloat16 if on_fast_cpu else torch.float32
        self.graphs = [Graphed(work, self.device, enabled=self.mode.graphs) for work in (self._backward, self._update)]

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the weights, their average and the optimisers' moments, as a checkpoint names them."""
        arrays = arrays_of(self.network.state_dict(), "network") | arrays_of(self.ema.state_dict(), "average")
        for index, optimiser in enumerate(self.optimisers):
            for number, moments in optimiser.state_dict()["state"].items():
                arrays |= arrays_of(moments, f"optimiser{index}.{number}")
        return arrays

    def load_moments(self, arrays: dict[str, np.ndarray]) -> None:
        """Restore the optimisers from a checkpoint's arrays."""
        for index, optimiser in enumerate(self.optimisers):
            moments: dict[int, dict[str, Tensor]] = {}
            for name, tensor in tensors_under(arrays, f"optimiser{index}").items():
                number, _, moment = name.partition(".")
                moments.setdefault(int(number), {})[moment] = tensor
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})

    def backward(self, batch: Batch, seed: int) -> None:
        """Compute the batch's gradients. Nothing else changes, so it can be retried after a failure."""
        with RANDOM_LOCK:
            if self.device.type == "cuda":
                torch.cuda.manual_seed(seed)  # seeding every kind of device would take as long as the step
            else:
                torch.manual_seed(seed)
            self.graphs[0](*batch.uploaded(self.device))

    def update(self) -> Tensor:
        """Apply the gradients, unless one is not finite. Returns the loss, on the device: NaN for a skipped step."""
        if self._average_over_ranks:
            self._average_over_ranks(self._gradients)
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        rate = self.state.schedule.rate_at(self.state.step)
        share = min(1.0, self.state.schedule.averaging / self.state.step)
        if self.mode.fused:
            for optimiser in self.optimisers:
                optimiser.param_groups[0]["lr"].fill_(rate)
            self._ema_share.fill_(share)
            self.graphs[1]()
        elif torch.nn.utils.clip_grad_norm_(self._weights, 1.0).isfinite():
            for optimiser in self.optimisers:
                optimiser.param_groups[0]["lr"] = rate
            self._apply(share)
        else:
            self._loss.fill_(torch.nan)
        self.scaler.update()
        return self._loss.clone()

    def _backward(self, *batch: Tensor) -> None:
        """Accumulate gradients over micro-batches."""
        self._gradients.zero_()
        self._loss.zero_()
        half = _HALF_TYPES.get(self.state.precision)
        for part in zip(*(tensor.split(self.state.micro_batch) for tensor in batch), strict=True):
            with torch.autocast(self.device.type, half, cache_enabled=False) if half else nullcontext():
                loss = self.network(*Batch(*part).on(self.device)) * (len(part[0]) / len(batch[0]))
            self.scaler.scale(loss).backward()
            self._loss += loss.detach()

    def _update(self) -> None:
        norm = self._gradients.norm()
        skip = ~norm.isfinite()  # the same in every rank, since the gradients are shared
        self._gradients.div_(norm.clamp(min=1.0)).masked_fill_(skip, 0)
        self._loss.masked_fill_(skip, torch.nan)
        for optimiser in self.optimisers:
            optimiser.found_inf = skip.float()  # type: ignore[attr-defined]  # as GradScaler tells a fused optimiser
        self._apply(self._ema_share * ~skip)

    @torch.no_grad()
    def _apply(self, ema_share: float | Tensor) -> None:
        for optimiser in self.optimisers:
            optimiser.step()
        lerp_all(self._ema_weights, self._weights, ema_share)  # type: ignore[arg-type]
