"""Find why a Python's torch cannot use the GPU. Pure functions of the machine record."""

from collections.abc import Iterator

from vcprep.diagnosis.findings import Finding
from vcprep.diagnosis.repair import plan_repair, releases_for, remedy_without_install
from vcprep.runtime.machine import builds, releases
from vcprep.runtime.machine.record import Gpu, Machine, Torch
from vcprep.runtime.shell import shown


def examine_torch(machine: Machine) -> Iterator[Finding]:
    if not (torch := machine.torch):
        problem = f"cannot be loaded ({machine.torch_error})" if machine.torch_error else "is not installed"
        message = f"torch{machine.in_python} {problem}, so nothing can be trained."
        yield Finding("torch-missing", "error", message, remedy_without_install(machine) or _fix(machine))
    elif any(builds.is_usable(gpu, machine) for gpu in machine.gpus):
        return
    elif best := builds.best_card(machine):
        yield _unusable(machine, torch, best)
    elif card := next((gpu for gpu in machine.gpus if gpu.vendor == "nvidia" or gpu.vram_gb >= 4), None):
        yield Finding(
            "gpu-unsupported",
            "warning",
            f"No current build of torch supports the {card.name} on this system, "
            f"so torch {torch.version}{machine.in_python} trains on the CPU.",
            "Use --preset cpu, or copy the dataset to Colab or a rented GPU.",
        )
    elif machine.hidden_gpus:
        message = f"CUDA_VISIBLE_DEVICES hides the {machine.hidden_gpus[0]} from torch{machine.in_python}."
        yield Finding("gpu-hidden", "info", message, "Unset that variable; or, in a Slurm job, ask for a GPU.")


def _unusable(machine: Machine, torch: Torch, gpu: Gpu) -> Finding:
    which, fix = f"torch {torch.version}{machine.in_python}", _fix(machine)
    if not builds.right_backend(gpu, torch):
        message = (
            f"This machine has a {gpu.name}, but {which} is built for "
            f"{'the CPU alone' if torch.backend == 'cpu' else torch.backend}. The card would sit idle, "
            "and training would be many times slower."
        )
        return Finding("cpu-only-torch", "error", message, fix)
    if not builds.has_kernels(gpu, torch):
        oldest = min(int("".join(filter(str.isdecimal, arch)) or 0) for arch in torch.arch_list)
        age = "old" if divmod(oldest, 10) > (gpu.generation or (0, 0)) else "new"
        message = (
            f"The {gpu.name} (compute capability {gpu.capability}) is too {age} for {which}, "
            "which has no kernels for it."
        )
    elif "out of memory" in (torch.gpu_error or ""):
        message, fix = f"The {gpu.name} has no memory left for {which}.", "Close what is using it."
    else:
        message = f"{which} cannot start the {gpu.name}: {torch.gpu_error or 'it does not see the card'}"
    return Finding("gpu-unsupported", "error", message, fix)


def _fix(machine: Machine) -> str:
    if not (repair := plan_repair(machine)):
        return _without_install(machine, builds.best_card(machine))
    lines = []
    if repair.moves_from:
        python = f" on Python {machine.python_version}" if machine.python_version else ""
        cause = _why_it_moves(machine, repair.gpu, repair.moves_from)
        lines.append(
            f"{cause} The nearest version that does{python} is {repair.versions['torch']}. "
            "The trainer may need updating."
        )
    driver = repair.gpu and builds.driver_needed(repair.gpu, repair.build, machine.os)
    first = f"Update the NVIDIA driver to version {driver} or later, then run" if driver else "Run"
    commands = [shown(command, windows=machine.os == "windows") for command in repair.commands]
    return "\n".join([*lines, f"{first}: " + "\nThen: ".join(commands)])


def _why_it_moves(machine: Machine, gpu: Gpu | None, version: str) -> str:
    what = "this card" if gpu else "this machine"
    if releases.is_too_new(version):
        return f"vcprep does not know whether torch {version} has a build that suits {what}."
    build = gpu and builds.build_for(gpu, machine.os, version)
    if gpu and build and (driver := builds.driver_needed(gpu, build, machine.os)):
        return f"torch {version} needs NVIDIA driver {driver}. Update yours, or use a torch that starts on it."
    return f"No published build of torch {version} suits {what}."


def _without_install(machine: Machine, gpu: Gpu | None) -> str:
    usable = releases_for(machine, gpu)
    if not any(release.runs_on(machine.python_version) for release in usable):
        return (
            f"No known torch for Python {machine.python_version} suits this {'card' if gpu else 'machine'}. "
            f"Install the trainer again with Python 3.{usable[0].pythons[0]} to 3.{usable[-1].pythons[1]}."
        )
    build = machine.torch.version.partition("+")[2] if machine.torch else ""
    driver = gpu and builds.driver_needed(gpu, build, machine.os)
    version = f" to version {driver} or later" if driver else ""
    return f"This is the right build of torch. Update the graphics driver{version}, and restart the computer."
