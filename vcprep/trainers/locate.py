"""Find an external trainer's folder and the Python that it runs in."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vcprep.errors import VcprepError
from vcprep.trainers import INSTALLABLE

_ENVIRONMENTS = ("runtime", "env", ".venv", "venv", ".conda", ".")  # the first two are the portable Windows bundles'
_INTERPRETERS = ("python.exe", "Scripts/python.exe", "bin/python", "bin/python3")


@dataclass(frozen=True)
class Install:
    folder: Path
    python: str
    entry: str  # the script that trains, relative to the folder; or the program, where it is one


def python_in(folder: Path) -> str | None:
    candidates = (folder / environment / name for environment in _ENVIRONMENTS for name in _INTERPRETERS)
    # Not resolved: a virtual environment's python is a link, and its target knows nothing of the environment.
    return next((os.path.abspath(path) for path in candidates if path.is_file()), None)


def usual_places(names: Sequence[str]) -> Iterator[Path]:
    """Yield the working directory, then folders that begin with one of `names` where people unpack downloads."""
    home = Path.home()
    yield Path.cwd()
    roots = [Path.cwd(), Path.cwd().parent, home, *(home / name for name in ("Desktop", "Downloads", "Documents"))]
    for root in roots + ([Path("C:/"), Path("D:/")] if os.name == "nt" else [Path("/content"), Path("/workspace")]):
        with suppress(OSError):
            yield from sorted(path for path in root.iterdir() if path.name.lower().startswith(tuple(names)))


def find_checkout(
    trainer: str,
    given: Path | None,
    python: str | None,
    entries: Sequence[str],
    names: Sequence[str],
    marker: str = ".",
) -> Install:
    """Find the folder that holds one of the scripts in `entries`.

    `given` may be the trainer's folder, its parent, or a script or Python inside it. Without it, the usual places are
    searched, and the folder must also hold `marker`, since many projects have a train.py.
    """
    if given is None:
        places = [place for place in usual_places(names) if os.path.exists(place / marker)]
    elif given.is_file():
        python = python or (os.path.abspath(given) if given.name.lower().startswith("python") else None)
        places = [*Path(os.path.abspath(given)).parents, *(usual_places(names) if python else [])]
    else:
        places = [given, *(sorted(given.iterdir()) if given.is_dir() else [])]
    for folder in places:
        for entry in entries:
            if os.path.isfile(folder / entry):
                # With no environment inside, it runs as it would from this terminal.
                python = python or python_in(folder) or shutil.which("python") or sys.executable
                return Install(folder.resolve(), checked_python(python), entry)
    where = f"{given} does not hold" if given else "vcprep cannot find"
    how = f"Run `vcprep install {trainer.lower()}`, or" if trainer.lower() in INSTALLABLE else "Install it, and"
    raise VcprepError(
        f"{where} {trainer} (a folder with {min(entries, key=len)}). {how} give its folder with "
        "--trainer-path; or write a folder to train elsewhere with `vcprep export`."
    )


def checked_python(python: str) -> str:
    if not (found := shutil.which(python)):
        raise VcprepError(f"{python} is not a program. Give the trainer's own Python with --trainer-python.")
    return os.path.abspath(found)
