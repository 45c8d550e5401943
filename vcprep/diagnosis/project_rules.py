"""What is wrong with a training project on a given machine. Every fix quotes the same recommendation."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace

from vcprep.diagnosis.advice import Recommendation
from vcprep.diagnosis.findings import Finding
from vcprep.diagnosis.machine_rules import spill_effect
from vcprep.diagnosis.project import Project
from vcprep.runtime import wording
from vcprep.sizing.cost import Budget, Settings
from vcprep.sizing.estimate import MOST_WORKERS

_FEW_STEPS = 8


def examine_clips(project: Project) -> Iterator[Finding]:
    shortest, longest = project.used_s
    fix = f"Let vcprep cut them: vcprep run RAW OUT --trainer {project.trainer}"
    dropped = f"and {project.trainer} leaves them out without a word"
    cropped = "each is loaded whole at every step, and only a part of it is trained on"
    clips, crop_s = project.clip_seconds, project.cropped_over_s
    for name, seconds, what in (
        ("long-clips", [s for s in clips if s > longest], f"over {longest:.2f} s, {dropped}"),
        ("long-clips", [s for s in clips if crop_s < s <= longest], f"over {crop_s:g} s: {cropped}"),
        ("short-clips", [s for s in clips if 0 < s < shortest], f"under {shortest:.2f} s, {dropped}"),
    ):
        if seconds:
            share = sum(seconds) / sum(clips)
            message = f"{len(seconds)} of {len(clips)} clips ({share:.0%} of the audio) are {what}."
            yield Finding(name, "error" if share > 0.5 else "warning", message, fix)


def examine_settings(project: Project, recommended: Recommendation) -> list[Finding]:
    """Check the project's own settings on the device that the recommendation is for."""
    if not project.settings:
        return []
    own = replace(recommended.settings, **{key: getattr(project.settings, key) for key in recommended.advice.values})
    if not project.config_file:  # the precision is not written down, and follows the card
        own = replace(own, precision=recommended.settings.precision)
    free = Budget.free_for(recommended.machine, recommended.settings)
    return [finding for rule in (_batch, _workers, _precision) for finding in rule(project, own, recommended, free)]


def _fix(project: Project, own: Settings, recommended: Recommendation, *keys: str) -> str:
    wanted = {key: value for key, value in recommended.advice.values.items() if key in keys}
    now = project.config_entries({key: getattr(own, key) for key in wanted})
    changes = [
        f"{key} to {json.dumps(value)}" for key, value in project.config_entries(wanted).items() if value != now[key]
    ]
    return f"Set {' and '.join(changes)} in {project.where}."


def _batch(project: Project, own: Settings, recommended: Recommendation, free: Budget) -> Iterator[Finding]:
    cost, batch, on_cpu = project.cost, own.batch_size, own.device == "cpu"
    needs, allowed = (cost.ram_bytes, free.ram_bytes) if on_cpu else (cost.vram_bytes, free.vram_bytes)
    if (needed := needs(replace(own, num_workers=0))) > allowed:
        yield Finding(
            "swapping" if on_cpu else "vram-spill",
            "warning",
            f"A batch of {batch} in {own.precision} needs about {wording.size(needed)} of "
            f"{'RAM' if on_cpu else 'VRAM'}, and {wording.size(allowed)} is free. "
            + ("The machine will swap." if on_cpu else spill_effect(recommended.machine)),
            _fix(project, own, recommended, "batch_size", "precision", "data_on_device"),
        )
    steps = math.ceil(cost.items / batch)
    if steps < min(_FEW_STEPS, cost.batches_per_epoch) and batch > recommended.settings.batch_size:
        yield Finding(
            "few-steps-per-epoch",
            "warning",
            f"A batch of {batch} makes an epoch only {wording.count(steps, 'step')}. The work between epochs takes "
            "much of the time, and a count of epochs says little about how far training is.",
            _fix(project, own, recommended, "batch_size"),
        )


def _workers(project: Project, own: Settings, recommended: Recommendation, free: Budget) -> Iterator[Finding]:
    cost, workers, cores, advised = project.cost, own.num_workers, recommended.machine.cpus, recommended.settings
    if cost.fixed_workers:
        return
    fix = _fix(project, own, recommended, "num_workers")
    # A batch that is too large has a finding of its own, and is not held against the workers.
    loaded = replace(advised, num_workers=workers, batch_size=min(own.batch_size, advised.batch_size))
    if workers > advised.num_workers and replace(free, ram_bytes=recommended.ram_free_bytes).exceeded_by(cost, loaded):
        message = (
            f"{workers} loader workers hold about {wording.size(workers * cost.worker_bytes)} of RAM and "
            f"{wording.size(cost.shm_bytes(loaded))} of shared memory, more than this machine has to spare."
        )
        yield Finding("too-many-workers", "warning", message, fix)
    elif workers > max(advised.num_workers, min(cores, MOST_WORKERS + 8)):
        message = f"{workers} loader workers on {cores} cores get in each other's way, and load slower than fewer."
        yield Finding("too-many-workers", "warning", message, fix)
    elif own.batch_size > advised.batch_size and cost.shm_bytes(own) > free.shm_bytes:
        message = f"Batches of {own.batch_size} on their way from the workers overfill /dev/shm, which ends the run."
        yield Finding("small-shm", "warning", message, _fix(project, own, recommended, "batch_size", "num_workers"))
    if own.device != "cpu" and workers <= 1 and advised.num_workers >= 4 and not own.data_on_device:
        message = f"One core loads the data while {cores - 1} stay idle, so the GPU waits."
        yield Finding("threads-idle", "warning", message, fix)
    elif own.device == "cpu" and own.threads == 1 and advised.threads >= 4:
        message = f"Training runs on one of {cores} cores."
        yield Finding("threads-idle", "warning", message, _fix(project, own, recommended, "threads"))


def _precision(project: Project, own: Settings, recommended: Recommendation, free: Budget) -> Iterator[Finding]:
    advised = recommended.settings.precision
    # fp32 is never wrong, nor fp16 where bf16 is best.
    if own.precision not in ("fp32", advised) and advised != "bf16":
        message = f"{own.precision} does not suit the {recommended.advice.device}: it is slow there, or it fails."
        yield Finding("wrong-precision", "warning", message, _fix(project, own, recommended, "precision"))
