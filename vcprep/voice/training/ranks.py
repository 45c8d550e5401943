"""One process's place among those that train together, and what they say to each other."""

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
        return (
            torch.device("cuda", self.card) if self.world_size > 1 and name.startswith("cuda") else torch.device(name)
        )

    def average(self, gradients: torch.Tensor) -> None:
        """DistributedDataParallel would do this inside the backward pass, which could then be no CUDA graph."""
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
        if self.world_size > 1:
            own = round(1e6 * sum(float(weight.detach().abs().sum()) for weight in network.parameters()))
            if (
                self.all_reduce_max(own) + self.all_reduce_max(-own) > 1e-4 * own
            ):  # unlike cards may round a little differently
                raise VcprepError(
                    "The training processes ended with different weights. Give all the same version of torch."
                )


ALONE = Ranks(0, 1, 0)
