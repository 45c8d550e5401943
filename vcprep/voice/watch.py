"""Where a run's time goes, and a word, once, when that is not into computing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
import torch

from vcprep import console
from vcprep.files import GB

_LOOK_EVERY_S = 20


class Watch:
    def __init__(self, device: torch.device) -> None:
        self.seconds = dict.fromkeys(("data", "compute", "validate", "save"), 0.0)
        self.said: dict[str, str] = {}
        self._device, self._looked_at = device, time.monotonic()
        self._swap_at_start = _swap_bytes()

    @contextmanager
    def timing(self, what: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[what] += time.perf_counter() - began

    def look(self) -> None:
        if time.monotonic() - self._looked_at < _LOOK_EVERY_S:
            return
        self._looked_at = time.monotonic()
        vram_free = torch.cuda.mem_get_info(self._device)[0] if self._device.type == "cuda" else None
        swapped, ram_free = _swap_bytes() - self._swap_at_start, psutil.virtual_memory().available
        for name, message in bottlenecks(self.seconds, swapped, ram_free, vram_free):
            if name not in self.said:
                self.said[name] = message
                console.warn(message)


def bottlenecks(
    seconds: dict[str, float], swapped_bytes: float, ram_free_bytes: float, vram_free_bytes: float | None
) -> Iterator[tuple[str, str]]:
    total = sum(seconds.values()) or 1.0
    if swapped_bytes > 0.5 * GB and ram_free_bytes < 2 * GB:
        yield (
            "swapping",
            (
                f"{swapped_bytes / GB:.1f} GB has gone to swap since training began, which slows everything. "
                "Close other programs, or lower num_workers."
            ),
        )
    elif seconds["data"] > 0.25 * total:  # when swapping, more workers would be the wrong advice
        yield (
            "data",
            (
                f"{seconds['data'] / total:.0%} of the time goes into waiting for data. "
                "Raise num_workers, or move the dataset to a faster disk."
            ),
        )
    if seconds["save"] > max(0.25 * total, 10):
        yield (
            "save",
            f"{seconds['save'] / total:.0%} of the time goes into saving. Move the dataset to a local disk, "
            "outside OneDrive and the like.",
        )
    if vram_free_bytes is not None and vram_free_bytes < 0.1 * GB:
        yield (
            "vram-spill",
            (
                "The GPU's memory is full. Windows then moves part of it to ordinary RAM, several times slower. "
                "Close other programs that use the GPU, or lower --batch-size."
            ),
        )


def _swap_bytes() -> float:
    with suppress(Exception):  # missing in some containers
        return float(psutil.swap_memory().used)
    return 0.0
