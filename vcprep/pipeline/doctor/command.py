"""The `doctor` command."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from vcprep.dataset.folder import is_dataset
from vcprep.diagnosis.advice import TunerInputs, recommend
from vcprep.diagnosis.findings import DoctorResult, Finding, worst_first
from vcprep.diagnosis.machine_rules import examine_machine
from vcprep.diagnosis.project_rules import examine_clips, examine_settings
from vcprep.diagnosis.repair import plan_repair
from vcprep.errors import UsageError, VcprepError
from vcprep.pipeline.doctor.fixes import Change, config_change, torch_change
from vcprep.pipeline.doctor.projects import dataset_projects, default_preset, external_projects, python_for, trainer_of
from vcprep.pipeline.session import begin
from vcprep.runtime import StrPath
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.runtime.machine.devices import choose_device
from vcprep.runtime.machine.probe import probe_machine, read_machine
from vcprep.runtime.machine.record import Machine
from vcprep.runtime.output_folder import OutputFolder
from vcprep.trainers.base import TrainOptions


@dataclass(frozen=True)
class _Diagnosis:
    machine: Machine
    result: DoctorResult
    changes: list[Change]
    torch_note: str | None  # why a torch that needs repair is not among the changes


def doctor(
    folder: StrPath | None = None,
    *,
    machine: StrPath | None = None,
    save_machine: StrPath | None = None,
    trainer_path: StrPath | None = None,
    trainer_python: StrPath | None = None,
    fix: bool = False,
    yes: bool = False,
    confirm: Callable[[], bool] | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> DoctorResult:
    """Find what is or will be slow, on this machine or the one that `machine` records.

    Nothing is changed unless `fix` is set. That shows the changes, makes them if `yes` is set or `confirm` then
    returns true, and looks again.
    """
    context = begin(on_event, cancel)
    if yes and not fix:
        raise UsageError("--yes answers the question that --fix asks. Add --fix, or leave --yes out.")

    def examine() -> _Diagnosis:
        place, record, path = (Path(each) if each else None for each in (folder, machine, trainer_path))
        examined = _examine(context, place, record, path, str(trainer_python) if trainer_python else None)
        if save_machine:
            _save_machine(context, Path(save_machine), examined.machine)
        return examined

    first = examine()
    if not fix:
        hint = "Add --fix to have vcprep mend what it can. It shows the changes, and asks first."
        return replace(first.result, note=hint if first.changes else None)
    if not first.changes:
        return replace(first.result, note=first.torch_note or "There is nothing that --fix would change.")
    context.say("\n".join(["--fix would:", *(f"- {change.description}" for change in first.changes)]) + "\n")
    if not (yes or (confirm and confirm())):
        why = "" if confirm else " There is no terminal to ask at: add --yes to go ahead."
        return replace(first.result, note=f"Nothing was changed.{why}")
    fixed = [change.make() for change in first.changes]
    second = examine()
    return replace(second.result, fixed=fixed, note=second.torch_note)


def _save_machine(context: Context, path: Path, machine: Machine) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give --save-machine the name of a file, such as machine.json.")
    OutputFolder(path.parent, context.warn).write_json(path, machine.as_json())


def _examine(
    context: Context, folder: Path | None, record: Path | None, path: Path | None, given_python: str | None
) -> _Diagnosis:
    external = external_projects(folder) if folder and not is_dataset(folder) else []
    trainer = external[0].trainer if external else trainer_of(folder, path, given_python)
    python = None if record else python_for(trainer, folder, path, given_python)
    machine = probe_machine(folder or Path(), python.path) if python else read_machine(record or Path())
    if record and given_python:  # its path on that machine, for the commands
        machine = replace(machine, python=given_python)
    findings, advice, changes, torch_note = examine_machine(machine), [], [], None

    if repair := plan_repair(machine):
        if not python:
            torch_note = "torch was left alone: --machine describes another computer. Run the command above there."
        elif python.is_fallback:
            torch_note = f"torch was left alone, since {trainer}'s Python was not found. Give it with --trainer-python."
        elif repair.moves_from:
            torch_note = (
                "torch was left alone: another version may break the trainer. The command above is yours to run."
            )
        else:
            changes.append(torch_change(context, machine, repair))

    projects = [(project, TunerInputs(default_preset(machine))) for project in external]
    if folder and trainer and not external:
        options = TrainOptions(trainer_path=path, trainer_python=given_python)
        projects = dataset_projects(context, folder, trainer, options, machine)
    for project, inputs in projects:
        findings += examine_clips(project)
        try:
            recommended = recommend(project, machine, inputs)
        except VcprepError as refusal:
            findings.append(Finding("cannot-train", "error", f"No settings let {project.trainer} train.", str(refusal)))
            continue
        advice.append(recommended.advice)
        findings += (wrong := examine_settings(project, recommended))
        if wrong and project.config_file:
            changes.append(config_change(project.config_file, project, recommended.advice))

    device = choose_device(machine)
    result = DoctorResult(
        machine=str(machine),
        device=f"{device.name} ({device.gpu.name})" if device.gpu else "cpu",
        project="; ".join(str(project) for project, _ in projects) or None,
        findings=worst_first(findings),
        python=machine.python,
        python_version=machine.python_version,
        python_role=python.role if python else f"from {record}",
        advice=advice,
        fixable=[change.description for change in changes],
    )
    return _Diagnosis(machine, result, changes, torch_note)
