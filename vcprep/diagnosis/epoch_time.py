"""How long an epoch should take: a trainer's arithmetic over a device's speed (docs/reference/tuning.md)."""

import math
import re
import statistics

from vcprep.diagnosis.project import Project, Range, Workload
from vcprep.runtime.machine.record import Gpu, Machine
from vcprep.sizing.cost import Settings, device_of

_CORE_GFLOPS = (60, 13)


def _builtin_workload(project: Project) -> Workload:
    # 32 bytes a parameter, and 6 operations a parameter for each of about 100 frames.
    item_gflop = project.cost.model_bytes / 32 * 6 * 100 / 1e9
    return Workload(item_gflop, shortest_step_s=(0.002, 0.03), between_epochs_s=(0, 0))


def _card_gflops(gpu: Gpu) -> Range:
    """Return the GFLOPS that these trainers reach on a class of card, which is a small share of its peak."""
    if gpu.vendor == "apple":
        return 1200, 200
    if gpu.vendor != "nvidia":
        return 5000, 800
    if (gpu.generation or (0, 0)) < (7, 0) or re.search(r"GTX|MX ?\d", gpu.name):
        return 2200, 600
    if re.search(r"RTX ?\d050|Laptop|Max-Q", gpu.name) or gpu.vram_gb < 5:
        return 4500, 1100
    return (12_000, 4000) if (gpu.generation or (0, 0)) >= (8, 0) and gpu.vram_gb >= 15 else (6000, 2000)


def steps_per_epoch(project: Project, settings: Settings) -> int:
    return math.ceil(project.cost.items / (settings.batch_size * settings.processes))


def epoch_seconds(project: Project, settings: Settings, machine: Machine) -> Range:
    work, batch = project.workload or _builtin_workload(project), settings.batch_size
    used = [s for s in project.clip_seconds if project.used_s[0] <= s <= project.used_s[1]]
    lengths = sorted(min(s, work.longest_s) for s in used) or [0.0]
    # The longest of n clips drawn at random lies about n/(n+1) of the way up the sorted list.
    item_s = lengths[len(lengths) * batch // (batch + 1)] if work.pads_to_longest else statistics.fmean(lengths)
    steps = steps_per_epoch(project, settings)
    gflop = project.cost.items / settings.processes * (work.item_gflop + work.gflop_per_audio_s * item_s)
    if gpu := device_of(machine, settings).gpu:
        speeds = _card_gflops(gpu)
    else:
        cores = min(settings.threads if "threads" in project.cost.keys else machine.cpus, 32)
        speeds = (_CORE_GFLOPS[0] * cores**0.8, _CORE_GFLOPS[1] * cores**0.8)  # each further core adds less
    best, worst = (
        max(gflop / speed, steps * step_s) + between_s
        for speed, step_s, between_s in zip(speeds, work.shortest_step_s, work.between_epochs_s, strict=True)
    )
    return best, worst
