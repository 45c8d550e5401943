"""Find the training projects in a folder, and the Python that would train them."""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from vcprep import trainers
from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.diagnosis.advice import TunerInputs
from vcprep.diagnosis.project import Project
from vcprep.diagnosis.repair import after_repair
from vcprep.errors import VcprepError
from vcprep.runtime.context import Context
from vcprep.runtime.machine.record import Machine
from vcprep.runtime.names import fingerprint
from vcprep.sizing.cost import Settings
from vcprep.sizing.presets import Preset, load_preset, preset_for
from vcprep.trainers.base import TrainOptions
from vcprep.trainers.locate import checked_python, python_in
from vcprep.tuning.config import read_config
from vcprep.tuning.tuner import asked_before, fixed_settings


@dataclass(frozen=True)
class Python:
    path: str
    role: str
    is_fallback: bool = False  # for a trainer's that was not found, so not one to repair


def trainer_of(dataset: Path | None, path: Path | None, python: str | None) -> str | None:
    """Name the trainer that `path` holds, or else the one that the dataset was last tuned for."""
    configured = read_config(dataset).trainer if dataset else None
    for name in filter(None, [configured, *trainers.NAMES] if path else []):
        with suppress(VcprepError):
            if _locate(name, path, python):
                return name
    return configured


def _locate(trainer: str, path: Path | None, python: str | None) -> str | None:
    return None if trainer == trainers.BUILTIN else trainers.program_called(trainer).locate(path, python).python


def python_for(trainer: str | None, folder: Path | None, path: Path | None, python: str | None) -> Python:
    if path and not path.exists():
        raise VcprepError(f"{path} does not exist. Give the trainer's folder or program with --trainer-path.")
    if python:
        return Python(checked_python(python), "given by --trainer-python")
    role = f"{trainer}'s"
    if trainer in (None, "builtin"):
        if not path:
            return Python(sys.executable, "vcprep's own")
        if found := python_in(path):
            return Python(found, "given by --trainer-path")
        raise VcprepError(f"{path} holds no trainer that vcprep knows, and no Python. Give --trainer-python instead.")
    if path:
        return Python(str(_locate(str(trainer), path, None)), role)
    homes = [folder.resolve()] if folder and not is_dataset(folder) else []
    homes += [up.parent for home in homes for up in (home, home.parent) if up.name == "logs"]  # given logs or logs/NAME
    if found := next(filter(None, map(python_in, homes)), None):
        return Python(found, role)
    for place in [*homes, None]:
        with suppress(VcprepError):
            return Python(str(_locate(str(trainer), place, None)), role)
    return Python(sys.executable, f"vcprep's own; {role} was not found, so give it with --trainer-python", True)


def dataset_projects(
    context: Context, folder: Path, trainer: str, options: TrainOptions, machine: Machine
) -> list[tuple[Project, TunerInputs]]:
    """Return a vcprep dataset as a list of one project, or an empty list if it keeps no clip."""
    dataset, config, is_builtin = Dataset(folder), read_config(folder), trainer == trainers.BUILTIN
    adapter = trainers.for_dataset(trainer, context, dataset, TrainOptions() if is_builtin else options)
    if not adapter.clips:
        return []
    asked = asked_before(config, machine)
    fixed = fixed_settings(config, adapter, asked)
    fixed.pop("precision", None)  # an edited precision is one of the things to judge
    preset = load_preset(asked["preset"]) if "preset" in asked else default_preset(machine, fixed.get("device"))
    is_tuned = bool(config.tuned) and config.trainer == trainer
    is_measured = is_tuned and config.sweep and config.tuned_for.get("machine") == fingerprint(machine.identity)
    project = Project(
        trainer=trainer,
        clip_seconds=[clip.duration for clip in adapter.clips],
        cost=adapter.cost(fixed.get("model_size", preset.model_size)),
        workload=None if is_builtin else trainers.program_called(trainer).workload,
        settings=config.settings if is_tuned else None,
        where=str(dataset.root / "config.json"),
        config_file=dataset.root / "config.json" if is_tuned else None,
    )
    trials = (Settings(**config.tuned), config.prediction.get("steps_per_second")) if is_measured else (None, None)
    return [(project, TunerInputs(preset, fixed, *trials))]


def default_preset(machine: Machine, device: str | None = None) -> Preset:
    """Return the preset that the tuner would choose, limited to one card since none was asked for."""
    try:
        return replace(load_preset(preset_for(after_repair(machine), device)), all_gpus=False)
    except VcprepError:  # the device is not there, which the tuner's refusal will say
        return Preset()


def external_projects(folder: Path) -> list[Project]:
    if not folder.is_dir():
        raise VcprepError(
            f"{folder} is not a folder. Give a dataset or a trainer's project, or nothing to check the machine alone."
        )
    programs = map(trainers.program_called, trainers.PROGRAMS)
    if projects := [project for program in programs for project in program.read_projects(folder)]:
        return projects
    raise VcprepError(
        f"{folder} is not a vcprep dataset, nor a so-vits-svc-fork, RVC or Applio project with clips in it. "
        "Give the folder that holds `configs` and `dataset`, or `logs`."
    )
