"""What is wrong with a machine, whatever is trained on it. Pure functions of its record."""

from collections.abc import Iterator

from vcprep.diagnosis.findings import Finding
from vcprep.diagnosis.torch_rules import examine_torch
from vcprep.runtime.machine.devices import choose_device
from vcprep.runtime.machine.record import Machine

WRONG_TORCH = ("cpu-only-torch", "gpu-unsupported")


def examine_machine(machine: Machine) -> list[Finding]:
    return [*examine_torch(machine), *_memory(machine), *_other(machine)]


def _memory(machine: Machine) -> Iterator[Finding]:
    # Swap that is merely in use is harmless: it matters when RAM is short as well.
    if machine.swap_used_gb >= 1 and machine.ram_free_gb < max(1.5, min(4, machine.ram_gb / 8)):
        yield Finding(
            "swapping",
            "warning",
            f"Only {machine.ram_free_gb:.1f} of {machine.ram_gb:.0f} GB of RAM is free and "
            f"{machine.swap_used_gb:.1f} GB has gone to swap on the disk, which is many times slower.",
            "Close browsers, games and any earlier training run, and lower num_workers: each worker holds its own RAM.",
        )
    elif machine.ram_free_gb < 1:
        message = f"Only {machine.ram_free_gb:.1f} GB of RAM is free, and training needs about 1 GB at the least."
        yield Finding("low-memory", "warning", message, "Close other programs, or give the job more memory.")
    if machine.shm_gb is not None and machine.shm_gb < 0.5:
        yield Finding(
            "small-shm",
            "warning",
            f"/dev/shm has only {machine.shm_gb * 1024:.0f} MB. Loader workers pass their batches through it, "
            "and die with a bus error when it is full.",
            "Start the container with --shm-size=8g (or --ipc=host).",
        )
    gpu = choose_device(machine).gpu
    if gpu and gpu.vendor != "apple" and gpu.vram_free_gb < 0.4 * gpu.vram_gb:
        yield Finding(
            "vram-spill",
            "warning",
            f"Other programs hold {gpu.vram_gb - gpu.vram_free_gb:.1f} of the {gpu.vram_gb:.0f} GB on the {gpu.name}. "
            + spill_effect(machine),
            "Close games, browsers and any earlier training run.",
        )


def spill_effect(machine: Machine) -> str:
    if machine.os == "windows":
        return (
            "What does not fit, Windows moves to ordinary RAM without a word, and training runs several times slower."
        )
    return "Training stops with an out-of-memory error when the rest is used up."


def _other(machine: Machine) -> Iterator[Finding]:
    threads = machine.torch.threads if machine.torch else None
    # Half is normal: torch counts physical cores.
    if threads and 2 * threads < machine.cpus - 1 and threads < 8 and not choose_device(machine).gpu:
        yield Finding(
            "threads-idle",
            "warning",
            f"torch{machine.in_python} is held to {threads} of {machine.cpus} cores, so the others stay idle in "
            "trainers that do not override it.",
            "Remove OMP_NUM_THREADS and MKL_NUM_THREADS from the environment.",
        )
    if machine.disk_free_gb is not None and machine.disk_free_gb < 5:
        message = f"Only {machine.disk_free_gb:.1f} GB of disk is free. An hour of audio takes up to 4 GB to train on."
        yield Finding("low-disk", "warning", message, "Free some space, or put the dataset on another disk.")
    if machine.on_battery:
        yield Finding("on-battery", "info", "On battery, a laptop slows its GPU to a fraction.", "Plug it in.")
