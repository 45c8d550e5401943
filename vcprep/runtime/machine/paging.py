"""Running totals of what is moved between RAM and swap. Swap that is merely in use costs nothing; traffic does."""

import mmap
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from vcprep.runtime.machine.limits import cgroup_folders, read_if_there, read_numbers


def paged_bytes(root: Path = Path("/")) -> dict[str, int]:
    """Each counter that this system keeps of the traffic. They overlap, so the one that grows fastest counts."""
    if group := _capped_group(root):
        # The host's counters would include other people's jobs. With no swap, it is the program's own code that is
        # dropped and read again, and only the major faults show that.
        stat = _counters(read_if_there(group / "memory.stat"))
        names = ("workingset_refault_anon", "pgmajfault")
        return {name: mmap.PAGESIZE * stat.get(f"total_{name}", stat.get(name, 0)) for name in names}
    if pages := _counters(read_if_there(root / "proc/vmstat")):
        return {"pswpin": mmap.PAGESIZE * pages.get("pswpin", 0)}
    with suppress(OSError, subprocess.SubprocessError):
        return _windows_paged_bytes() if sys.platform == "win32" else parse_vm_stat(_vm_stat())
    return {}


def kills_for_memory(root: Path = Path("/")) -> int:
    """How many processes Linux has killed for want of memory. No other system does that."""
    return _counters(read_if_there(root / "proc/vmstat")).get("oom_kill", 0)


def parse_vm_stat(text: str) -> dict[str, int]:
    """On macOS psutil gives page-ins, which count every file that is read."""
    found = re.search(r"page size of (\d+) bytes.*Swapins: +(\d+)", text, re.DOTALL)
    return {"swapins": int(found[1]) * int(found[2])} if found else {}


def _vm_stat() -> str:
    return subprocess.check_output(["vm_stat"], timeout=10, encoding="utf-8")


def _capped_group(root: Path) -> Path | None:
    """The cgroup with the lowest memory limit, if that is below the host's RAM."""
    limits = {
        folder: min(found)
        for folder in cgroup_folders(root, "memory")
        if (found := read_numbers(folder / "memory.max", folder / "memory.high", folder / "memory.limit_in_bytes"))
        and min(found) < psutil.virtual_memory().total
    }
    return min(limits, key=limits.__getitem__, default=None)


def _counters(text: str) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(\w+) (\d+)", text)}


def _windows_paged_bytes() -> dict[str, int]:
    """psutil's counters are always 0 here. Pages written out are taken, because pages read in include plain files."""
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
