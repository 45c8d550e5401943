"""Ctrl-C and a closed window, delivered as Windows delivers them, to a process that a test started.

No call sends the closing event. Windows starts a thread at CtrlRoutine in each process of the console, newest first.
"""

import ctypes
import json
import os
import subprocess
import sys

import psutil
import pytest

CTRL_C, CTRL_BREAK, CLOSE = range(3)
windows = pytest.mark.skipif(os.name != "nt", reason="needs a Windows console")
_LIST_THE_CONSOLE = """
import ctypes, os, sys
kernel, found = ctypes.windll.kernel32, (ctypes.c_uint * 64)()
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
print([pid for pid in found[: kernel.GetConsoleProcessList(found, 64)] if pid != os.getpid()])
"""


def start(command, **options):
    """In a console of its own, which is never shown."""
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, creationflags=subprocess.CREATE_NO_WINDOW, **options)


def _listeners(process, event):
    """The ids of the processes that hear it, newest first."""
    children = psutil.Process(process.pid).children(recursive=True)
    family = [process.pid, *(child.pid for child in children if "conhost" not in child.cmdline()[0])][::-1]
    if event == CTRL_C:  # workers ignore it anyway, and short work could end while the console is being asked
        return family
    found = json.loads(subprocess.check_output([sys.executable, "-c", _LIST_THE_CONSOLE, str(process.pid)]))
    return [pid for pid in family if pid in found]


def send(process, event):
    kernel, pointer = ctypes.WinDLL("kernel32"), ctypes.c_void_p
    kernel.OpenProcess.restype = kernel.CreateRemoteThread.restype = pointer
    routine = ctypes.cast(ctypes.WinDLL("kernelbase").CtrlRoutine, pointer)  # at the same address in every process
    for pid in _listeners(process, event):
        target = pointer(kernel.OpenProcess(0x1FFFFF, False, pid))
        thread = pointer(kernel.CreateRemoteThread(target, None, pointer(0), routine, pointer(event), 0, None))
        if event == CLOSE:  # Windows waits only 5 s, which a busy test machine could miss
            kernel.WaitForSingleObject(thread, 120_000)
            kernel.TerminateProcess(target, 1)
        kernel.CloseHandle(thread)
        kernel.CloseHandle(target)
