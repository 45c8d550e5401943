"""Which build of torch a card needs, and whether the installed one will do."""

import re

from vcprep.runtime.machine import releases
from vcprep.runtime.machine.record import Backend, Gpu, Machine, Torch

TORCH_VERSION = "2.13.0"  # what a new install gets
INDEX = "https://download.pytorch.org/whl"
BACKENDS: dict[str, Backend] = {"nvidia": "cuda", "amd": "rocm", "intel": "xpu", "apple": "mps"}
# CUDA's major version: the oldest driver that starts it, on (Linux, Windows)
_OLDEST_DRIVER = {"cu11": (450, 452), "cu12": (525, 528), "cu13": (580, 580)}
_FIRST_BLACKWELL_DRIVER = 570
_OLDEST_ROCM = {r"RX 9\d{3}": (6, 4), r"RX 7\d{3}|PRO W7": (5, 7)}


def build_for(gpu: Gpu, os_name: str, version: str = TORCH_VERSION) -> str | None:
    """Return the build of that torch that can train on this card ("" for PyPI's own), or None if there is none."""
    if not (release := releases.release_of(version)):
        return None
    if gpu.vendor == "nvidia":
        published = [name for name in release.cuda if os_name == "linux" or name not in releases.LINUX_ONLY]
        fitting = [name for name in published if covers(name, gpu)]
        return min(fitting, key=lambda name: bool(driver_needed(gpu, name, os_name)), default=None)
    if gpu.vendor == "amd":
        supported = re.search(r"RX (6[89]|7[6-9]|9\d)\d\d|Instinct|PRO W[679]", gpu.name) or gpu.vram_gb >= 15
        oldest = next((rocm for cards, rocm in _OLDEST_ROCM.items() if re.search(cards, gpu.name)), (0, 0))
        return release.rocm if os_name == "linux" and supported and releases.numbers(release.rocm) >= oldest else None
    if gpu.vendor == "intel":
        is_arc = re.search(r"Arc.* ([AB]\d{2,3}|card)|Data Center GPU", gpu.name)
        return "xpu" if is_arc and releases.numbers(version) >= releases.FIRST_XPU else None
    return ""


def covers(cuda_build: str, gpu: Gpu) -> bool:
    oldest, newest = releases.CAPABILITIES[cuda_build]
    return oldest <= (gpu.generation or (7, 5)) <= newest


def best_card(machine: Machine) -> Gpu | None:
    """The largest card that a current torch can train on."""
    trainable = [gpu for gpu in machine.gpus if build_for(gpu, machine.os) is not None]
    return max(trainable, key=lambda gpu: gpu.vram_gb, default=None)


def driver_needed(gpu: Gpu, build: str, os_name: str) -> int | None:
    """The driver version to update to, if the card's is too old for the build."""
    installed = (gpu.driver or "").split(".")[0]
    needed = _OLDEST_DRIVER.get(build[:4], (0, 0))[os_name == "windows"]
    if needed and (gpu.generation or (0, 0)) >= (10, 0):
        needed = max(needed, _FIRST_BLACKWELL_DRIVER)
    return needed if installed.isdecimal() and int(installed) < needed else None


def right_backend(gpu: Gpu, torch: Torch) -> bool:
    return BACKENDS[gpu.vendor] == torch.backend


def has_kernels(gpu: Gpu, torch: Torch) -> bool:
    """Return whether the build has code for the card: for its generation (sm_60 runs on sm_61), or earlier PTX."""
    if not (generation := gpu.generation) or not torch.arch_list:
        return True
    built = [(m[1], (int(m[2]), int(m[3]))) for arch in torch.arch_list if (m := re.match(r"(\w+)_(\d+)(\d)", arch))]
    return any(arch <= generation and (kind == "compute" or arch[0] == generation[0]) for kind, arch in built)


def is_usable(gpu: Gpu, machine: Machine) -> bool:
    torch = machine.torch
    if not torch or torch.gpu_error or not right_backend(gpu, torch) or not has_kernels(gpu, torch):
        return False
    # Integrated graphics beside a card of the same make are listed, but torch does not drive them.
    return gpu.vendor in ("nvidia", "apple") or gpu.vram_gb >= 2
