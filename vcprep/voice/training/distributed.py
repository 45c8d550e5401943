"""Start or join the process group of a run with several ranks, one for each GPU."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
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
from vcprep.voice.training.ranks import SINGLE_PROCESS, Ranks

_STARTING = timedelta(minutes=10)
_PREPARING = timedelta(days=2)  # under torchrun, the others wait while rank 0 extracts features


@contextmanager
def _process_group(ranks: Ranks, rendezvous: Path | None) -> Iterator[None]:
    """Join a Gloo process group through the `rendezvous` file, or else at torchrun's address."""
    # A store, because torch does not unquote a file:// address, and a temporary folder may have a space in its name.
    store = dist.FileStore(str(rendezvous), ranks.world_size) if rendezvous else None
    timeout = _STARTING if rendezvous else _PREPARING
    dist.init_process_group("gloo", timeout=timeout, world_size=ranks.world_size, rank=ranks.rank, store=store)
    try:
        yield
    except RuntimeError as error:
        if "gloo" not in str(error).lower() and not isinstance(error, dist.DistError):
            raise
        raise VcprepError(
            "Another training process has stopped. Run the same command again to go on from the last checkpoint."
        ) from error
    finally:
        dist.destroy_process_group()


def _with_nccl(ranks: Ranks, plan: TrainingPlan) -> Ranks:
    """Add an NCCL group for CUDA. Its card is named, since torch 2.15 would connect at once on the rank's number."""
    device = ranks.device(plan.settings.device)
    if device.type != "cuda" or not dist.is_nccl_available():
        return ranks
    torch.cuda.set_device(device)
    return replace(ranks, nccl=dist.new_group(backend="nccl", device_id=device))


def _torchrun_ranks() -> Ranks:
    return Ranks(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), int(os.environ["LOCAL_RANK"]))


@contextmanager
def as_main_rank(plan: TrainingPlan, under_torchrun: bool) -> Iterator[Ranks]:
    """Form the process group with this process as rank 0. Outside torchrun, the other ranks are started here."""
    size = plan.settings.processes
    cards = plan.settings.cards or range(size)
    if size == 1:
        yield SINGLE_PROCESS
    elif under_torchrun:
        with _process_group(ranks := _torchrun_ranks(), None):
            yield _with_nccl(ranks, _broadcast(plan))
    else:
        # The rendezvous is a file and the ranks use the loopback interface, so nothing listens on the network.
        if Path("/sys/class/net/lo").exists():
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        with scratch_folder() as folder, closing(ProcessExecutor(size - 1, [{}] * size)) as others:
            rendezvous = Path(folder, "meeting")
            followers = [
                others.submit(partial(_follow_locally, plan, Ranks(rank, size, cards[rank]), rendezvous))
                for rank in range(1, size)
            ]
            try:
                with _process_group(ranks := Ranks(0, size, cards[0]), rendezvous):
                    yield _with_nccl(ranks, plan)
            except VcprepError:
                for follower in followers:  # its own error says more than that it went away
                    if follower.done() and isinstance(cause := follower.exception(), VcprepError):
                        raise cause from None
                raise


def _follow_locally(plan: TrainingPlan, ranks: Ranks, rendezvous: Path) -> None:
    with _process_group(ranks, rendezvous):
        Run(Context(), plan, _with_nccl(ranks, plan)).train()


def follow_torchrun() -> None:
    """In every torchrun process but the first: wait for rank 0's plan, and help with it."""
    with _process_group(ranks := _torchrun_ranks(), None):
        Run(Context(), plan := _broadcast(None), _with_nccl(ranks, plan)).train()


def _broadcast(plan: TrainingPlan | None) -> TrainingPlan:
    box = [plan]
    dist.broadcast_object_list(box, src=0, device=torch.device("cpu"))
    assert box[0] is not None
    return box[0]
