"""The built-in trainer, and a module for each external one. Each is imported only when it is used."""

from importlib import import_module
from typing import TYPE_CHECKING

from vcprep.errors import UsageError

if TYPE_CHECKING:
    from vcprep.dataset.folder import Dataset
    from vcprep.runtime.context import Context
    from vcprep.trainers.base import Trainer, TrainOptions
    from vcprep.trainers.program import Program

BUILTIN = "builtin"
PROGRAMS = {"so-vits-svc-fork": "sovits", "rvc": "rvc", "applio": "applio", "ddsp-svc": "ddsp"}  # and their modules
NAMES = (BUILTIN, *PROGRAMS)
INSTALLABLE = ("applio", "rvc", "so-vits-svc-fork")  # those with a recipe
_EXTERNAL_ONLY = ("trainer_path", "trainer_python", "name", "model_rate", "pretrained", "epochs", "save_every")


def program_called(name: str) -> "Program":
    if name not in PROGRAMS:
        raise UsageError(f"There is no trainer called {name!r}. Choose from {', '.join(NAMES)}.")
    found: Program = import_module(f"vcprep.trainers.{PROGRAMS[name]}").PROGRAM
    return found


def check_options(name: str, options: "TrainOptions") -> None:
    for option in _EXTERNAL_ONLY if name == BUILTIN else program_called(name).unused_options:
        if getattr(options, option):
            raise UsageError(
                f"--{option.replace('_', '-')} does not apply to the {name} trainer. "
                "Leave it out, or name another with --trainer."
            )


def for_dataset(name: str, context: "Context", dataset: "Dataset", options: "TrainOptions") -> "Trainer":
    check_options(name, options)
    if name == BUILTIN:
        from vcprep.trainers.builtin import Builtin

        return Builtin(context, dataset, options)
    from vcprep.trainers.external import External

    return External(program_called(name), context, dataset, options)
