"""Faults of another trainer's install that would otherwise show only minutes into a run."""

import subprocess

from vcprep.errors import VcprepError
from vcprep.runtime.machine.builds import INDEX
from vcprep.runtime.shell import shown
from vcprep.trainers.install import Install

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


def refuse_broken(trainer: str, install: Install, *, package: str = "", plots: str = "", torchaudio: bool) -> None:
    """`plots` is the trainer's plotting module, relative to `package`, or else to its folder."""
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
    """What is wrong, and the arguments with which pip puts it right."""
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
