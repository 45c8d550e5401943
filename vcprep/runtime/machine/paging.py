"""Counters of swap traffic, which slows a run where swap that is merely in use does not."""

import mmap
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from vcprep.runtime.machine.limits import memory_caps, read_counters, read_if_there


def paged_bytes(root: Path = Path("/")) -> dict[str, int]:
    """Return this system's running totals of swap traffic. They overlap, so the one that grows fastest counts."""
    if caps := memory_caps(root):
        # The host's counters would include other people's jobs. With no swap, it is the program's own code that is
        # dropped and read again, and only the major faults show that.
        pages = read_counters(min(caps, key=caps.__getitem__) / "memory.stat", "workingset_refault_anon", "pgmajfault")
    elif read_if_there(root / "proc/vmstat"):
        pages = read_counters(root / "proc/vmstat", "pswpin")
    else:
        with suppress(OSError, subprocess.SubprocessError):
            if sys.platform == "win32":
                return _windows_paged_bytes()
            return parse_vm_stat(subprocess.check_output(["vm_stat"], timeout=10, encoding="utf-8"))
        return {}
    return {name: mmap.PAGESIZE * count for name, count in pages.items()}


def kills_for_memory(root: Path = Path("/")) -> int:
    """Return how many processes Linux's OOM killer has ended; 0 on other systems."""
    return read_counters(root / "proc/vmstat", "oom_kill")["oom_kill"]


def parse_vm_stat(text: str) -> dict[str, int]:
    """Read macOS's swap-ins. psutil gives page-ins there, which count every file that is read."""
    found = re.search(r"page size of (\d+) bytes.*Swapins: +(\d+)", text, re.DOTALL)
    return {"swapins": int(found[1]) * int(found[2])} if found else {}


def _windows_paged_bytes() -> dict[str, int]:
    """Read Windows' count of pages written out. Pages read in include plain files, and psutil's counts are 0."""
    counters: dict[str, int] = {}
    if sys.platform == "win32":
        import ctypes

        class RawCounter(ctypes.Structure):  # PDH_RAW_COUNTER
            _fields_ = (
                ("status", ctypes.c_uint32),
                ("time", ctypes.c_uint32 * 2),
                ("total", ctypes.c_int64),
                ("second_value", ctypes.c_int64),
                ("count", ctypes.c_uint32),
            )

        pdh, query, counter, raw = ctypes.WinDLL("pdh"), ctypes.c_void_p(), ctypes.c_void_p(), RawCounter()
        if not pdh.PdhOpenQueryW(None, None, ctypes.byref(query)):  # each call gives 0 for success
            if not (
                pdh.PdhAddEnglishCounterW(query, r"\Memory\Pages Output/sec", None, ctypes.byref(counter))
                or pdh.PdhCollectQueryData(query)
                or pdh.PdhGetRawCounterValue(counter, None, ctypes.byref(raw))
            ):
                counters["pages_output"] = mmap.PAGESIZE * raw.total  # the raw value of a rate is its running total
            pdh.PdhCloseQuery(query)
    return counters
