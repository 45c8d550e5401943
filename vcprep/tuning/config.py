"""config.json: the tuned values with their reasons, and the user's edits, which outlive re-tuning."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from vcprep.errors import VcprepError
from vcprep.runtime import files, wording
from vcprep.runtime.validation import validated
from vcprep.sizing.cost import Settings

FORMAT = 1
_NAME = "config.json"
_PLACEHOLDERS = {"batch_size": 1, "num_workers": 0, "precision": "fp32", "device": "cpu"}


@dataclass
class Config:
    format: int = FORMAT
    trainer: str = "builtin"
    preset: str | None = None
    train: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    basis: dict[str, str] = field(default_factory=dict)  # measured, estimated or edited
    prediction: dict[str, float] = field(default_factory=dict)
    sweep: list[dict[str, int | float]] = field(default_factory=list)
    machine: files.JsonObject = field(default_factory=dict)
    # Bookkeeping. An edit is a value in `train` that differs from what vcprep last wrote there.
    tuned: dict[str, Any] = field(default_factory=dict)
    edits: dict[str, dict[str, Any]] = field(default_factory=dict)
    asked: dict[str, str] = field(default_factory=dict)  # the --preset and --device given, kept on the same machine
    tuned_for: dict[str, str] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return Settings(**self.train)

    def __str__(self) -> str:
        lines = []
        if self.sweep:
            lines.append("  batch  threads  workers  prefetch   items/s   peak GB")
            for row in self.sweep:
                speed = row["items_per_second"]
                result = f"{speed:10.1f}{row['peak_gb']:10.2f}" if speed else "   over the memory budget"
                tried = f"{row['batch_size']:7}{row['threads']:9}{row['num_workers']:9}{row['prefetch']:10}"
                lines.append(tried + result)
        lines.append(f"Settings for {self.trainer}, with the {self.preset} preset:")
        lines += [
            f"  {key:15}{value!s:7} {self.basis[key]:10} {self.reasons[key]}" for key, value in self.train.items()
        ]
        memory = "RAM" if self.train["device"] == "cpu" else "VRAM"
        outlook = f"Expected peak: {wording.size(self.prediction['peak_gb'] * files.GB)} of {memory}."
        if "minutes" in self.prediction:
            outlook += f" Expected training time: about {wording.span(60 * self.prediction['minutes'])}."
        return "\n".join([*lines, outlook])


def read_config(root: Path) -> Config:
    """Read config.json and record any new edits in the result. Return an empty config if there is no file."""
    path = root / _NAME
    if not path.exists():
        return Config()
    stored = files.read_json(path)
    files.check_format(path, stored.get("format", FORMAT), FORMAT)
    if misplaced := stored.keys() & _PLACEHOLDERS.keys():
        raise VcprepError(f'In {path}, "{min(misplaced)}" belongs inside "train". Move it there.')
    config = validated(Config, stored, path)
    config.trainer = config.trainer.strip().lower()
    if (written := config.tuned_for.get("trainer", config.trainer)) != config.trainer:
        raise VcprepError(f'In {path}, put "trainer" back to "{written}". Choose another trainer with --trainer.')
    for trainer, edits in config.edits.items():
        validated(Settings, _PLACEHOLDERS | edits, path, f"edits.{trainer}.")
    given = {
        k: v.strip().lower() if isinstance(v, str) else v for k, v in config.train.items() if v not in (None, "auto")
    }
    checked = asdict(validated(Settings, _PLACEHOLDERS | given, path, "train."))
    # Deleting a value, or putting the tuned one back, ends an edit.
    before = config.edits.get(config.trainer, {})
    config.edits[config.trainer] = {
        key: checked[key] for key in given if checked[key] != config.tuned.get(key) or checked[key] == before.get(key)
    }
    config.train = config.tuned | config.edits[config.trainer]
    return config


def write_config(root: Path, config: Config) -> None:
    files.write_json(root / _NAME, asdict(config))
