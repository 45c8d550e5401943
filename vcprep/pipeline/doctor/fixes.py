"""What `doctor --fix` would change, in words and as something to call."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vcprep.diagnosis import installing
from vcprep.diagnosis.findings import Advice
from vcprep.diagnosis.project import Project
from vcprep.diagnosis.repair import Repair
from vcprep.pipeline.doctor import config_edits
from vcprep.runtime.context import Context
from vcprep.runtime.machine.record import Machine
from vcprep.runtime.shell import shown


@dataclass(frozen=True)
class Change:
    description: str
    make: Callable[[], str]  # returns what was done


def torch_change(context: Context, machine: Machine, repair: Repair) -> Change:
    def make() -> str:
        installing.install(context, repair)
        return f"Installed {repair} in {machine.python}."

    now = machine.torch.version if machine.torch else machine.packages.get("torch")
    instead = f", in place of {now}" if now else ""
    lines = [f"Install {repair} in {machine.python}{instead}. Other packages keep their versions."]
    lines += ["  The download may be several GB."] if repair.gpu else []
    return Change("\n".join([*lines, *(f"  {shown(command)}" for command in repair.commands)]), make)


def config_change(path: Path, project: Project, advice: Advice) -> Change:
    values = "".join(
        f"\n  {key}: {'not set' if old is None else json.dumps(old)} -> {json.dumps(new)}"
        for key, (old, new) in config_edits.differences(path, project, advice).items()
    )

    def make() -> str:
        return f"Edited {path}; the old one is {config_edits.apply(path, project, advice).name}.{values}"

    return Change(f"Edit {path}, keeping a copy as {config_edits.copy_name(path).name}.{values}", make)
