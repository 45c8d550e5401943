"""Choose the precision that content features are made in, and filed under."""

import os
import platform
from collections.abc import Iterable, Iterator
from concurrent.futures import wait
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from vcprep.dataset.folder import Dataset
from vcprep.errors import UsageError
from vcprep.models.hub import PRECISIONS, EncoderSource, Precision
from vcprep.runtime import files
from vcprep.runtime.cache import cache_file
from vcprep.runtime.context import Context
from vcprep.runtime.machine.devices import choose_device, precision_for
from vcprep.runtime.machine.drivers import find_gpus
from vcprep.runtime.machine.limits import usable_cores
from vcprep.runtime.machine.probe import cpu_name, probe_machine
from vcprep.runtime.machine.record import Gpu
from vcprep.runtime.parallel.local import ProcessExecutor
from vcprep.runtime.parallel.workers import Workers

_PROBE_BYTES = 300 * 2**20


def checked_precision(asked: str | None) -> str | None:
    if asked is not None and asked.lower() not in ("auto", "fp32"):
        raise UsageError(f"--precision must be auto or fp32, not {asked!r}.")
    return asked and asked.lower()


def with_precision(
    context: Context, dataset: Dataset, source: EncoderSource, asked: str | None, existing: Iterable[Precision]
) -> EncoderSource:
    """Choose fp32 if the user has asked for it; else that of the features that exist; else the fastest here."""
    if asked:
        dataset.store_choices(replace(dataset.choices, exact_features=asked == "fp32" or None))
    chosen = "fp32" if dataset.choices.exact_features else next(iter(existing), None)
    chosen = chosen or fastest_precision(context)
    return replace(source, precision=for_whisper(chosen) if source.family == "whisper" else chosen)


def for_whisper(precision: Precision) -> Precision:
    """Rule out int8, in which Whisper's features stray thirty times as far as in bf16."""
    return "fp32" if precision == "int8" else precision


@contextmanager
def measuring_meanwhile() -> Iterator[None]:
    """Measure the CPU's best precision in the background, while probing the machine leaves a core idle."""
    if _remembered() or usable_cores() < 2 or find_gpus():
        yield
        return
    with closing(ProcessExecutor(1)) as worker:
        measuring = worker.submit(cpu_precision)
        yield
        wait([measuring], timeout=60)  # if torch is broken, the probe says why


def fastest_precision(context: Context) -> Precision:
    if device := context.device():
        if device.gpu:
            return card_precision(device.gpu)
        if known := _remembered():
            return known
        context = replace(context, workers=Workers(1))
    found: list[Precision] = []
    with context.pool(worker_bytes=_PROBE_BYTES) as pool:
        pool.run_tasks([partial(_fastest_on_worker, chooses_card=not device)], found.append)
    return found[0]


def _fastest_on_worker(*, chooses_card: bool) -> Precision:
    return card_precision(gpu) if chooses_card and (gpu := choose_device(probe_machine()).gpu) else cpu_precision()


def card_precision(gpu: Gpu) -> Precision:
    """Return fp16 even where training uses bf16: nothing is accumulated here, and it keeps three more bits."""
    return "fp32" if precision_for(gpu)[0] == "fp32" else "fp16"


@cache
def cpu_precision() -> Precision:
    """Return the CPU's fastest precision. It is measured once, so that every run here gives the same bytes."""
    if known := _remembered():
        return known
    from vcprep.models.encoders.speed import fastest_on_cpu

    found = fastest_on_cpu()
    with suppress(OSError):
        files.write_bytes(_cache_path(), found.encode())
    return found


def _cache_path() -> Path:
    return cache_file(
        "precision-2", (platform.node(), cpu_name(), version("torch"), os.environ.get("ONEDNN_MAX_CPU_ISA"))
    )


def _remembered() -> Precision | None:
    with suppress(OSError, PackageNotFoundError):
        stored = _cache_path().read_bytes()
        return next((each for each in PRECISIONS if each.encode() == stored), None)
    return None
