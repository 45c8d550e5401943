"""Where trainers are on this computer: those that vcprep installed, and the one that trained each dataset.

This is kept with the user and not with the dataset, because a stranger's dataset must not name a program to run.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from vcprep.dataset.journal import read_record
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.trainers.base import TrainOptions
from vcprep.trainers.locate import Install

INSTALLED = "vcprep-installed.json"  # written last


@dataclass(frozen=True)
class Use:
    path: str | None = None
    python: str | None = None
    encoder: str | None = None


@dataclass(frozen=True)
class _Uses:
    datasets: dict[str, Use] = field(default_factory=dict)  # by path, the latest last


def home_of(trainer: str) -> Path:
    """Return the folder that `vcprep install` puts a trainer in."""
    from platformdirs import user_data_path

    data = os.environ.get("VCPREP_DATA") or user_data_path("vcprep", appauthor=False)
    return Path(data).resolve() / "trainers" / trainer


def is_installed(trainer: str) -> bool:
    return (home_of(trainer) / INSTALLED).is_file()


def _record(trainer: str) -> Path:
    return home_of(trainer).with_name(f"{trainer}-uses.json")


def _uses(trainer: str) -> dict[str, Use]:
    with suppress(VcprepError, OSError):
        return read_record(_record(trainer), _Uses).datasets
    return {}


def used_for(trainer: str, dataset: Path) -> Use:
    return _uses(trainer).get(str(dataset.resolve()), Use())


def last_used(trainer: str) -> Use:
    return next(reversed(_uses(trainer).values()), Use())


def use_of(install: Install, encoder: str | None) -> Use:
    path = install.entry if os.path.isabs(install.entry) else str(install.folder)
    return Use(path, install.python, os.path.abspath(encoder) if encoder and os.path.isdir(encoder) else encoder)


def remember(trainer: str, dataset: Path, install: Install, encoder: str | None) -> None:
    key, use = str(dataset.resolve()), use_of(install, encoder)
    others = {root: each for root, each in _uses(trainer).items() if root != key}
    with suppress(OSError):  # the flags still find it
        files.write_json(_record(trainer), asdict(_Uses(others | {key: use})))


def note_renamed(trainer: str, old: Path, new: Path) -> None:
    if str(old) in (uses := _uses(trainer)):
        renamed = {str(new) if root == str(old) else root: use for root, use in uses.items()}
        files.write_json(_record(trainer), asdict(_Uses(renamed)))


def find(
    locate: Callable[[Path | None, str | None], Install], trainer: str, options: TrainOptions, earlier: Use
) -> Install:
    """Find a trainer: where the options say, where it was earlier, where vcprep put it, or in the usual places."""
    python = str(options.trainer_python) if options.trainer_python else None
    if options.trainer_path:
        return locate(Path(options.trainer_path), python)
    if earlier.path:
        with suppress(VcprepError):
            return locate(Path(earlier.path), python or earlier.python)
    return locate(home_of(trainer) if is_installed(trainer) else None, python)
