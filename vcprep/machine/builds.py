"""Which build of torch a card needs, and whether the installed one will do."""

import re

from vcprep.machine.record import Gpu, Machine, Torch
from vcprep.shell import shown

TORCH_VERSION = "2.13.0"  # the table below is this release's
INDEX = "https://download.pytorch.org/whl"
# build: (oldest and newest compute capability)
_CUDA_BUILDS = {"cu130": ((7, 5), (12, 9)), "cu126": ((5, 0), (9, 0)), "cu129": ((7, 5), (12, 9))}
_LINUX_ONLY = ("cu129",)
# CUDA's major version: the oldest driver that starts it, on (Linux, Windows)
_OLDEST_DRIVER = {"cu12": (525, 528), "cu13": (580, 580)}
_FIRST_BLACKWELL_DRIVER = 570
_ROCM_BUILD = "rocm7.2"
_BACKENDS = {"nvidia": "cuda", "amd": "rocm", "intel": "xpu", "apple": "mps"}


def build_for(gpu: Gpu, os_name: str) -> str | None:
    """The build that can train on this card ("" for PyPI's own), or None if there is none."""
    if gpu.vendor == "nvidia":
        generation = gpu.generation or (7, 5)
        fitting = [
            name
            for name, (oldest, newest) in _CUDA_BUILDS.items()
            if oldest <= generation <= newest and (os_name == "linux" or name not in _LINUX_ONLY)
        ]
        return min(fitting, key=lambda name: bool(driver_needed(gpu, name, os_name)), default=None)
    if gpu.vendor == "amd":
        supported = re.search(r"RX (6[89]|7[6-9]|9\d)\d\d|Instinct|PRO W[679]", gpu.name) or gpu.vram_gb >= 15
        return _ROCM_BUILD if os_name == "linux" and supported else None
    if gpu.vendor == "intel":
        return "xpu" if re.search(r"Arc.* ([AB]\d{2,3}|card)|Data Center GPU", gpu.name) else None
    return ""


def driver_needed(gpu: Gpu, build: str, os_name: str) -> int | None:
    """The driver version to update to, if the card's is too old for the build."""
    installed = (gpu.driver or "").split(".")[0]
    needed = _OLDEST_DRIVER.get(build[:4], (0, 0))[os_name == "windows"]
    if needed and (gpu.generation or (0, 0)) >= (10, 0):
        needed = max(needed, _FIRST_BLACKWELL_DRIVER)
    return needed if installed.isdecimal() and int(installed) < needed else None


def install_command(build: str, machine: Machine) -> str:
    python = shown([machine.python or "python"], windows=machine.os == "windows")
    index = f" --index-url {INDEX}/{build}" if build else ""
    # Without --force-reinstall, pip takes the wrong build of the same version as good enough.
    return f"{python} -m pip install --force-reinstall torch=={TORCH_VERSION}{index}"


def right_backend(gpu: Gpu, torch: Torch) -> bool:
    return _BACKENDS[gpu.vendor] == torch.backend


def has_kernels(gpu: Gpu, torch: Torch) -> bool:
    """Code for an earlier card of the same generation runs too (sm_60 on sm_61), and PTX runs on anything later."""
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
