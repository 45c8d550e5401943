"""Recommend settings for a project with the tuner's own estimate, so that the doctor and the tuner agree."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from vcprep.diagnosis.epoch_time import epoch_seconds, steps_per_epoch
from vcprep.diagnosis.findings import Advice
from vcprep.diagnosis.project import Project
from vcprep.diagnosis.repair import after_repair
from vcprep.errors import VcprepError
from vcprep.runtime.files import GB
from vcprep.runtime.machine.record import Machine
from vcprep.sizing.cost import Budget, Settings, device_of
from vcprep.sizing.estimate import estimate
from vcprep.sizing.presets import Preset

ADVISED = ("batch_size", "num_workers", "precision", "threads", "data_on_device")
_WORKERS_WHEN_SHORT = 2
_TRIAL_TIME_FACTORS = (0.8, 1.5)  # a run also validates and saves


@dataclass(frozen=True)
class TunerInputs:
    """The preset, fixed settings and trial results that the tuner would use."""

    preset: Preset
    fixed: Mapping[str, Any] = field(default_factory=dict)
    measured: Settings | None = None  # the result of its trials on this machine, which outranks an estimate
    steps_per_second: float | None = None  # in those trials


@dataclass(frozen=True)
class Recommendation:
    settings: Settings
    machine: Machine  # as it will be once the advice's assumptions hold
    ram_free_bytes: float  # as it is now
    advice: Advice  # the same, for the reader


def recommend(project: Project, machine: Machine, inputs: TunerInputs) -> Recommendation:
    """Recommend settings for the machine with its torch repaired. Raise if it is too small even when idle."""
    planned = after_repair(machine)
    wants_cpu = (inputs.fixed.get("device") or inputs.preset.device) == "cpu"
    assumes = ["torch can use the card"] if planned != machine and not wants_cpu else []
    try:
        plan = estimate(planned, inputs.preset, project.cost, inputs.fixed)
    except VcprepError:  # often it is the slow run itself that holds the memory
        planned = _idle(planned)
        plan = estimate(planned, inputs.preset, project.cost, inputs.fixed)
        assumes.append("memory has been freed")
        is_short = project.cost.ram_bytes(plan.settings) > machine.ram_free_gb * GB
        if is_short and not project.cost.fixed_workers and plan.settings.num_workers > _WORKERS_WHEN_SHORT:
            plan.choose("num_workers", _WORKERS_WHEN_SHORT, "RAM runs short here, and each worker holds its own.")
    settings, reasons = plan.settings, plan.reasons
    best_s, worst_s = epoch_seconds(project, settings, planned)
    measured = inputs.measured if inputs.measured and inputs.measured.device == settings.device else None
    if measured and not assumes and not Budget.free_for(planned, measured).exceeded_by(project.cost, measured):
        settings, reasons = measured, dict.fromkeys(ADVISED, "It is what tuning chose on this machine.")
        if speed := inputs.steps_per_second:
            best_s, worst_s = (factor * steps_per_epoch(project, settings) / speed for factor in _TRIAL_TIME_FACTORS)
    keys = [key for key in ADVISED if key in project.cost.keys]
    gpu = device_of(planned, settings).gpu
    advice = Advice(
        trainer=project.trainer,
        where=project.where,
        device=gpu.name if gpu else "CPU",
        assumes=assumes,
        values={key: getattr(settings, key) for key in keys},
        reasons={key: reasons.get(key, "") for key in keys},
        steps_per_epoch=steps_per_epoch(project, settings),
        estimated_epoch_seconds=(float(f"{best_s:.2g}"), float(f"{worst_s:.2g}")),
    )
    return Recommendation(settings, planned, machine.ram_free_gb * GB, advice)


def _idle(machine: Machine) -> Machine:
    """Return the machine with other programs closed and /dev/shm enlarged. The system keeps a share of each memory."""
    return replace(
        machine,
        ram_free_gb=max(machine.ram_free_gb, 0.7 * machine.ram_gb),
        shm_gb=machine.shm_gb and max(machine.shm_gb, 8),
        gpus=[replace(gpu, vram_free_gb=max(gpu.vram_free_gb, 0.85 * gpu.vram_gb)) for gpu in machine.gpus],
    )
