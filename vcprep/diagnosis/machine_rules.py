"""What is wrong with a machine, whatever is trained on it. Pure functions of its record."""

from collections.abc import Iterator

from vcprep.diagnosis.findings import Finding
from vcprep.machine import builds
from vcprep.machine.devices import choose_device
from vcprep.machine.record import Gpu, Machine, Torch

WRONG_TORCH = ("cpu-only-torch", "gpu-unsupported")


def examine_machine(machine: Machine) -> list[Finding]:
    return [*_torch(machine), *_memory(machine), *_other(machine)]


def _install_fix(machine: Machine, gpu: Gpu | None) -> str:
    build = (builds.build_for(gpu, machine.os) if gpu else None) or ("" if machine.os == "macos" else "cpu")
    driver = gpu and builds.driver_needed(gpu, build, machine.os)
    first = f"Update the NVIDIA driver to version {driver} or later, then run" if driver else "Run"
    return f"{first}: {builds.install_command(build, machine)}"


def _torch(machine: Machine) -> Iterator[Finding]:
    trainable = [gpu for gpu in machine.gpus if builds.build_for(gpu, machine.os) is not None]
    best = max(trainable, key=lambda gpu: gpu.vram_gb, default=None)
    if not (torch := machine.torch):
        problem = f"torch cannot be loaded ({machine.torch_error})" if machine.torch_error else "torch is not installed"
        yield Finding("torch-missing", "error", f"{problem}, so nothing can be trained.", _install_fix(machine, best))
    elif any(builds.is_usable(gpu, machine) for gpu in machine.gpus):
        return
    elif best:
        yield _unusable(machine, torch, best)
    elif card := next((gpu for gpu in machine.gpus if gpu.vendor == "nvidia" or gpu.vram_gb >= 4), None):
        yield Finding(
            "gpu-unsupported",
            "warning",
            f"No current build of torch supports the {card.name} on this system, so training runs on the CPU.",
            "Use --preset cpu, or copy the dataset to Colab or a rented GPU.",
        )


def _unusable(machine: Machine, torch: Torch, gpu: Gpu) -> Finding:
    fix = _install_fix(machine, gpu)
    if not builds.right_backend(gpu, torch):
        message = (
            f"This machine has a {gpu.name}, but torch {torch.version} is built for "
            f"{'the CPU alone' if torch.backend == 'cpu' else torch.backend}. The card would sit idle, "
            "and training would be many times slower."
        )
        return Finding("cpu-only-torch", "error", message, fix)
    if not builds.has_kernels(gpu, torch):
        oldest = min(int("".join(filter(str.isdecimal, arch)) or 0) for arch in torch.arch_list)
        age = "old" if divmod(oldest, 10) > (gpu.generation or (0, 0)) else "new"
        message = (
            f"The {gpu.name} (compute capability {gpu.capability}) is too {age} for torch {torch.version}, "
            "which has no kernels for it."
        )
        return Finding("gpu-unsupported", "error", message, fix)
    if "out of memory" in (torch.gpu_error or ""):
        return Finding("gpu-unsupported", "error", f"The {gpu.name} has no memory left.", "Close what is using it.")
    message = f"torch {torch.version} cannot start the {gpu.name}: {torch.gpu_error or 'it does not see the card'}"
    return Finding(
        "gpu-unsupported",
        "error",
        message,
        f"{fix}\nIf that build is installed already, update the driver and restart.",
    )


def _memory(machine: Machine) -> Iterator[Finding]:
    # Swap that is merely in use is harmless: it matters when RAM is short as well.
    if machine.swap_used_gb >= 1 and machine.ram_free_gb < max(1.5, min(4, machine.ram_gb / 8)):
        yield Finding(
            "swapping",
            "warning",
            f"Only {machine.ram_free_gb:.1f} of {machine.ram_gb:.0f} GB of RAM is free and "
            f"{machine.swap_used_gb:.1f} GB "
            "has gone to swap on the disk, which is many times slower.",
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
            f"torch is held to {threads} of {machine.cpus} cores, so the others stay idle in "
            "trainers that do not override it.",
            "Remove OMP_NUM_THREADS and MKL_NUM_THREADS from the environment.",
        )
    if machine.disk_free_gb is not None and machine.disk_free_gb < 5:
        message = f"Only {machine.disk_free_gb:.1f} GB of disk is free. An hour of audio takes up to 4 GB to train on."
        yield Finding("low-disk", "warning", message, "Free some space, or put the dataset on another disk.")
    if machine.on_battery:
        yield Finding("on-battery", "info", "On battery, a laptop slows its GPU to a fraction.", "Plug it in.")
