"""Estimate training settings from a machine record, a preset and a trainer's cost, without running anything."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from vcprep.errors import VcprepError
from vcprep.runtime import wording
from vcprep.runtime.machine.devices import Device, choose_device, choose_precision
from vcprep.runtime.machine.record import Machine
from vcprep.sizing.cost import Budget, Cost, Settings
from vcprep.sizing.presets import Preset

MOST_WORKERS = 16  # users who swept by hand found no gain beyond, even on 64 cores
_ESTIMATED_WORKERS = 8
_ESTIMATED_THREADS = 16
_STEPS = (1000, 300_000)
_NO_CAP = "It is a limit only if you set it: training goes on while the voice improves."


@dataclass
class Plan:
    settings: Settings
    budget: Budget
    cost: Cost
    preset: Preset
    cores: int  # for each process
    reasons: dict[str, str] = field(default_factory=dict)
    measured: set[str] = field(default_factory=set)

    def choose(self, key: str, value: Any, reason: str, *, measured: bool = False) -> None:
        self.settings = replace(self.settings, **{key: value})
        self.reasons[key] = reason
        if measured:
            self.measured.add(key)

    def shortfall(self, **changes: Any) -> str | None:
        """Describe the memory that would run out with these settings changed, or return None if they fit."""
        return self.budget.exceeded_by(self.cost, replace(self.settings, **changes))


def estimate(machine: Machine, preset: Preset, cost: Cost, fixed: Mapping[str, Any]) -> Plan:
    """Choose every setting. `fixed` holds any device, precision, processes or model size that is already decided."""
    device = choose_device(machine, fixed.get("device") or preset.device)
    if device.gpu and device.kind not in cost.gpu_kinds:
        device = Device("cpu", (), f"This trainer has no code for the {device.gpu.name}, so it runs on the CPU.")
    cards, why_cards = _count_cards(machine, preset, device) if "processes" in cost.keys else (1, "One device is used.")
    processes = fixed.get("processes", cards)
    if device.gpu and processes > len(device.gpus):
        raise VcprepError(f'"processes" is {processes}, but there are only {len(device.gpus)} usable GPUs. Lower it.')
    free = Budget.everything_free(machine, device, processes)
    workers = cost.fixed_workers or cost.fewest_workers
    cores = max(1, math.ceil(machine.cpus * preset.core_share) // processes)
    plan = Plan(
        Settings(1, workers, "fp32", device.name, prefetch=cost.prefetch), free.under(preset), cost, preset, cores
    )
    by_preset = preset.device == "cpu" and "device" not in fixed
    if by_preset and not (unasked := choose_device(machine, None)).gpu:  # then the want of a GPU is the real reason
        device, by_preset = unasked, False
    plan.choose("device", device.name, "Training is on the CPU, as the preset says." if by_preset else device.reason)
    plan.choose("processes", processes, why_cards)
    plan.choose("model_size", fixed.get("model_size", preset.model_size), "As the preset has it, or the run under way.")
    precision, why = choose_precision(device, processes)
    if device.gpu and device.kind not in cost.half_precision_on:
        precision, why = "fp32", f"This trainer has no half precision that works on the {device.gpu.name}."
    elif precision not in cost.precisions:
        precision = "fp16" if "fp16" in cost.precisions else "fp32"
        why = f"It is the fastest that this trainer offers on the {device.gpu and device.gpu.name}."
    plan.choose("precision", fixed.get("precision", precision), why)

    if plan.shortfall():
        plan.budget = free  # the preset's share is a courtesy, and gives way before a refusal
    if short := free.exceeded_by(cost, plan.settings):
        remedy = "Start the container with --shm-size=2g" if "/dev/shm" in short else "Close other programs"
        raise VcprepError(
            f"Even at a batch size of 1, training needs {short}. {remedy}, or use a larger machine. "
            "The built-in trainer with --preset cpu needs the least."
        )
    _place_data(plan)
    _choose_largest(plan, "batch_size", 1, *_useful_batch(plan))
    _share_cores(plan)
    plan.choose("prefetch", cost.prefetch, "Enough batches in hand to ride out a slow read.")
    plan_length(plan)
    return plan


def _count_cards(machine: Machine, preset: Preset, device: Device) -> tuple[int, str]:
    if device.kind != "cuda" or len(device.gpus) == 1:
        return 1, "One device is used."
    if device.alike == 1:
        return 1, "The other cards are of another kind or busy, and every step would wait for them."
    if machine.os == "windows":
        return 1, "Windows lacks NCCL, so cards would share each step through the CPU, which costs what it gains."
    if not preset.all_gpus:
        return 1, f"One card is used unless you ask for all {device.alike} with --preset workstation."
    return device.alike, "One for each idle card of the same kind."


def _choose_largest(plan: Plan, key: str, least: int, wanted: int, why: str) -> None:
    """Set `key` to the largest value up to `wanted` that fits the budget."""
    value = max((each for each in range(least, wanted + 1) if not plan.shortfall(**{key: each})), default=least)
    plan.choose(key, value, why if value == wanted else f"One more would need {plan.shortfall(**{key: value + 1})}.")


def _useful_batch(plan: Plan) -> tuple[int, str]:
    cost = plan.cost
    by_model = cost.largest_cpu_batch if plan.settings.device == "cpu" else cost.largest_batch
    by_data = max(1, cost.items // (cost.batches_per_epoch * plan.settings.processes))
    if by_data < by_model:
        return by_data, f"More would leave this small dataset under {cost.batches_per_epoch} steps per epoch."
    return by_model, "More would fit, but here a larger batch teaches this model no more in the same time."


def _place_data(plan: Plan) -> None:
    if plan.cost.data_bytes is None:
        return
    size = wording.size(plan.cost.data_bytes)
    if plan.shortfall(data_on_device=True, batch_size=min(16, _useful_batch(plan)[0])):
        plan.choose("data_on_device", False, f"The {size} of features do not fit, so they are read as they are needed.")
    else:
        why = f"All {size} of features fit beside the model, so no step waits for a disk."
        plan.choose("data_on_device", True, why)


def _share_cores(plan: Plan) -> None:
    """Divide the cores between loader workers and torch's threads."""
    cost, cores, on_cpu = plan.cost, plan.cores, plan.settings.device == "cpu"
    if cost.fixed_workers:
        plan.choose("num_workers", cost.fixed_workers, "This trainer fixes the number in its code.")
    elif plan.settings.data_on_device:
        plan.choose("num_workers", 0, "The data is already on the device, so workers would only cost RAM.")
    else:
        wanted = max(cost.fewest_workers, min(_ESTIMATED_WORKERS, cores // 8 if on_cpu else cores - 1))
        why = f"Enough to feed the device from {cores} cores."
        _choose_largest(plan, "num_workers", cost.fewest_workers, wanted, why)
    if on_cpu:
        threads = max(1, min(cores - plan.settings.num_workers, _ESTIMATED_THREADS))
        plan.choose("threads", threads, f"The preset's share of the cores, up to the {_ESTIMATED_THREADS} that pay.")
    else:
        plan.choose("threads", min(2, cores), "The GPU does the arithmetic.")


def plan_length(plan: Plan, steps_per_second: float | None = None) -> None:
    preset, cost = plan.preset, plan.cost
    per_step = plan.settings.batch_size * plan.settings.processes
    steps = min(max(_STEPS[0], preset.epochs * cost.items // per_step), _STEPS[1])
    why = f"About the preset's {preset.epochs} passes over the data"
    if timed := steps_per_second is not None and steps > steps_per_second * preset.minutes * 60:
        steps = max(1, round((steps_per_second or 0) * preset.minutes * 60))
        why = f"What this machine does in the preset's {preset.minutes:g} minutes"
    plan.choose("max_steps", steps, f"{why}. {_NO_CAP}", measured=timed)
