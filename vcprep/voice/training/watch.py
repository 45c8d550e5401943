"""Time the phases of the training loop, and warn once of each bottleneck."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from vcprep.runtime.context import Context
from vcprep.runtime.files import GB
from vcprep.runtime.machine.readings import Sampler, is_swapping, vram_can_spill

_POLL_EVERY_S = 20


class Monitor:
    def __init__(self, context: Context, device: torch.device) -> None:
        self.seconds = dict.fromkeys(("data", "compute", "validate", "save", "score"), 0.0)
        self.warnings: dict[str, str] = {}
        self._context, self._device, self._polled_at = context, device, time.monotonic()
        self._sampler, self._swapped_before = Sampler(), 0

    @contextmanager
    def timing(self, what: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[what] += time.perf_counter() - began

    def poll(self) -> None:
        if time.monotonic() - self._polled_at < _POLL_EVERY_S:
            return
        self._polled_at = time.monotonic()
        # torch answers at once, where asking the driver would hold up the loop.
        spills = self._device.type == "cuda" and vram_can_spill()
        vram_free = torch.cuda.mem_get_info(self._device)[0] if spills else None
        reading = self._sampler.read()
        # One burst is the system making room. Only traffic in two polls running is a shortage.
        swapped = min(reading.swapped_bytes or 0, self._swapped_before)
        self._swapped_before = reading.swapped_bytes or 0
        for name, message in bottlenecks(self.seconds, swapped, reading.ram_free_bytes, vram_free).items():
            if name not in self.warnings:
                self.warnings[name] = message
                self._context.warn(message)


def bottlenecks(
    seconds: dict[str, float], swapped_bytes: float, ram_free_bytes: float, vram_free_bytes: float | None
) -> dict[str, str]:
    """Return a warning for each bottleneck, by its name. `swapped_bytes` is the swap traffic between two polls."""
    total, swap_rate, found = sum(seconds.values()) or 1.0, swapped_bytes / _POLL_EVERY_S, {}
    if is_swapping(swap_rate, ram_free_bytes):
        found["swapping"] = (
            f"RAM is full, and {swap_rate / 2**20:.0f} MB a second go through swap, which slows everything. "
            "Close other programs, or lower num_workers."
        )
    elif seconds["data"] > 0.25 * total:  # when swapping, more workers would be the wrong advice
        found["data"] = (
            f"{seconds['data'] / total:.0%} of the time goes into waiting for data. "
            "Raise num_workers, or move the dataset to a faster disk."
        )
    if seconds["save"] > max(0.25 * total, 10):
        found["save"] = (
            f"{seconds['save'] / total:.0%} of the time goes into saving. Move the dataset to a local disk, "
            "outside OneDrive and the like."
        )
    if vram_free_bytes is not None and vram_free_bytes < 0.1 * GB:
        found["vram-spill"] = (
            "The GPU's memory is full. Windows then moves part of it to ordinary RAM, several times slower. "
            "Close other programs that use the GPU, or lower --batch-size."
        )
    return found
