"""The one place where the device and the precision are chosen."""

import re
from dataclasses import dataclass

from vcprep.errors import UsageError, VcprepError
from vcprep.runtime.machine.builds import is_usable
from vcprep.runtime.machine.record import Gpu, Machine

DEVICE_PATTERN = r"cpu|mps|(cuda|xpu)(:\d+)?"


@dataclass(frozen=True)
class Device:
    name: str  # as torch spells it
    gpus: tuple[tuple[int, Gpu], ...]  # the usable cards, each with torch's index: the chosen one, then its like
    reason: str

    @property
    def kind(self) -> str:
        return self.name.split(":")[0]

    @property
    def gpu(self) -> Gpu | None:
        return self.gpus[0][1] if self.gpus else None

    @property
    def alike(self) -> int:
        """How many of the first cards can share a run without holding it back."""
        return sum(_can_keep_up(gpu, self.gpus[0][1]) for _, gpu in self.gpus)


CPU = Device("cpu", (), "The CPU was asked for.")


def _can_keep_up(gpu: Gpu, best: Gpu) -> bool:
    """Return whether a card can train beside the best one. Each step waits for the slowest, and must fit them all."""
    return gpu.name == best.name and gpu.vram_free_gb >= 0.7 * best.vram_free_gb


def choose_device(machine: Machine, requested: str | None = None) -> Device:
    requested = None if requested in (None, "auto") else str(requested).lower()
    if requested and not re.fullmatch(DEVICE_PATTERN, requested):
        raise UsageError(f"{requested!r} is not a device. Choose cpu, cuda, cuda:1, mps or xpu.")
    if requested == "cpu":
        return CPU
    backend = machine.torch.backend if machine.torch else "cpu"
    kind = "cuda" if backend == "rocm" else backend
    usable_vendors = {gpu.vendor for gpu in machine.gpus if is_usable(gpu, machine)}
    numbered = enumerate(gpu for gpu in machine.gpus if gpu.vendor in usable_vendors)
    cards = [(index, gpu) for index, gpu in numbered if is_usable(gpu, machine)]
    if requested:
        cards = [(index, gpu) for index, gpu in cards if requested in (kind, f"{kind}:{index}")]
        if not cards:
            raise VcprepError(
                f"The device {requested} was asked for (by --device, or in config.json), but torch cannot use it here. "
                "`vcprep doctor` says why; --device cpu trains without it."
            )
    if not cards:
        why = f"torch cannot use the {machine.gpus[0].name}" if machine.gpus else "No GPU was found"
        return Device("cpu", (), f"{why}, so the work runs on the CPU.")
    cards.sort(key=lambda card: -round(card[1].vram_free_gb))
    index, gpu = cards[0]
    cards.sort(key=lambda card: not _can_keep_up(card[1], gpu))
    name = requested if requested and ":" in requested else f"{kind}:{index}" if index else kind
    return Device(name, tuple(cards), f"The {gpu.name} has {gpu.vram_free_gb:.1f} GB free, and torch can use it.")


def choose_precision(device: Device, cards: int = 1) -> tuple[str, str]:
    """Return the precision that the least able of the first `cards` supports, and the reason."""
    choices = [precision_for(gpu) for _, gpu in device.gpus[:cards]]
    on_cpu = "fp32", "Half precision is no faster on most CPUs."
    return min(choices, key=lambda choice: ("fp32", "fp16", "bf16").index(choice[0]), default=on_cpu)


def precision_for(gpu: Gpu) -> tuple[str, str]:
    """Return a card's precision, and the reason. torch cannot be asked: it reports emulated bf16 as supported."""
    name = " ".join(gpu.name.split())  # one pasted from a web page may hold no-break spaces
    if gpu.vendor == "nvidia":
        generation = gpu.generation or (0, 0)
        if generation >= (8, 0):
            return "bf16", f"The {gpu.name} computes bf16 natively, and bf16 cannot overflow."
        if generation < (7, 0) or re.search(r"GTX ?16|MX ?[45]50|\bT(400|5[05]0|600|1[02]00|2000)\b", name, re.I):
            return "fp32", f"The {gpu.name} has no tensor cores: fp16 is slow on it, or gives NaN."
    elif re.search(r"Instinct MI[23]|RX [79]\d{3}|Arc|Data Center GPU", name, re.I):
        return "bf16", f"The {gpu.name} computes bf16 natively, and bf16 cannot overflow."
    return "fp16", f"The {gpu.name} is fastest in fp16, and has no native bf16 to rely on."
