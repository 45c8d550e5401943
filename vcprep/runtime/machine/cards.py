"""Ask the NVIDIA driver for a card's number, load and free memory."""

import os
import re
from collections.abc import Mapping

from vcprep.runtime.machine.drivers import nvidia_smi

_MIB = 2**20


def visible_name(index: int, environment: Mapping[str, str] = os.environ) -> str:
    """Return CUDA_VISIBLE_DEVICES's name for torch's card `index`: the driver's number for it, or a UUID."""
    visible = [name.strip() for name in environment.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    return visible[index] if index < len(visible) and visible[index] else str(index)


def load_and_free_bytes(index: int) -> tuple[float | None, int | None]:
    """Return the utilisation (0 to 1) and free VRAM of torch's card `index`; None where the driver has no figure."""
    query = ("--query-gpu=utilization.gpu,memory.free", "--format=csv,noheader,nounits", f"--id={visible_name(index)}")
    percent, _, free_mib = (field.strip() for field in nvidia_smi(*query).partition(","))  # either may be "[N/A]"
    return int(percent) / 100 if percent.isdecimal() else None, int(free_mib) * _MIB if free_mib.isdecimal() else None


def number_of(uuid: str) -> int | None:
    """Return the number, in PCI order, that selects the same card as `uuid` or its prefix, if there is one."""
    listing = nvidia_smi("-L")
    for number, entry in re.findall(r"^GPU (\d+):(.*(?:\n +.*)*)", listing, re.MULTILINE):
        # A number selects the first slice of a divided card, so it will do only for a slice that is alone.
        if f"UUID: {uuid}" in entry and (not uuid.startswith("MIG-") or listing.count("UUID: MIG-") == 1):
            return int(number)
    return None
