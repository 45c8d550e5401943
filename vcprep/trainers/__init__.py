"""One adapter per trainer: its clip limits, its memory cost, export, launch and proof of success."""

from importlib import import_module
from typing import TYPE_CHECKING

from vcprep.errors import UsageError

if TYPE_CHECKING:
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
