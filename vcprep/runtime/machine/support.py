"""Check, before any download, that torch can be installed. The installer uses it: standard library only."""

import platform
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath

from vcprep.runtime.machine.builds import TORCH_VERSION
from vcprep.runtime.machine.drivers import operating_system

# The site's own button gives the newest Python, which torch and the other libraries follow only months later.
GET_PYTHON = "Python 3.14 from the list of releases at https://www.python.org/downloads/, and not a newer one"
# These three are facts about the wheels of TORCH_VERSION.
_OLDEST_MACOS = (14,)
_OLDEST_GLIBC = (2, 28)
_DEEPEST_FOLDER = 156  # characters. It is in torch-VERSION.dist-info, so a build's "+cu130" adds to it.
_LONGEST_WINDOWS_FOLDER = 247  # MAX_PATH, less a terminator and room for an 8.3 file name


@dataclass(frozen=True)
class Host:
    """The computer as one Python sees it."""

    os: str
    processor: str
    version: str = ""  # of macOS, or of glibc on Linux
    bits: int = 64
    under_rosetta: bool = False


def this_host() -> Host:
    system, translated = operating_system(), False
    if system == "macos":  # an Intel Mac has no such setting, and prints nothing
        asked = subprocess.run(["/usr/sbin/sysctl", "-n", "sysctl.proc_translated"], capture_output=True)
        translated = asked.stdout.strip() == b"1"
    library, library_version = platform.libc_ver() if system == "linux" else ("", "")
    version = library_version if library == "glibc" else platform.mac_ver()[0]
    return Host(system, platform.machine(), version, 64 if sys.maxsize > 2**32 else 32, translated)


def obstacle(host: Host) -> str | None:
    """Return why torch has no wheel for this host and what to do, or None if it has one."""
    torch = f"torch {TORCH_VERSION}"
    version = tuple(map(int, re.findall(r"\d+", host.version)))
    if host.bits == 32:
        return f"This Python is 32-bit, and torch is made only for 64-bit. Install a 64-bit {GET_PYTHON}."
    if host.under_rosetta:
        return (
            f"This Python runs under Rosetta, as on an Intel Mac, and {torch} is made only for Apple silicon. "
            f"Install {GET_PYTHON}. Then run: arch -arm64 /usr/local/bin/python3.14 install.py"
        )
    if host.os == "macos" and host.processor != "arm64":
        return f"{torch} is not made for Intel Macs. Use Colab, or a computer with Windows, Linux or Apple silicon."
    if host.os == "macos" and version and version < _OLDEST_MACOS:
        return (
            f"{torch} needs macOS {_OLDEST_MACOS[0]} or later, and this is {host.version}. "
            "Every Apple silicon Mac can have it: see Software Update in the system's settings."
        )
    if host.os == "linux" and version and version < _OLDEST_GLIBC:
        return (
            f"{torch} needs glibc {_OLDEST_GLIBC[0]}.{_OLDEST_GLIBC[1]} or later, and this Linux has {host.version}. "
            "Use a newer Linux, or a container that holds one."
        )
    return None


def long_paths_allowed() -> bool:
    if sys.platform == "win32":
        import winreg

        settings = r"SYSTEM\CurrentControlSet\Control\FileSystem"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, settings) as key:
            return winreg.QueryValueEx(key, "LongPathsEnabled")[0] == 1
    return sys.platform != "win32"


def excess_characters(environment: PurePath, build: str) -> int:
    """By how much an environment's path is too long for torch to be unpacked in it, on Windows without long paths."""
    packages = f"{environment}\\Lib\\site-packages\\"
    length = len(packages.encode("utf-16-le", "surrogatepass")) // 2  # Windows counts an emoji as two
    return max(0, length + _DEEPEST_FOLDER + len(f"+{build}") - _LONGEST_WINDOWS_FOLDER)
