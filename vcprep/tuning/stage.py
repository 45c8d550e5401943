"""`tune`: estimate, measure where the trainer allows it, lay the user's edits on top, and write config.json."""

import math
import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar, Protocol

from vcprep import console
from vcprep.dataset.names import fingerprint
from vcprep.errors import VcprepError
from vcprep.files import GB
from vcprep.machine.record import Machine
from vcprep.tuning.config import Config, read_config, write_config
from vcprep.tuning.cost import Budget, Cost, Settings
from vcprep.tuning.estimate import estimate, plan_length
from vcprep.tuning.memory import remembering
from vcprep.tuning.presets import load_preset, preset_for, shipped_presets
from vcprep.tuning.search import RunTrial, measure

_VERSION = 2  # of the tuner: a config from another is tuned again, with its edits kept
_PEAK_MARGIN = 1.08  # a long run holds a little more than a trial: validation, samples, checkpoints
_SHAPING = ("device", "precision", "processes", "model_size")


class Tunable(Protocol):
    """What the tuner needs from a trainer's adapter."""

    name: ClassVar[str]

    def cost(self, model_size: str) -> Cost: ...

    def settled(self) -> dict[str, Any]:
        """Settings that a run under way has fixed."""

    def trials(self, model_size: str) -> AbstractContextManager[tuple[RunTrial, str] | None]:
        """A function that runs trials and a name for the model that it tries, where trials are possible."""


def tune(
    root: Path,
    trainer: Tunable,
    machine: Machine,
    *,
    preset_name: str | os.PathLike[str] | None = None,
    device: str | None = None,
    is_this_machine: bool = True,
    only_if_stale: bool = False,
    remeasure: bool = False,
) -> Config:
    old = read_config(root)
    edits = old.edits.get(trainer.name, {})
    place = fingerprint(machine.identity)
    asked = asked_before(old, machine)
    if preset_name:  # a device asked for earlier gives way to a preset asked for now
        shipped = str(preset_name).lower() in shipped_presets()
        asked = {"preset": str(preset_name if shipped else Path(preset_name).resolve())}
    asked |= {"device": device} if device else {}
    fixed = {key: edits[key] for key in _SHAPING if key in edits} | trainer.settled()
    if "device" in asked and (device or "device" not in edits):
        fixed["device"] = asked["device"]
    preset_name = asked.get("preset") or preset_for(machine, fixed.get("device"))
    preset = load_preset(preset_name)
    preset = replace(preset, all_gpus=preset.all_gpus and "preset" in asked)  # taking every card has to be asked for
    cost = trainer.cost(size := fixed.get("model_size", preset.model_size))
    plan = estimate(machine, preset, cost, fixed)
    free = Budget.free_for(machine, plan.settings)

    shape = [getattr(plan.settings, key) for key in _SHAPING]
    work = fingerprint(repr((_VERSION, preset, cost, shape, is_this_machine)))
    tuned_for = {"machine": place, "trainer": trainer.name, "work": work}
    if only_if_stale and old.tuned_for == tuned_for and not free.exceeded_by(cost, Settings(**old.tuned)):
        config = replace(old, asked=asked)
    else:
        if only_if_stale and old.tuned_for.get("machine", place) != place:
            console.say("config.json was made for another machine, so it is tuned again.")
        config = Config(trainer=trainer.name, preset=preset_name, edits=old.edits, asked=asked, tuned_for=tuned_for)
        config.machine = machine.as_json()
        chosen = None
        with trainer.trials(size) if is_this_machine else nullcontext() as offered:
            if offered:
                run_trial = remembering(offered[0], machine.identity + offered[1], forget=remeasure)
                cores = max(1, math.ceil(machine.cpus * preset.core_share) // plan.settings.processes)
                sweep, chosen = measure(plan, cost, cores, run_trial)
                config.sweep = [
                    {key: getattr(trial.settings, key) for key in ("batch_size", "threads", "num_workers", "prefetch")}
                    | {"items_per_second": round(trial.items_per_second, 1), "peak_gb": round(trial.peak_bytes / GB, 2)}
                    for trial in sweep
                ]
        peak_bytes = cost.vram_bytes(plan.settings) or cost.ram_bytes(plan.settings)
        if chosen:
            speed = chosen.items_per_second / plan.settings.batch_size
            plan_length(plan, preset, cost, speed)
            minutes = edits.get("max_steps", plan.settings.max_steps) / speed / 60
            config.prediction = {"steps_per_second": round(speed, 2), "minutes": round(minutes, 1)}
            peak_bytes = _PEAK_MARGIN * (chosen.peak_bytes + (cost.data_bytes or 0) * plan.settings.data_on_device)
        config.prediction["peak_gb"] = round(peak_bytes / GB, 3)
        config.tuned = {key: value for key, value in asdict(plan.settings).items() if key in cost.keys}
        config.reasons = {key: plan.reasons[key] for key in config.tuned}
        config.basis = {key: "measured" if key in plan.measured else "estimated" for key in config.tuned}
    _apply_edits(config, edits, cost, root)
    write_config(root, config)
    if edits:
        warn_if_too_large(config.settings, cost, free, "The values that you set in config.json")
    # --device decides this call, even over an edit, but the edit is kept.
    return replace(config, train=config.train | {"device": plan.settings.device})


def asked_before(config: Config, machine: Machine) -> dict[str, str]:
    """The preset and device of earlier commands. They do not follow a dataset to another machine."""
    return dict(config.asked) if config.tuned_for.get("machine") == fingerprint(machine.identity) else {}


def _apply_edits(config: Config, edits: dict[str, Any], cost: Cost, root: Path) -> None:
    if unused := [key for key in edits if key not in cost.keys]:
        raise VcprepError(f'{config.trainer} has no setting "{unused[0]}". Remove it from {root / "config.json"}.')
    config.train = config.tuned | edits
    for key, value in config.tuned.items():
        if key in edits:
            config.basis[key], config.reasons[key] = "edited", f"You set this; vcprep would choose {value}."
        elif config.basis.get(key, "edited") == "edited" or key not in config.reasons:
            config.basis[key], config.reasons[key] = "estimated", "Back at the tuned value."


def warn_if_too_large(settings: Settings, cost: Cost, free: Budget, what: str) -> None:
    if short := free.exceeded_by(cost, settings):
        console.warn(f"{what} will not fit: they need {short}. They are kept; remove them to get the tuned values.")
