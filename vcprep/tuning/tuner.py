"""The tuner: estimate, measure where the trainer allows it, apply the user's edits, and write config.json."""

import os
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from vcprep.errors import UsageError, VcprepError
from vcprep.runtime.context import Context
from vcprep.runtime.files import GB
from vcprep.runtime.machine.record import Machine
from vcprep.runtime.names import fingerprint
from vcprep.sizing.cost import Budget, Cost, Settings, Value, device_of
from vcprep.sizing.estimate import Plan, estimate, plan_length
from vcprep.sizing.presets import load_preset, preset_for, shipped_presets
from vcprep.stages.features.precision import fastest_precision
from vcprep.tuning.config import Config, read_config, write_config
from vcprep.tuning.search import RunTrial, Trial, measure, needs_no_trials
from vcprep.tuning.trial_cache import cached_trials, was_swept

_VERSION = 2  # of the tuner: a config from another is tuned again, with its edits kept
_PEAK_MARGIN = 1.08  # a long run holds a little more than a trial: validation, samples, checkpoints
_SHAPING = ("device", "precision", "processes", "model_size")


class Tunable(Protocol):
    """What the tuner needs from a trainer."""

    name: str

    def cost(self, model_size: str) -> Cost: ...

    def resumed_settings(self) -> dict[str, Value]:
        """Return the settings that are fixed by the checkpoint that training will resume from."""

    def trials(self, model_size: str) -> AbstractContextManager[tuple[RunTrial, str] | None]:
        """Provide a function that runs trials and a cache key for the model, or None if there are no trials."""


@dataclass(frozen=True, kw_only=True)
class TuneOptions:
    preset: str | os.PathLike[str] | None = None
    device: str | None = None
    remeasure: bool = False
    # In place of the tuned values, and not stored.
    batch_size: int | None = None
    num_workers: int | None = None

    def __post_init__(self) -> None:
        if self.preset:
            load_preset(str(self.preset))
        if (self.batch_size is not None and self.batch_size < 1) or (self.num_workers or 0) < 0:
            raise UsageError("--batch-size must be 1 or more, and --num-workers 0 or more.")


def tune(
    context: Context,
    root: Path,
    trainer: Tunable,
    machine: Machine,
    options: TuneOptions,
    *,
    is_this_machine: bool = True,
    only_if_stale: bool = False,
) -> Config:
    preset_name, device = options.preset, options.device
    old = read_config(root)
    edits = old.edits.get(trainer.name, {})
    place = fingerprint(machine.identity)
    asked = asked_before(old, machine)
    if preset_name:  # a device asked for earlier gives way to a preset asked for now
        shipped = str(preset_name).lower() in shipped_presets()
        asked = {"preset": str(preset_name if shipped else Path(preset_name).resolve())}
    asked |= {"device": device} if device else {}
    fixed = fixed_settings(old, trainer, asked) | ({"device": device} if device else {})
    preset_name = asked.get("preset") or preset_for(machine, fixed.get("device"))
    preset = load_preset(preset_name)
    preset = replace(preset, all_gpus=preset.all_gpus and "preset" in asked)  # taking every card has to be asked for
    cost = trainer.cost(fixed.get("model_size", preset.model_size))
    plan = estimate(machine, preset, cost, fixed)
    may_be_half = is_this_machine and "precision" not in fixed and "cpu" in cost.half_precision_on
    if may_be_half and plan.settings.device == "cpu" and fastest_precision(Context(cancel=context.cancel)) == "bf16":
        plan.choose("precision", "bf16", "This CPU has bf16 of its own, which was timed as faster than fp32.")
    free = Budget.free_for(machine, plan.settings)

    shape = [getattr(plan.settings, key) for key in _SHAPING]
    work = fingerprint(repr((_VERSION, preset, cost, shape, is_this_machine)))
    tuned_for = {"machine": place, "trainer": trainer.name, "work": work}
    if only_if_stale and old.tuned_for == tuned_for and not free.exceeded_by(cost, Settings(**old.tuned)):
        config = replace(old, asked=asked)
    else:
        if only_if_stale and old.tuned_for.get("machine", place) != place:
            context.say("config.json was made for another machine, so it is tuned again.")
        config = Config(trainer=trainer.name, preset=preset_name, edits=old.edits, asked=asked, tuned_for=tuned_for)
        config.machine = machine.as_json()
        sweep, chosen = _run_trials(plan, trainer, machine, options, only_if_stale) if is_this_machine else ([], None)
        _store_plan(config, plan, sweep, chosen)
    _apply_edits(config, edits, cost, root)
    write_config(root, config)
    if edits:
        _warn_if_too_large(context, config.settings, cost, free, "The values that you set in config.json")
    # --device decides this call, even over an edit, but the edit is kept.
    return replace(config, train=config.train | {"device": plan.settings.device})


def fixed_settings(config: Config, trainer: Tunable, asked: dict[str, str]) -> dict[str, Any]:
    """Return the settings that the tuner may not choose: a resumed run's, edited ones, and a device asked for."""
    edits = config.edits.get(trainer.name, {})
    return {key: value for key, value in (asked | edits).items() if key in _SHAPING} | trainer.resumed_settings()


def _run_trials(
    plan: Plan, trainer: Tunable, machine: Machine, options: TuneOptions, trains_next: bool
) -> tuple[list[Trial], Trial | None]:
    """Improve `plan` by timed trials, if the trainer has any. Return them all, and the one that was chosen."""
    with trainer.trials(plan.settings.model_size) as offered:
        if not offered:
            return [], None
        run_trial, identity = offered[0], machine.identity + offered[1]
        if trains_next and needs_no_trials(plan) and not was_swept(identity):  # a first run does not wait for a sweep
            return [], None
        return measure(plan, cached_trials(run_trial, identity, remeasure=options.remeasure))


def _store_plan(config: Config, plan: Plan, sweep: list[Trial], chosen: Trial | None) -> None:
    """Fill `config` with the plan's settings and reasons, the trials, and the speed and memory to expect."""
    config.sweep = [
        {key: getattr(trial.settings, key) for key in ("batch_size", "threads", "num_workers", "prefetch")}
        | {"items_per_second": round(trial.items_per_second, 1), "peak_gb": round(trial.peak_bytes / GB, 2)}
        for trial in sweep
    ]
    cost = plan.cost
    peak_bytes = cost.vram_bytes(plan.settings) or cost.ram_bytes(plan.settings)
    if chosen:
        speed = chosen.items_per_second / plan.settings.batch_size
        plan_length(plan, speed)
        minutes = config.edits.get(config.trainer, {}).get("max_steps", plan.settings.max_steps) / speed / 60
        config.prediction = {"steps_per_second": round(speed, 2), "minutes": round(minutes, 1)}
        peak_bytes = _PEAK_MARGIN * (chosen.peak_bytes + (cost.data_bytes or 0) * plan.settings.data_on_device)
    config.prediction["peak_gb"] = round(peak_bytes / GB, 3)
    config.tuned = {key: value for key, value in asdict(plan.settings).items() if key in cost.keys}
    config.reasons = {key: plan.reasons[key] for key in config.tuned}
    config.basis = {key: "measured" if key in plan.measured else "estimated" for key in config.tuned}


def with_flags(
    context: Context, settings: Settings, trainer: Tunable, machine: Machine, options: TuneOptions
) -> Settings:
    """Apply --batch-size and --num-workers to the config's settings, and choose the GPUs."""
    batch_size, num_workers = options.batch_size, options.num_workers
    cost = trainer.cost(settings.model_size)
    settings = replace(settings, batch_size=batch_size or settings.batch_size)
    if num_workers is not None:
        on_device = settings.data_on_device and not num_workers
        settings = replace(settings, num_workers=num_workers, data_on_device=on_device)
    if settings.num_workers != (allowed := cost.fixed_workers or max(cost.fewest_workers, settings.num_workers)):
        context.warn(f"{trainer.name} cannot run with {settings.num_workers} workers, and gets {allowed}.")
        settings = replace(settings, num_workers=allowed)
    if batch_size or num_workers:
        _warn_if_too_large(context, settings, cost, Budget.free_for(machine, settings), "The values that you gave")
    return replace(settings, cards=tuple(index for index, _ in device_of(machine, settings).gpus[: settings.processes]))


def asked_before(config: Config, machine: Machine) -> dict[str, str]:
    """Return the --preset and --device of earlier commands, if those ran on this machine."""
    return dict(config.asked) if config.tuned_for.get("machine") == fingerprint(machine.identity) else {}


def _apply_edits(config: Config, edits: dict[str, Value], cost: Cost, root: Path) -> None:
    if unused := [key for key in edits if key not in cost.keys]:
        raise VcprepError(f'{config.trainer} has no setting "{unused[0]}". Remove it from {root / "config.json"}.')
    config.train = config.tuned | edits
    for key, value in config.tuned.items():
        if key in edits:
            config.basis[key], config.reasons[key] = "edited", f"You set this; vcprep would choose {value}."
        elif config.basis.get(key, "edited") == "edited" or key not in config.reasons:
            config.basis[key], config.reasons[key] = "estimated", "Back at the tuned value."


def _warn_if_too_large(context: Context, settings: Settings, cost: Cost, free: Budget, what: str) -> None:
    if short := free.exceeded_by(cost, settings):
        context.warn(f"{what} will not fit: they need {short}. They are kept; remove them to get the tuned values.")
