"""Check that an installed trainer can be started. Its source is read, since forks and bundles misstate versions."""

import ast
import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from vcprep.errors import VcprepError
from vcprep.runtime.machine.builds import INDEX
from vcprep.runtime.shell import shown
from vcprep.trainers.locate import Install

_FIND_PACKAGE = """
import importlib.util, sys
sys.stdout.buffer.write(importlib.util.find_spec(sys.argv[1]).origin.encode("utf-8"))
"""
# Runs in the trainer's Python. Prints a line for each fault: the package, and torch's version where that matters.
_INSPECT = """
import importlib.metadata as metadata, importlib.util, pathlib, sys
package, plots, needs_torchaudio = sys.argv[1:]
home = pathlib.Path(importlib.util.find_spec(package).origin).parent if package else pathlib.Path()
source = (home / plots).read_text("utf-8") if (home / plots).is_file() else ""
for name, call, gone_in in (("numpy", "np.fromstring(", (2, 3)), ("matplotlib", ".tostring_rgb(", (3, 10))):
    if call in source and tuple(map(int, metadata.version(name).split(".")[:2])) >= gone_in:
        print(name)
if needs_torchaudio and importlib.util.find_spec("torchaudio"):
    import torch
    try:
        import torchaudio
    except Exception:
        print("torchaudio", torch.__version__)
"""


def unknown_version(trainer: str, place: Path, difference: str, known: str) -> VcprepError:
    return VcprepError(
        f"vcprep cannot start the {trainer} in {place}: {difference}. Nothing was exported. "
        f"Install {known}, and give it with --trainer-path."
    )


def source_of(script: Path) -> str:
    return script.read_text("utf-8-sig", "replace") if os.path.isfile(script) else ""


def positional_arguments(script: Path) -> tuple[str, ...]:
    """Return the names of the variables that a script assigns sys.argv[1], sys.argv[2] and so on to."""
    names = {}
    for node in _nodes(script):
        if isinstance(node, ast.Assign):
            for part in ast.walk(node.value):
                match part:
                    case ast.Subscript(ast.Attribute(attr="argv"), ast.Constant(int(position))):
                        names[position] = ast.unparse(node.targets[0])
    return tuple(names.get(position, "") for position in range(1, max(names, default=0) + 1))


def flags(script: Path) -> dict[str, bool]:
    """Return the first spelling of each argparse flag in a script, and whether it is required."""
    found = {}
    for node in _nodes(script):
        match node:
            case ast.Call(ast.Attribute(attr="add_argument"), [ast.Constant(str(flag)), *_], keywords):
                found[flag] = "required=True" in map(ast.unparse, keywords)
    return found


def package_folder(python: str, package: str) -> Path | None:
    answer = subprocess.run([python, "-c", _FIND_PACKAGE, package], capture_output=True, stdin=subprocess.DEVNULL)
    return None if answer.returncode else Path(answer.stdout.decode("utf-8", "replace")).parent


def _nodes(script: Path) -> Iterator[ast.AST]:
    with suppress(SyntaxError, ValueError):
        yield from ast.walk(ast.parse(source_of(script)))


def check_dependencies(trainer: str, install: Install, *, package: str = "", plots: str = "", torchaudio: bool) -> None:
    """Raise if the trainer's NumPy, Matplotlib or torchaudio would fail minutes into a run.

    `plots` is the trainer's plotting module, relative to `package`, or else to its folder.
    """
    answer = subprocess.run(
        [install.python, "-c", _INSPECT, package, plots, "yes" * torchaudio],
        cwd=install.folder,
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    faults = [fault for line in answer.stdout.decode("utf-8", "replace").splitlines() if (fault := _explain(line))]
    if faults:
        pip = [install.python, "-m", "pip", "install"]
        lines = [f"  {what}. Run: {shown(pip + arguments)}" for what, arguments in faults]
        raise VcprepError(f"This install of {trainer} cannot train:\n" + "\n".join(lines))


def _explain(line: str) -> tuple[str, list[str]] | None:
    """Return the fault that a line of `_INSPECT` reports, and the pip arguments that fix it."""
    match line.split():
        case ["numpy"]:
            return "its plots fail with NumPy 2.3 and later, before any checkpoint is saved", ["numpy<2.3"]
        case ["matplotlib"]:
            return "its plots fail with Matplotlib 3.10 and later, before any checkpoint is saved", ["matplotlib<3.10"]
        case ["torchaudio", torch_version]:
            release, _, build = torch_version.partition("+")
            index = ["--index-url", f"{INDEX}/{build}"] if build else []
            what = f"its torchaudio does not load beside its torch ({torch_version})"
            return what, ["--force-reinstall", "--no-deps", f"torchaudio<={release}", *index]
    return None
