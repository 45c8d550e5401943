"""One adapter per trainer: its clip limits, its memory cost, export, launch and proof of success."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from vcprep.errors import UsageError

if TYPE_CHECKING:
    from vcprep.conversion.converter import Model
    from vcprep.trainers.base import Trainer

_ADAPTERS = {
    "builtin": ("builtin", "Builtin"),
    "so-vits-svc-fork": ("sovits", "SoVits"),
    "rvc": ("rvc", "Rvc"),
    "applio": ("applio", "Applio"),
    "ddsp-svc": ("ddsp", "Ddsp"),
}
NAMES = tuple(_ADAPTERS)


def adapter(name: str) -> "type[Trainer]":
    if name not in _ADAPTERS:
        raise UsageError(f"There is no trainer called {name!r}. Choose from {', '.join(NAMES)}.")
    module, attribute = _ADAPTERS[name]
    found: type[Trainer] = getattr(import_module(f"vcprep.trainers.{module}"), attribute)
    return found


def open_model(given: Path, device: str | None) -> "Model":
    """The model in a dataset or a file. The built-in trainer's is the only kind that can be converted with."""
    from vcprep.trainers.builtin_model import BuiltinModel

    return BuiltinModel(given, device)
