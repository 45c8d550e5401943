"""Keep a laptop from going to sleep in the middle of a run."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_CONTINUOUS, _SYSTEM_REQUIRED = 0x80000000, 0x1


@contextmanager
def awake() -> Iterator[None]:
    """Prevent sleep where the system allows; the screen may still go dark. It ends with this process at the latest."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetThreadExecutionState(ctypes.c_uint(_CONTINUOUS | _SYSTEM_REQUIRED))
        try:
            yield
        finally:
            ctypes.windll.kernel32.SetThreadExecutionState(ctypes.c_uint(_CONTINUOUS))
        return
    if sys.platform == "darwin":
        command = ["caffeinate", "-i", "-w", str(os.getpid()), "cat"]
    else:
        command = ["systemd-inhibit", "--what=idle:sleep", "--who=vcprep", "--why=Training", "cat"]
    inhibitor = None
    with suppress(OSError):  # `cat` holds the lock until its input closes
        inhibitor = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
    try:
        yield
    finally:
        if inhibitor:
            inhibitor.terminate()
            inhibitor.communicate()
