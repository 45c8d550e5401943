"""Find graphics cards through their drivers, so that one is found even when torch cannot see it."""

import csv
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vcprep.runtime.machine.record import Gpu

_GB = 2**30
_PCI_VENDORS = {"0x1002": "amd", "0x8086": "intel"}
_DISPLAY_CLASS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
# Drivers before 510 do not report the compute capability. The first fragment found in the name counts.
_CAPABILITY_BY_NAME = {"RTX 30": "8.6", "RTX 20": "7.5", "GTX 16": "7.5", "GTX 10": "6.1", "GTX 9": "5.2", "T4": "7.5"}


def operating_system() -> str:
    return {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")


def find_gpus(environment: Mapping[str, str] = os.environ) -> list[Gpu]:
    if sys.platform == "darwin":
        return [Gpu("apple", "Apple silicon", 0, 0)] if platform.machine() == "arm64" else []
    return _visible(nvidia_cards(), environment) + (_windows_others() if sys.platform == "win32" else linux_others())


def nvidia_cards() -> list[Gpu]:
    """List every NVIDIA card, including those that CUDA_VISIBLE_DEVICES hides."""
    for more in (",compute_cap", ""):
        query = f"--query-gpu=name,memory.total,memory.free,driver_version{more}"
        if answer := nvidia_smi(query, "--format=csv,noheader,nounits"):
            return parse_nvidia_smi(answer)
    return []


def nvidia_smi(*arguments: str) -> str:
    """Return what nvidia-smi prints, or "" if it is missing or fails."""
    program = shutil.which("nvidia-smi") or shutil.which(
        "nvidia-smi", path=os.pathsep.join([r"C:\Program Files\NVIDIA Corporation\NVSMI", "/usr/lib/wsl/lib"])
    )
    if program:
        with suppress(OSError, subprocess.SubprocessError):
            answer = subprocess.run([program, *arguments], capture_output=True, timeout=20, check=True)
            return answer.stdout.decode("utf-8", "replace")
    return ""


def parse_nvidia_smi(text: str) -> list[Gpu]:
    def gigabytes(mebibytes: str) -> float:
        return round(int(mebibytes) / 1024, 2) if mebibytes.isdecimal() else 0.0  # or "[N/A]"

    gpus = []
    for row in csv.reader(text.splitlines(), skipinitialspace=True):
        if len(row) >= 4:
            name, total, free, driver, *rest = row
            by_name = next((value for part, value in _CAPABILITY_BY_NAME.items() if part in name), None)
            capability = rest[0] if rest and rest[0][:1].isdecimal() else by_name
            gpus.append(Gpu("nvidia", name, gigabytes(total), gigabytes(free), capability, driver))
    return gpus


def _visible(gpus: list[Gpu], environment: Mapping[str, str]) -> list[Gpu]:
    """Keep the cards that CUDA_VISIBLE_DEVICES shows, so that a hidden one is not taken for a fault of torch's."""
    chosen = environment.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return gpus
    by_uuid = _by_uuid(gpus, nvidia_smi("-L")) if "GPU-" in chosen or "MIG-" in chosen else {}
    visible = []
    for name in map(str.strip, chosen.split(",")):
        if name.isdecimal():
            matching = gpus[int(name) : int(name) + 1]
        else:  # a UUID may be cut short
            matching = [gpu for uuid, gpu in by_uuid.items() if name and uuid.startswith(name)]
        if len(matching) != 1:  # CUDA ignores all that follows a name that it cannot place
            break
        visible += matching
    return visible


def _by_uuid(gpus: list[Gpu], listing: str) -> dict[str, Gpu]:
    """Map UUIDs to cards and MIG slices. In `nvidia-smi -L`, each slice has a line under its card's."""
    found: dict[str, Gpu] = {}
    for gpu, lines in zip(gpus, re.split(r"(?m)^GPU \d+:", listing)[1:], strict=False):
        found |= dict.fromkeys(re.findall(r"UUID: (GPU-[^)]+)", lines), gpu)
        for profile, size_gb, uuid in re.findall(r"MIG (\S*?(\d+)gb\S*) .*UUID: ([^)]+)", lines):
            name = f"{gpu.name} MIG {profile}"
            found[uuid] = replace(gpu, name=name, vram_gb=float(size_gb), vram_free_gb=float(size_gb))
    return found


def linux_others(root: Path = Path("/")) -> list[Gpu]:
    def read(device: Path, name: str) -> str:
        with suppress(OSError):
            return (device / name).read_text("utf-8").strip()
        return ""

    gpus = []
    for device in sorted(root.glob("sys/class/drm/card[0-9]/device")):
        if vendor := _PCI_VENDORS.get(read(device, "vendor")):
            total, used = (int(read(device, f"mem_info_vram_{kind}") or 0) / _GB for kind in ("total", "used"))
            arc = vendor == "intel" and read(device, "device").startswith(("0x56", "0xe2"))  # Alchemist, Battlemage
            name = read(device, "product_name") or ("Intel Arc card" if arc else f"{vendor.upper()} graphics")
            gpus.append(Gpu(vendor, name, round(total, 2), round(total - used, 2)))  # type: ignore[arg-type]
    return gpus


def _windows_others() -> list[Gpu]:
    gpus: list[Gpu] = []
    if sys.platform == "win32":
        import winreg

        for index in range(8):
            with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, rf"{_DISPLAY_CLASS}\{index:04}") as key:
                name, vram_gb = str(winreg.QueryValueEx(key, "DriverDesc")[0]), 0.0
                with suppress(OSError, TypeError):
                    vram_gb = round(winreg.QueryValueEx(key, "HardwareInformation.qwMemorySize")[0] / _GB, 2)
                if "Radeon" in name or "Intel" in name:
                    gpus.append(Gpu("amd" if "Radeon" in name else "intel", name, vram_gb, vram_gb))
    return gpus
