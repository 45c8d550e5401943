"""Probe this machine, or read the stored record of another."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import psutil

from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.files import GB
from vcprep.runtime.machine import drivers, limits
from vcprep.runtime.machine.named import CARDS, machine_called
from vcprep.runtime.machine.record import FORMAT, IMPORT_HUNG, NO_VISUAL_CPP, PYTHON_FAILED, Gpu, Machine, Torch

_VENDORS: dict[str, Any] = {"cuda": "nvidia", "rocm": "amd", "xpu": "intel", "mps": "apple"}


def probe_machine(folder: Path = Path(), python: str = sys.executable) -> Machine:
    """Describe this machine, with the torch of the interpreter `python` and the free disk space at `folder`."""
    total, free = limits.memory_bytes()
    answer, torch_error = _ask_torch(python)
    gpus = merge_gpus(drivers.find_gpus(), answer, free)
    all_hidden = "CUDA_VISIBLE_DEVICES" in os.environ and not any(gpu.vendor == "nvidia" for gpu in gpus)
    torch = None
    if "version" in answer:
        torch = Torch(**{each.name: answer[each.name] for each in fields(Torch) if each.name in answer})
    battery, swap_used = None, 0
    with suppress(Exception):  # both are missing in some containers and virtual machines
        swap_used = psutil.swap_memory().used
    with suppress(Exception):
        battery = psutil.sensors_battery()
    return Machine(
        os=drivers.operating_system(),  # type: ignore[arg-type]
        cpus=limits.usable_cores(),
        ram_gb=round(total / GB, 2),
        ram_free_gb=round(free / GB, 2),
        swap_used_gb=round(swap_used / GB, 2),
        shm_gb=round(shutil.disk_usage("/dev/shm").free / GB, 4) if Path("/dev/shm").is_dir() else None,
        gpus=gpus,
        torch=torch,
        torch_error=torch_error,
        python=python,
        cpu_name=cpu_name(),
        disk_free_gb=round(files.free_bytes(folder) / GB, 1),
        on_battery=bool(battery and battery.power_plugged is False),
        python_version=answer.get("python_version"),
        packages=answer.get("packages", {}),
        hidden_gpus=[gpu.name for gpu in drivers.nvidia_cards()] if all_hidden else [],
    )


def _ask_torch(python: str) -> tuple[dict[str, Any], str | None]:
    """Run torch_probe.py. Returns what it printed, and why an installed torch could not be imported, if so."""
    script = Path(__file__).with_name("torch_probe.py")
    try:
        done = subprocess.run([python, str(script)], capture_output=True, stdin=subprocess.DEVNULL, timeout=180)
    except OSError as error:
        return {}, f"{PYTHON_FAILED}: {error}"
    except subprocess.TimeoutExpired:
        return {}, IMPORT_HUNG
    answer: dict[str, Any] = {}
    for line in done.stdout.splitlines():
        with suppress(ValueError):
            answer |= json.loads(line) if line.startswith(b'{"') else {}
    errors = done.stderr.decode("utf-8", "replace").strip().splitlines()
    last_error = errors[-1] if errors else f"Python ended with status {done.returncode}"
    if not answer:
        return {}, f"{PYTHON_FAILED}: {last_error}"
    if "version" in answer or last_error.endswith("No module named 'torch'"):
        return answer, None
    # Torch names this cause on stdout, and then fails with an error about one of its own DLLs.
    return answer, NO_VISUAL_CPP if b"Visual C++ Redistributable" in done.stdout else last_error


def merge_gpus(by_driver: list[Gpu], torch_answer: dict[str, Any], free_ram_bytes: float) -> list[Gpu]:
    """List torch's cards in torch's order, which `cuda:1` refers to, and then those that only a driver knows."""
    if not torch_answer.get("devices"):
        return by_driver
    vendor = _VENDORS[torch_answer["backend"]]
    unmatched = [gpu for gpu in by_driver if gpu.vendor == vendor]
    merged = []
    for card in torch_answer["devices"]:
        free_gb = min(card["free"], free_ram_bytes if vendor == "apple" else card["free"]) / GB
        gpu = Gpu(vendor, card["name"], round(card["total"] / GB, 2), round(free_gb, 2), card.get("capability"))
        if match := next((each for each in unmatched if each.name == gpu.name), None):
            unmatched.remove(match)
            # On Windows, CUDA counts as free what other programs hold but could be made to give up.
            # Of a MIG slice, though, the driver's listing gives only the size.
            free_gb = gpu.vram_free_gb if " MIG " in gpu.name else match.vram_free_gb or gpu.vram_free_gb
            gpu = replace(gpu, driver=match.driver, vram_free_gb=min(free_gb, gpu.vram_gb))
        merged.append(gpu)
    return merged + [gpu for gpu in by_driver if gpu.vendor != vendor]


def cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text("utf-8")):
            return found[1]
    return platform.processor()


def read_machine(path: Path) -> Machine:
    """Read a machine's record. If there is no such file, take its name for a card's."""
    from vcprep.runtime.validation import validated  # pydantic, which probing need not wait for

    if not os.path.isfile(path):
        if named := machine_called(str(path)):
            return named
        raise VcprepError(
            f"{path} is neither a file nor a card that vcprep knows. Name colab, kaggle or one of {', '.join(CARDS)}, "
            'with its memory if it is a laptop\'s ("RTX 4070 8GB"); or give the file from '
            "`vcprep doctor --save-machine` on that computer."
        )
    stored = files.read_json(path)
    files.check_format(path, stored.get("format", FORMAT), FORMAT)
    machine = validated(Machine, stored, path)
    sizes = [(machine.ram_free_gb, machine.ram_gb), *((gpu.vram_free_gb, gpu.vram_gb) for gpu in machine.gpus)]
    if machine.cpus < 1 or not all(0 <= free <= total for free, total in sizes):
        raise VcprepError(f"{path} needs at least one core, and free memory between 0 and the total. Correct it.")
    return machine
