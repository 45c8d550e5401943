"""What an installed trainer takes, read from its source without running it. Forks and bundles misstate versions."""

import ast
import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from vcprep.errors import VcprepError

_FIND_PACKAGE = """
import importlib.util, sys
sys.stdout.buffer.write(importlib.util.find_spec(sys.argv[1]).origin.encode("utf-8"))
"""


def unknown_version(trainer: str, place: Path, difference: str, known: str) -> VcprepError:
    return VcprepError(
        f"vcprep cannot start the {trainer} in {place}: {difference}. Nothing was exported. "
        f"Install {known}, and give it with --trainer-path."
    )


def source_of(script: Path) -> str:
    return script.read_text("utf-8-sig", "replace") if os.path.isfile(script) else ""


def positional_arguments(script: Path) -> tuple[str, ...]:
    """The variables that sys.argv[1], sys.argv[2] and so on are put into."""
    names = {}
    for node in _nodes(script):
        if isinstance(node, ast.Assign):
            for part in ast.walk(node.value):
                match part:
                    case ast.Subscript(ast.Attribute(attr="argv"), ast.Constant(int(position))):
                        names[position] = ast.unparse(node.targets[0])
    return tuple(names.get(position, "") for position in range(1, max(names, default=0) + 1))


def flags(script: Path) -> dict[str, bool]:
    """The first spelling of each argparse flag, and whether it is required."""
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
