"""Start workers for a pretrained torch model: one on each card, or a few threads round each copy on the cores."""

import math
import os
from dataclasses import replace
from functools import cache

from vcprep.models.hub import Precision
from vcprep.runtime.context import Context
from vcprep.runtime.machine.devices import Device, choose_device
from vcprep.runtime.machine.limits import usable_cores
from vcprep.runtime.machine.record import Gpu
from vcprep.runtime.parallel.local import SINGLE_THREADED, ProcessExecutor
from vcprep.runtime.parallel.workers import Workers
from vcprep.stages.features.precision import card_precision

MOST_THREADS = 4  # that share one model, each with work of its own. More would wait for the interpreter.
_LEAST_VRAM_GB = 1.5


def card_workers(context: Context, device: Device) -> ProcessExecutor:
    roomy = [card for card in device.gpus if card[1].vram_free_gb >= _LEAST_VRAM_GB] or device.gpus[:1]
    cards = roomy[: context.workers.jobs]
    return ProcessExecutor(len(cards), [SINGLE_THREADED | {"VCPREP_CARD": _card(device.kind, *card)} for card in cards])


def sharing_cores(context: Context, useful_cores: int) -> tuple[Context, int]:
    """Return a context with fewer processes, and the number of threads for each."""
    if context.workers.cluster:
        return context, 1
    cores = context.workers.jobs or max(1, min(usable_cores(), useful_cores))
    processes = math.ceil(cores / MOST_THREADS)
    return replace(context, workers=Workers(processes)), cores // processes


def own_card(chooses: bool) -> tuple[str, Precision] | None:
    """Return this worker's device and its precision. A worker on a cluster `chooses` for itself."""
    if not (card := _cluster_card() if chooses else os.environ.get("VCPREP_CARD")):
        return None
    device, precision = card.split()
    return device, "fp32" if precision == "fp32" else "fp16"


def _card(kind: str, index: int, gpu: Gpu) -> str:
    return f"{kind}:{index} {card_precision(gpu)}"


@cache
def _cluster_card() -> str | None:
    from vcprep.runtime.machine.probe import probe_machine
    from vcprep.runtime.parallel.cluster import place_on_host

    chosen = choose_device(probe_machine())
    cards = sorted(chosen.gpus, key=lambda card: card[0])
    return _card(chosen.kind, *cards[place_on_host() % len(cards)]) if cards else None
