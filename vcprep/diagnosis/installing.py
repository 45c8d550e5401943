"""Carry out a repair of torch with the pip of that Python."""

import json
import os
import re
import subprocess
from pathlib import Path

from vcprep.diagnosis.repair import Repair
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.shell import shown
from vcprep.runtime.temporary import scratch_folder

# The libraries that come with a build of torch, and must move with it.
_TORCH_LIBRARIES = re.compile(
    r"(.*-)?triton(-.*)?|(nvidia|cuda|rocm|intel|onemkl|oneccl|dpcpp|impi)(-.*)?|mkl|tbb|tcmlib|umf"
)
# The first whose words pip used is the cause: with no network, it also goes on to say that no version was found.
_CAUSES = {
    r"No space left|Errno 28|WinError 112": "The disk is full. Free about 10 GB",
    r"WinError 206|Long Path": "A path is too long for Windows. Move the trainer to a short folder, such as C:\\voice",
    r"WinError (5|32)\b|Permission denied": "Its files are in use, or read-only. Close the trainer and its web UI",
    r"externally-managed": "That Python belongs to the system. Give the trainer an environment of its own",
    r"SSLError|CERTIFICATE_VERIFY": "The server's certificate was refused. Check the clock, any proxy and antivirus",
    r"ConnectionError|ProxyError|timed out|Connection (broken|reset)": "The download failed. Check the connection",
    r"ResolutionImpossible": "That build needs another version of an installed package, which vcprep will not change. "
    "Run the command yourself to let pip do so",
    r"No matching distribution": "pip found no such package for that Python; its message above says which",
}


def install(context: Context, repair: Repair) -> None:
    """Run the repair. pip downloads everything before it removes anything, and rolls back a failed upgrade."""
    python = repair.commands[0][0]
    before = _installed(python)
    # Nothing else may move. A version that is not in the standard form would make pip refuse the whole file.
    held = [
        f"{name}=={version}"
        for name, version in before.items()
        if name not in repair.versions
        and not _TORCH_LIBRARIES.fullmatch(name)
        and re.fullmatch(r"[\d.]+((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[\w.]+)?", version)
    ]
    with scratch_folder() as folder:
        files.write_text(constraints := Path(folder, "held.txt"), "\n".join(held))
        for command in repair.commands:
            status, words = _run(context, [*command, "--constraint", str(constraints), "--disable-pip-version-check"])
            if status:
                cause = next((cause for pattern, cause in _CAUSES.items() if re.search(pattern, words)), None)
                raise VcprepError(
                    f"torch in {python} was not repaired. {cause or 'pip failed; its message is above'}.\n"
                    f"{_describe_changes(before, _installed(python))} The command was: {shown(command)}"
                )


def _installed(python: str) -> dict[str, str]:
    command = [python, "-m", "pip", "list", "--format=json", "--disable-pip-version-check"]
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        get_pip = shown([python, "-m", "ensurepip"])
        raise VcprepError(f"{python} has no pip that works. Run {get_pip}, then this again.")
    listed = json.loads(next(line for line in done.stdout.splitlines() if line.startswith((b"[{", b"[]"))))
    return {re.sub(r"[_.]", "-", each["name"].lower()): each["version"] for each in listed}


def _run(context: Context, command: list[str]) -> tuple[int, str]:
    """Run pip, and return its status and output. It is never cancelled halfway, which could leave no torch at all."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},  # in a Windows code page, pip dies of its own progress bar
        encoding="utf-8",
        errors="replace",
    ) as pip:
        lines = []
        for line in pip.stdout or ():
            context.say(line.rstrip())
            lines.append(line)
    return pip.returncode, "".join(lines)


def _describe_changes(before: dict[str, str], after: dict[str, str]) -> str:
    if moved := [f"{name} is now {after.get(name, 'gone')}" for name in before if after.get(name) != before[name]]:
        return f"pip stopped halfway ({', '.join(moved)}), so run its command again before you train."
    return "Everything installed there is as it was."
