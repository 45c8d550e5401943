"""Commands for a person to paste. vcprep itself never starts a shell.

It needs only the standard library, because the installer uses it too.
"""

import os
import re
import shlex
from collections.abc import Iterable


def shown(command: Iterable[object], *, windows: bool = os.name == "nt") -> str:
    """Quote a command so that a POSIX shell, or Command Prompt, passes every word on as it is."""
    return " ".join((_for_cmd if windows else shlex.quote)(str(word)) for word in command)


def starters(program: object, platform: str) -> dict[str, str]:
    """Return the name and text of each launcher that runs `vcprep ui` at a double-click, and pauses on an error."""
    if platform == "win32":
        command = f'"{str(program).replace("%", "%%")}" ui'
        return {"Start vcprep.bat": f"@echo off\r\nchcp 65001 >nul\r\n{command}\r\nif errorlevel 1 pause\r\n"}
    script = f"#!/bin/sh\n{shown([program, 'ui'], windows=False)} || {{ echo 'Press Enter to close.'; read -r _; }}\n"
    if platform == "darwin":
        return {"Start vcprep.command": script}
    # Some desktops run the one, and some the other. A .desktop file is unescaped twice.
    quoted = re.sub(r'(["`$\\])', r"\\\1", str(program)).replace("\\", "\\\\").replace("%", "%%")
    entry = f'[Desktop Entry]\nType=Application\nName=vcprep\nExec="{quoted}" ui\nTerminal=true\n'
    return {"Start vcprep.desktop": entry, "Start vcprep.sh": script}


def _for_cmd(word: str) -> str:
    """Quote a word for cmd. `subprocess.list2cmdline` quotes for the program alone, and leaves < > & | ^ and % live."""
    if re.fullmatch(r"[\w.:/\\+@-]+", word):
        return word
    # cmd expands %NAME% even between quotes, and a caret guards it only outside them.
    parts = (re.sub(r'(\\*)("|$)', lambda m: 2 * m[1] + 2 * m[2], part) for part in word.split("%"))
    return "^%".join(f'"{part}"' for part in parts)
