"""A process's rank in distributed training, and the collective operations that the ranks use."""

from dataclasses import dataclass

import torch
import torch.distributed as dist

from vcprep.errors import VcprepError


@dataclass(frozen=True)
class Ranks:
    rank: int
    world_size: int
    card: int  # torch's index of this process's card, if it trains on one
    nccl: dist.ProcessGroup | None = None

    @property
    def is_main(self) -> bool:
        """Only rank 0 validates, reports and writes."""
        return self.rank == 0

    def device(self, name: str) -> torch.device:
        has_own_card = self.world_size > 1 and name.startswith("cuda")
        return torch.device("cuda", self.card) if has_own_card else torch.device(name)

    def average(self, gradients: torch.Tensor) -> None:
        """Average gradients in place. DistributedDataParallel does so in the backward pass, which rules out graphs."""
        # Without NCCL they go through the CPU: gloo's own handling of CUDA tensors has crashed on Windows.
        shared = gradients if self.nccl else gradients.cpu()
        dist.all_reduce(shared.div_(self.world_size), group=self.nccl)
        gradients.copy_(shared)

    def all_reduce_max(self, value: int) -> int:
        if self.world_size == 1:
            return value
        shared = torch.tensor([value])
        dist.all_reduce(shared, dist.ReduceOp.MAX)
        return int(shared)

    def check_agreement(self, network: torch.nn.Module) -> None:
        """Raise if the ranks' weights differ by more than unlike cards' rounding explains."""
        if self.world_size == 1:
            return
        own = round(1e6 * sum(float(weight.detach().abs().sum()) for weight in network.parameters()))
        if self.all_reduce_max(own) + self.all_reduce_max(-own) > 1e-4 * own:
            raise VcprepError(
                "The training processes ended with different weights. Give all the same version of torch."
            )


SINGLE_PROCESS = Ranks(0, 1, 0)
