"""Several training processes, one for each GPU, that average their gradients at every step."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import torch.distributed as dist

from vcprep.errors import VcprepError
from vcprep.parallel.local import ProcessExecutor
from vcprep.voice.job import Job

_PREPARING = timedelta(days=2)  # under torchrun, the others wait while the leader extracts features


@dataclass(frozen=True)
class Team:
    rank: int
    size: int
    card: int  # torch's index of this process's card, if it trains on one

    @property
    def leads(self) -> bool:
        """Only the leader validates, reports and writes."""
        return self.rank == 0

    def device(self, name: str) -> torch.device:
        return torch.device("cuda", self.card) if self.size > 1 and name.startswith("cuda") else torch.device(name)

    def average(self, gradients: torch.Tensor) -> None:
        """DistributedDataParallel would do this inside the backward pass, which could then be no CUDA graph."""
        # Without NCCL they go through the CPU: gloo's own handling of CUDA tensors has crashed on Windows.
        shared = gradients if "nccl" in dist.get_backend() else gradients.cpu()
        dist.all_reduce(shared.div_(self.size))
        gradients.copy_(shared)

    def highest(self, value: int) -> int:
        if self.size == 1:
            return value
        shared = torch.tensor([value])
        dist.all_reduce(shared, dist.ReduceOp.MAX)
        return int(shared)

    def check_agreement(self, network: torch.nn.Module) -> None:
        if self.size > 1:
            own = round(1e6 * sum(float(weight.detach().abs().sum()) for weight in network.parameters()))
            if self.highest(own) + self.highest(-own) > 1e-4 * own:  # unlike cards may round a little differently
                raise VcprepError(
                    "The training processes ended with different weights. Give all the same version of torch."
                )


ALONE = Team(0, 1, 0)


@contextmanager
def _joined(team: Team, method: str, timeout: timedelta) -> Iterator[Team]:
    # Gloo carries the small CPU messages, and everything where there is no NCCL, as on Windows.
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, method, timeout, team.size, team.rank)
    try:
        yield team
    except RuntimeError as error:
        if "gloo" not in str(error).lower() and not isinstance(error, dist.DistError):
            raise
        raise VcprepError(
            "Another training process has stopped. Run the same command again to go on from the last checkpoint."
        ) from error
    finally:
        dist.destroy_process_group()


def _torchrun_team() -> Team:
    return Team(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))


@contextmanager
def leading(job: Job, under_torchrun: bool) -> Iterator[Team]:
    """Gather the job's other processes round this one: torchrun's, or new ones on this machine."""
    size = job.settings.processes
    cards = job.settings.cards or range(size)
    if size == 1:
        yield ALONE
    elif under_torchrun:
        with _joined(_torchrun_team(), "env://", _PREPARING) as team:
            _share(job)
            yield team
    else:
        # They meet through a file and talk over the loopback interface, so nothing listens on the network.
        if Path("/sys/class/net/lo").exists():
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        with TemporaryDirectory(prefix="vcprep-") as folder, closing(ProcessExecutor(size - 1, [{}] * size)) as others:
            method = Path(folder, "meeting").as_uri()
            followers = [
                others.submit(partial(_follow_here, job, Team(rank, size, cards[rank]), method))
                for rank in range(1, size)
            ]
            try:
                with _joined(Team(0, size, cards[0]), method, timedelta(minutes=10)) as team:
                    yield team
            except VcprepError:
                for follower in followers:  # its own error says more than that it went away
                    if follower.done() and isinstance(cause := follower.exception(), VcprepError):
                        raise cause from None
                raise


def _follow_here(job: Job, team: Team, method: str) -> None:
    from vcprep.voice.loop import Run

    with _joined(team, method, timedelta(minutes=10)):
        Run(job, team).train()


def follow_torchrun() -> None:
    """In every torchrun process but the first: wait for the leader's job, and help with it."""
    from vcprep.voice.loop import Run

    with _joined(_torchrun_team(), "env://", _PREPARING) as team:
        Run(_share(None), team).train()


def _share(job: Job | None) -> Job:
    box = [job]
    dist.broadcast_object_list(box, src=0, device=torch.device("cpu"))
    assert box[0] is not None
    return box[0]
