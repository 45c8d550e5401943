"""Presets: how much of the machine to take and how long to train, never a batch size."""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from vcprep.errors import UsageError
from vcprep.runtime import files
from vcprep.runtime.machine.devices import choose_device
from vcprep.runtime.machine.record import Machine
from vcprep.runtime.validation import validated

FORMAT = 1
ModelSize = Literal["small", "medium", "large"]
_Share = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True)
class Preset:
    """A key that the user's own file leaves out takes the value here."""

    format: int = FORMAT
    description: str = ""
    device: Literal["auto", "cpu"] = "auto"
    memory_share: _Share = 0.75
    ram_headroom_gb: Annotated[float, Field(ge=0)] = 2.0
    vram_headroom_gb: Annotated[float, Field(ge=0)] = 0.7
    core_share: _Share = 0.75
    all_gpus: bool = False
    model_size: ModelSize = "medium"
    epochs: Annotated[int, Field(ge=1)] = 600
    minutes: Annotated[float, Field(gt=0)] = 30


def shipped_presets() -> dict[str, Path]:
    """Return the file of each preset that comes with vcprep, in order of name."""
    paths = sorted(Path(str(entry)) for entry in resources.files("vcprep.presets").iterdir())
    return {path.stem: path for path in paths if path.suffix == ".json"}


def load_preset(name: str) -> Preset:
    """Load a shipped preset by name, or the user's own by path."""
    shipped = shipped_presets()
    if not (path := shipped.get(name.lower(), Path(name))).is_file():
        raise UsageError(
            f"There is no preset called {name!r}. Choose from {', '.join(shipped)}, "
            "or give the path of your own .json file."
        )
    stored = files.read_json(path)
    files.check_format(path, stored.get("format", FORMAT), FORMAT)
    return validated(Preset, stored, path)


def preset_for(machine: Machine, device: str | None = None) -> str:
    if not (gpu := choose_device(machine, device).gpu):
        return "cpu"
    if machine.cpus <= 2 and gpu.vram_gb >= 12:
        return "colab"
    if gpu.vram_gb >= 30:
        return "workstation"
    portable = gpu.vendor == "apple" or "laptop" in gpu.name.lower() or machine.on_battery
    return "laptop" if portable or gpu.vram_gb < 10 else "desktop"
