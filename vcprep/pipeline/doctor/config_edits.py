"""Write advised values into a project's config, keeping a copy of it."""

import itertools
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vcprep.diagnosis.findings import Advice
from vcprep.diagnosis.project import Project
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.tuning.config import read_config, write_config


def differences(path: Path, project: Project, advice: Advice) -> dict[str, tuple[Any, Any]]:
    """Each key under "train" that would change: (its value, or None if it has none; the new one)."""
    if project.has_switches:  # one that is absent is off
        now = project.spelt({"precision": "fp32"}) | files.read_json(path).get("train", {})
    else:
        now = read_config(path.parent).train
    return {key: (now.get(key), value) for key, value in project.spelt(advice.values).items() if now.get(key) != value}


def copy_name(path: Path) -> Path:
    """It does not end in .json, so that no trainer takes it for a config."""
    names = (path.with_name(f"{path.name}.before-doctor-{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def apply(path: Path, project: Project, advice: Advice) -> Path:
    """Returns the copy."""
    values = {key: new for key, (_, new) in differences(path, project, advice).items()}
    original = path.read_bytes()
    edited = _edited(path, original, values) if project.has_switches else None
    files.write_bytes(copy := copy_name(path), original, durable=True)
    if edited:
        files.write_bytes(path.resolve(), edited, durable=True)
    else:
        _retune(path.parent, values, advice.reasons)
    return copy


def _retune(root: Path, values: Mapping[str, Any], reasons: Mapping[str, str]) -> None:
    """The values go in as tuned ones. As edits they would follow the dataset to every other machine."""
    config = read_config(root)
    for key, value in values.items():
        config.edits[config.trainer].pop(key, None)
        if config.tuned.get(key) != value:
            config.tuned_for.pop("work", None)  # the rest was tuned to go with the old value, so `train` tunes again
            config.sweep, config.prediction = [], {}
        config.train[key] = config.tuned[key] = value
        config.basis[key], config.reasons[key] = "estimated", reasons[key]
    write_config(root, config)


def _edited(path: Path, original: bytes, values: Mapping[str, Any]) -> bytes:
    """Only the values are rewritten: the trainer reads the file in the system's code page, so every byte matters."""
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
