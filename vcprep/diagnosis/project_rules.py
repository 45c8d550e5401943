"""What is wrong with a training project on a given machine. Pure functions of the two records."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vcprep import console
from vcprep.diagnosis.findings import Finding
from vcprep.diagnosis.machine_rules import spill_effect
from vcprep.files import GB
from vcprep.machine.devices import choose_device
from vcprep.machine.record import Machine
from vcprep.tuning.cost import Budget, Cost, Settings
from vcprep.tuning.estimate import MOST_WORKERS

_FEW_STEPS = 8


@dataclass(frozen=True, kw_only=True)
class Project:
    trainer: str
    clip_seconds: list[float]
    cost: Cost
    settings: Settings | None  # None where the batch size is not written down
    where: str  # the file or control that holds the settings
    config_file: Path | None = None  # JSON with the settings under "train", where the trainer obeys one
    used_s: tuple[float, float] = (0, math.inf)  # clips outside are dropped
    cropped_over_s: float = math.inf

    def __str__(self) -> str:
        clips = console.count(len(self.clip_seconds), "clip")
        return f"{self.trainer}, {clips}, {console.span(sum(self.clip_seconds))}"


def examine_project(project: Project, machine: Machine) -> list[Finding]:
    findings = list(_clips(project))
    if project.settings:
        device = choose_device(machine, "cpu" if project.settings.device == "cpu" else None)
        settings = replace(project.settings, device=device.name)
        free = Budget.everything_free(machine, device)
        findings += [*_batch(project, settings, machine, free), *_workers(project, settings, machine, free)]
    return findings


def _clips(project: Project) -> Iterator[Finding]:
    shortest, longest = project.used_s
    fix = f"Let vcprep cut them: vcprep run RAW OUT --trainer {project.trainer}"
    total = sum(project.clip_seconds)

    def finding(name: str, seconds: list[float], what: str) -> Iterator[Finding]:
        if seconds:
            share = sum(seconds) / total
            message = f"{len(seconds)} of {len(project.clip_seconds)} clips ({share:.0%} of the audio) are {what}."
            yield Finding(name, "error" if share > 0.5 else "warning", message, fix)

    drops = f"and {project.trainer} leaves them out without a word"
    yield from finding("long-clips", [s for s in project.clip_seconds if s > longest], f"over {longest:.2f} s, {drops}")
    yield from finding(
        "long-clips",
        [s for s in project.clip_seconds if project.cropped_over_s < s <= longest],
        f"over {project.cropped_over_s:g} s: each is loaded whole at every step, and only a part of it is trained on",
    )
    yield from finding(
        "short-clips", [s for s in project.clip_seconds if 0 < s < shortest], f"under {shortest:.2f} s, {drops}"
    )


def _batch(project: Project, settings: Settings, machine: Machine, free: Budget) -> Iterator[Finding]:
    cost, batch = project.cost, settings.batch_size
    needs, allowed = (
        (cost.ram_bytes, free.ram_bytes) if settings.device == "cpu" else (cost.vram_bytes, free.vram_bytes)
    )
    alone = replace(settings, num_workers=0)
    if needs(alone) > allowed:
        fitting = max(
            (b for b in range(1, min(batch, 1024)) if needs(replace(alone, batch_size=b)) <= 0.9 * allowed), default=1
        )
        on_cpu = settings.device == "cpu"
        yield Finding(
            "swapping" if on_cpu else "vram-spill",
            "warning",
            f"A batch of {batch} needs about {needs(alone) / GB:.1f} GB of {'RAM' if on_cpu else 'VRAM'}, and "
            f"{allowed / GB:.1f} GB is free. {'The machine will swap.' if on_cpu else spill_effect(machine)}",
            f"Set the batch size to {fitting} in {project.where}.",
        )
    steps = math.ceil(cost.items / batch)
    if steps < min(_FEW_STEPS, cost.batches_per_epoch):
        yield Finding(
            "few-steps-per-epoch",
            "warning",
            f"A batch of {batch} makes an epoch only {console.count(steps, 'step')}. The work "
            "between epochs takes much of "
            "the time, and a count of epochs says little about how far training is.",
            f"Set the batch size to {max(1, cost.items // _FEW_STEPS)} in {project.where}, or add more audio.",
        )


def _workers(project: Project, settings: Settings, machine: Machine, free: Budget) -> Iterator[Finding]:
    cost, workers = project.cost, settings.num_workers
    if cost.fixed_workers:
        return

    def affordable(count: int) -> bool:
        with_them = replace(settings, num_workers=count)
        return cost.ram_bytes(with_them) <= free.ram_bytes and cost.shm_bytes(with_them) <= free.shm_bytes

    sensible = max(filter(affordable, range(min(8, machine.cpus - 1) + 1)), default=0)
    fix = f"Set num_workers to {max(sensible, cost.fewest_workers)} in {project.where}."
    if workers > max(cost.fewest_workers, sensible) and not affordable(workers):
        message = (
            f"{workers} loader workers hold about {workers * cost.worker_bytes / GB:.1f} GB of RAM and "
            f"{cost.shm_bytes(settings) / GB:.2f} GB of shared memory, more than this machine has to spare."
        )
        yield Finding("too-many-workers", "warning", message, fix)
    elif workers > min(machine.cpus, MOST_WORKERS + 8):
        message = (
            f"{workers} loader workers on {machine.cpus} cores get in each other's way, and load slower than fewer."
        )
        yield Finding("too-many-workers", "warning", message, fix)
    if settings.device != "cpu" and workers <= 1 and sensible >= 4 and not settings.data_on_device:
        message = f"One core loads the data while {machine.cpus - 1} stay idle, so the GPU waits."
        yield Finding("threads-idle", "warning", message, fix)
    elif settings.device == "cpu" and "threads" in cost.keys and settings.threads == 1 and machine.cpus >= 8:
        message = f"Training runs on one of {machine.cpus} cores."
        yield Finding("threads-idle", "warning", message, f'Remove "threads" from {project.where}.')
