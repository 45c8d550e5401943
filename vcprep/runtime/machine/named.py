"""Records for machines that are known only by their card, such as "RTX 4090" or "rtx 3060 8gb windows"."""

import re
from typing import Literal

from vcprep.runtime.machine.builds import TORCH_VERSION
from vcprep.runtime.machine.record import Gpu, Machine, Torch

USUAL_RENTED = "T4"  # the least that is commonly rented, so a plan for it fits the others too
# Compute capability: each card's GB of memory. Of a card that comes in several sizes, the smallest.
_BY_CAPABILITY = {
    "6.0": {"P100": 16},
    "6.1": {"GTX 1060": 3, "GTX 1070": 8, "GTX 1080": 8, "GTX 1080 Ti": 11},
    "7.0": {"V100": 16},
    "7.5": {"T4": 15, "GTX 1650": 4, "GTX 1660": 6, "RTX 2060": 6, "RTX 2070": 8, "RTX 2080": 8, "RTX 2080 Ti": 11},
    "8.0": {"A100": 40},
    "8.6": {"RTX 3050": 4, "RTX 3060": 12, "RTX 3060 Ti": 8, "RTX 3070": 8, "RTX 3080": 10, "RTX 3090": 24}
    | {"A10": 22, "A10G": 22, "A40": 45, "RTX A4000": 16, "RTX A5000": 24, "RTX A6000": 48},
    "8.9": {"RTX 4050": 6, "RTX 4060": 8, "RTX 4070": 12, "RTX 4080": 16, "RTX 4090": 24, "L4": 22, "L40S": 45},
    "9.0": {"H100": 80, "H200": 140},
    "12.0": {"RTX 5060": 8, "RTX 5070": 12, "RTX 5080": 16, "RTX 5090": 32},
}
CARDS = {name: (gb, capability) for capability, own in _BY_CAPABILITY.items() for name, gb in own.items()}
_SERVICES = {"colab": "T4", "kaggle": "T4"}


def _plain(name: str) -> str:
    return re.sub(r"nvidia|geforce|tesla|[rg]tx|super|[\s_-]", "", name.lower())


def machine_called(name: str) -> Machine | None:
    """Return a modest machine with this card, or None if the card is unknown. A size in GB overrides the usual one."""
    system: Literal["linux", "windows"] = "windows" if "windows" in name.lower() else "linux"
    size = re.search(r"\b([1-9]\d{0,2}) ?gb\b", name.lower())
    rest = _plain(
        re.sub("windows|linux" + "|laptop" * bool(size), "", name.lower().replace(size[0] if size else "", ""))
    )
    known = {_plain(card): card for card in CARDS} | _SERVICES
    if not (card := known.get(rest) or known.get(rest.removesuffix("ti"))):  # a Ti that is not listed has no less
        return None
    usual_gb, capability = CARDS[card]
    vram_gb = int(size[1]) if size else usual_gb
    cpus, ram_gb = (2, 12) if card == "T4" else (4, 16)
    # Windows draws its desktop with the same card.
    gpu = Gpu("nvidia", card, vram_gb, vram_gb - (1 if system == "windows" else 0.4), capability)
    return Machine(system, cpus, ram_gb, ram_gb - 2, gpus=[gpu], torch=Torch(TORCH_VERSION, "cuda"))
