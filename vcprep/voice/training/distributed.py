"""Start or join the process group of a run with several ranks, one for each GPU."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist

from vcprep.errors import VcprepError
from vcprep.runtime.context import Context
from vcprep.runtime.parallel.local import ProcessExecutor
from vcprep.runtime.temporary import scratch_folder
from vcprep.voice.training.loop import Run
from vcprep.voice.training.plan import TrainingPlan
from vcprep.voice.training.ranks import ALONE, Ranks

_PREPARING = timedelta(days=2)  # under torchrun, the others wait while rank 0 extracts features


@contextmanager
def _joined(ranks: Ranks, method: str, timeout: timedelta) -> Iterator[Ranks]:
    # Gloo carries the small CPU messages, and everything where there is no NCCL, as on Windows.
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, method, timeout, ranks.world_size, ranks.rank)
    try:
        yield ranks
    except RuntimeError as error:
        if "gloo" not in str(error).lower() and not isinstance(error, dist.DistError):
            raise
        raise VcprepError(
            "Another training process has stopped. Run the same command again to go on from the last checkpoint."
        ) from error
    finally:
        dist.destroy_process_group()


def _torchrun_ranks() -> Ranks:
    return Ranks(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))


@contextmanager
def as_main_rank(plan: TrainingPlan, under_torchrun: bool) -> Iterator[Ranks]:
    """Gather the plan's other processes round this one: torchrun's, or new ones on this machine."""
    size = plan.settings.processes
    cards = plan.settings.cards or range(size)
    if size == 1:
        yield ALONE
    elif under_torchrun:
        with _joined(_torchrun_ranks(), "env://", _PREPARING) as ranks:
            _share(plan)
            yield ranks
    else:
        # They meet through a file and talk over the loopback interface, so nothing listens on the network.
        if Path("/sys/class/net/lo").exists():
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        with scratch_folder() as folder, closing(ProcessExecutor(size - 1, [{}] * size)) as others:
            method = Path(folder, "meeting").as_uri()
            followers = [
                others.submit(partial(_follow_here, plan, Ranks(rank, size, cards[rank]), method))
                for rank in range(1, size)
            ]
            try:
                with _joined(Ranks(0, size, cards[0]), method, timedelta(minutes=10)) as ranks:
                    yield ranks
            except VcprepError:
                for follower in followers:  # its own error says more than that it went away
                    if follower.done() and isinstance(cause := follower.exception(), VcprepError):
                        raise cause from None
                raise


def _follow_here(plan: TrainingPlan, ranks: Ranks, method: str) -> None:
    with _joined(ranks, method, timedelta(minutes=10)):
        Run(Context(), plan, ranks).train()


def follow_torchrun() -> None:
    """In every torchrun process but the first: wait for rank 0's plan, and help with it."""
    with _joined(_torchrun_ranks(), "env://", _PREPARING) as ranks:
        Run(Context(), _share(None), ranks).train()


def _share(plan: TrainingPlan | None) -> TrainingPlan:
    box = [plan]
    dist.broadcast_object_list(box, src=0, device=torch.device("cpu"))
    assert box[0] is not None
    return box[0]
