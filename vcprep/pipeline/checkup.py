"""`doctor`."""

from pathlib import Path

from vcprep import files, trainers
from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.diagnosis.findings import DoctorResult, worst_first
from vcprep.diagnosis.machine_rules import examine_machine
from vcprep.diagnosis.project_rules import Project, examine_project
from vcprep.errors import VcprepError
from vcprep.machine.devices import choose_device
from vcprep.machine.probe import probe_machine, read_machine
from vcprep.pipeline import StrPath
from vcprep.trainers.base import Options
from vcprep.trainers.install import python_in
from vcprep.tuning.config import read_config


def doctor(
    folder: StrPath | None = None, *, machine: StrPath | None = None, save_machine: StrPath | None = None
) -> DoctorResult:
    """Find what is or will be slow, on this machine or the one that `machine` records. Changes nothing in `folder`."""
    place = Path(folder or "")
    projects = _read_projects(place) if folder else []
    if machine:
        record = read_machine(Path(machine))
    else:
        # A trainer's folder with its own Python trains with that Python's torch.
        homes = (place, place.resolve().parent.parent) if projects and not is_dataset(place) else ()
        python = next(filter(None, map(python_in, homes)), None)
        record = probe_machine(place, python) if python else probe_machine(place)
    if save_machine:
        files.write_json(Path(save_machine), record.as_json())
    findings = examine_machine(record) + [
        finding for project in projects for finding in examine_project(project, record)
    ]
    device = choose_device(record)
    return DoctorResult(
        machine=str(record),
        device=f"{device.name} ({device.gpu.name})" if device.gpu else "cpu",
        project="; ".join(map(str, projects)) or None,
        findings=worst_first(findings),
    )


def _read_projects(folder: Path) -> list[Project]:
    if not folder.is_dir():
        raise VcprepError(
            f"{folder} is not a folder. Give a dataset or a trainer's project, or nothing to check the machine alone."
        )
    if is_dataset(folder):
        config = read_config(folder)
        adapter = trainers.adapter(config.trainer)(Dataset(folder), Options())
        return [adapter.project(config.settings if config.train else None)] if adapter.clips else []
    if projects := [project for name in trainers.NAMES for project in trainers.adapter(name).read_projects(folder)]:
        return projects
    raise VcprepError(
        f"{folder} is not a vcprep dataset, nor a so-vits-svc-fork, RVC or Applio project with clips in it. "
        "Give the folder that holds `configs` and `dataset`, or `logs`."
    )
