"""The changes that `doctor --fix` makes: repairing torch, and editing a project's config."""

import itertools
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vcprep.diagnosis import installing
from vcprep.diagnosis.findings import Advice
from vcprep.diagnosis.project import Project
from vcprep.diagnosis.repair import Repair
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.machine.record import Machine
from vcprep.runtime.shell import shown
from vcprep.tuning.config import read_config, write_config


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
    """Return the change that writes the advised values into a project's config, and keeps a backup."""

    def make() -> str:
        values = {key: new for key, (_, new) in _differences(path, project, advice).items()}
        original = path.read_bytes()
        edited = _edit_in_place(path, original, values) if project.has_precision_flags else None
        files.write_bytes(backup := _backup_path(path), original, durable=True)
        if edited:
            files.write_bytes(path.resolve(), edited, durable=True)
        else:
            _retune(path.parent, values, advice.reasons)
        return f"Edited {path}; the old one is {backup.name}.{listing}"

    listing = "".join(
        f"\n  {key}: {'not set' if old is None else json.dumps(old)} -> {json.dumps(new)}"
        for key, (old, new) in _differences(path, project, advice).items()
    )
    return Change(f"Edit {path}, keeping a copy as {_backup_path(path).name}.{listing}", make)


def _differences(path: Path, project: Project, advice: Advice) -> dict[str, tuple[Any, Any]]:
    """Return (old value or None, new value) for each key under "train" that would change."""
    if project.has_precision_flags:  # one that is absent is off
        now = project.config_entries({"precision": "fp32"}) | files.read_json(path).get("train", {})
    else:
        now = read_config(path.parent).train
    return {
        key: (now.get(key), value)
        for key, value in project.config_entries(advice.values).items()
        if now.get(key) != value
    }


def _backup_path(path: Path) -> Path:
    """Return an unused name that does not end in .json, so that no trainer takes the backup for a config."""
    names = (path.with_name(f"{path.name}.before-doctor-{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def _retune(root: Path, values: Mapping[str, Any], reasons: Mapping[str, str]) -> None:
    """Store the values as tuned ones. As edits they would follow the dataset to every other machine."""
    config = read_config(root)
    for key, value in values.items():
        config.edits[config.trainer].pop(key, None)
        if config.tuned.get(key) != value:
            config.tuned_for.pop("work", None)  # the rest was tuned to go with the old value, so `train` tunes again
            config.sweep, config.prediction = [], {}
        config.train[key] = config.tuned[key] = value
        config.basis[key], config.reasons[key] = "estimated", reasons[key]
    write_config(root, config)


def _edit_in_place(path: Path, original: bytes, values: Mapping[str, Any]) -> bytes:
    """Rewrite only the values, and keep every other byte: the trainer reads the file in the system's code page."""
    text = original.decode("latin-1")  # one character for each byte
    if found := re.search(r'"train"\s*:\s*(?=\{)', text):
        start = found.end()
        train, end = json.JSONDecoder().raw_decode(text, start)
        section = text[start:end]
        for key, value in values.items():
            section = _with_value(section, key, json.dumps(value))
        if json.loads(section) == train | dict(values):
            return (text[:start] + section + text[end:]).encode("latin-1")
    raise VcprepError(f"{path} is laid out in a way that vcprep cannot edit safely. Set the values in it yourself.")


def _with_value(section: str, key: str, value: str) -> str:
    changed, count = re.subn(rf'("{key}"\s*:\s*)("[^"]*"|[^,}}\s]+)', lambda found: found[1] + value, section)
    if count:
        return changed
    body = section[:-1].rstrip()
    indent = body[1 : len(body) - len(body[1:].lstrip())]
    return f'{body}{"," * (body != "{")}{indent or " "}"{key}": {value}{section[len(body) :]}'
