"""Sample swap traffic, free memory and the card's load during a run."""

import platform
import sys
import time
from dataclasses import dataclass

from vcprep.runtime.files import GB
from vcprep.runtime.machine.cards import load_and_free_bytes
from vcprep.runtime.machine.limits import memory_bytes
from vcprep.runtime.machine.paging import paged_bytes


@dataclass(frozen=True)
class Reading:
    """One sample. A figure is None where the system does not provide it."""

    seconds: float  # since the reading before
    swapped_bytes: int | None  # the traffic in that time
    ram_free_bytes: int  # within any container's or job's limit
    card_load: float | None = None  # 0 to 1
    vram_free_bytes: int | None = None


class Sampler:
    def __init__(self, card: int | None = None) -> None:
        """`card` is torch's index of the NVIDIA card to read too."""
        self._card, self._read_at, self._paged = card, time.monotonic(), paged_bytes()

    def read(self) -> Reading:
        now, paged = time.monotonic(), paged_bytes()
        moved = [max(0, paged[name] - self._paged[name]) for name in paged.keys() & self._paged.keys()]
        seconds, self._read_at, self._paged = now - self._read_at, now, paged
        card = (None, None) if self._card is None else load_and_free_bytes(self._card)
        return Reading(seconds, max(moved, default=None), memory_bytes()[1], *card)


def is_swapping(bytes_per_second: float, ram_free_bytes: float) -> bool:
    """Return whether swapping slows the run. With RAM to spare, traffic is only an idle program being moved."""
    return bytes_per_second > 2 * 2**20 and ram_free_bytes < 2 * GB


def vram_can_spill() -> bool:
    """Return whether a full card spills into ordinary RAM, as Windows' driver makes it do, under WSL too."""
    return sys.platform == "win32" or "microsoft" in platform.release().lower()
