"""NVIDIA cards as the driver sees them while they work: their names, their load and their free memory."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress

_MIB = 2**20


def visible_name(index: int, environment: Mapping[str, str] = os.environ) -> str:
    """What CUDA_VISIBLE_DEVICES calls torch's card `index`: the driver's number for it, or a UUID."""
    visible = [name.strip() for name in environment.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    return visible[index] if index < len(visible) and visible[index] else str(index)


def card_load(index: int = 0) -> float | None:
    """The share of the last moment, 0 to 1, for which torch's card `index` was computing. None if it is not told."""
    return load_and_free_bytes(index)[0]


def load_and_free_bytes(index: int) -> tuple[float | None, int | None]:
    query = ("--query-gpu=utilization.gpu,memory.free", "--format=csv,noheader,nounits", f"--id={visible_name(index)}")
    percent, _, free_mib = (field.strip() for field in _ask_driver(*query).partition(","))  # either may be "[N/A]"
    return int(percent) / 100 if percent.isdecimal() else None, int(free_mib) * _MIB if free_mib.isdecimal() else None


def number_of(uuid: str) -> int | None:
    """The number, in PCI order, that selects the same card as `uuid` or its first characters, if there is one."""
    listing = _ask_driver("-L")
    for number, entry in re.findall(r"^GPU (\d+):(.*(?:\n +.*)*)", listing, re.MULTILINE):
        # A number selects the first slice of a divided card, so it will do only for a slice that is alone.
        if f"UUID: {uuid}" in entry and (not uuid.startswith("MIG-") or listing.count("UUID: MIG-") == 1):
            return int(number)
    return None


def _ask_driver(*arguments: str) -> str:
    if program := shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path="/usr/lib/wsl/lib"):
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.check_output(
                [program, *arguments], stderr=subprocess.DEVNULL, timeout=10, encoding="utf-8", errors="replace"
            )
    return ""
