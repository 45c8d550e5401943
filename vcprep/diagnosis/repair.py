"""Plan the smallest install that lets torch use the GPU. Pure functions of the machine record."""

import re
from dataclasses import dataclass, replace

from vcprep.runtime.machine import builds
from vcprep.runtime.machine.record import IMPORT_HUNG, NO_VISUAL_CPP, PYTHON_FAILED, Gpu, Machine, Torch
from vcprep.runtime.machine.releases import LAST_WITH_CUDA_12, RELEASES, Release, is_too_new, numbers, release_of

# Words in the error of a failed import that no reinstall would fix, and the remedy for each.
_REMEDIES = {
    NO_VISUAL_CPP: "Install it from https://aka.ms/vs/17/release/vc_redist.x64.exe. torch itself needs no repair.",
    "WinError 1455": "Close other programs, or let Windows manage the size of its paging file.",
    PYTHON_FAILED: "Give a Python that works with --trainer-python, or install the trainer again.",
    IMPORT_HUNG: "Close other programs and try again. A virus scanner or a network drive can be this slow.",
}


@dataclass(frozen=True, kw_only=True)
class Repair:
    gpu: Gpu | None
    build: str  # "" for PyPI's own
    versions: dict[str, str]  # of torch, and of the companions that must be of its build
    moves_from: str | None  # the installed version, where no build of it can drive the card
    commands: list[list[str]]

    def __str__(self) -> str:
        packages = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return f"the {self.build or 'standard'} build of {packages}"


def remedy_without_install(machine: Machine) -> str | None:
    return next((remedy for words, remedy in _REMEDIES.items() if words in (machine.torch_error or "")), None)


def plan_repair(machine: Machine) -> Repair | None:
    """Return the install to make, or None if torch is right already or no install would help."""
    gpu, torch = builds.best_card(machine), machine.torch
    if remedy_without_install(machine) or (torch and (not gpu or _needs_no_install(machine, torch, gpu))):
        return None
    installed = (torch.version if torch else machine.packages.get("torch", "")).partition("+")[0]
    is_published = re.fullmatch(r"\d+\.\d+\.\d+", installed)  # a nightly cannot be had again
    if is_published and not gpu and is_too_new(installed):  # every release has a build for the CPU
        version, companions = installed, {}
    elif is_published and (release := release_of(installed)) and _suits(machine, gpu, release):
        version, companions = installed, _companions(release, machine, installed)
    elif release := _nearest(machine, gpu, installed):
        version = release.torch
        companions = {name: wanted for name, wanted in release.companions.items() if name in machine.packages}
    else:
        return None
    build, versions = _build(machine, gpu, version) or "", {"torch": version} | companions
    if torch and torch.version == f"{version}+{build}":
        return None
    moves_from = installed if installed not in ("", version) else None
    return Repair(
        gpu=gpu, build=build, versions=versions, moves_from=moves_from, commands=_commands(machine, build, versions)
    )


def _needs_no_install(machine: Machine, torch: Torch, gpu: Gpu) -> bool:
    is_full = builds.right_backend(gpu, torch) and "out of memory" in (torch.gpu_error or "")
    return is_full or any(builds.is_usable(each, machine) for each in machine.gpus)


def _build(machine: Machine, gpu: Gpu | None, version: str) -> str | None:
    return builds.build_for(gpu, machine.os, version) if gpu else "" if machine.os == "macos" else "cpu"


def _suits(machine: Machine, gpu: Gpu | None, release: Release) -> bool:
    """Tell whether a release has a build for the card. Needing a newer driver rules it out if CUDA 12 would not."""
    if (build := _build(machine, gpu, release.torch)) is None:
        return False
    if not gpu or numbers(release.torch) <= LAST_WITH_CUDA_12 or not builds.driver_needed(gpu, build, machine.os):
        return True
    last = next(each for each in RELEASES if numbers(each.torch) == LAST_WITH_CUDA_12)
    older_build = _build(machine, gpu, last.torch) or build
    return bool(builds.driver_needed(gpu, older_build, machine.os)) or not last.runs_on(machine.python_version)


def _companions(release: Release, machine: Machine, torch: str) -> dict[str, str]:
    """Return the versions of torchaudio and the like to install with this torch.

    One made for another torch is left alone, since its pin would pull that torch in. One that serves several torches
    may have this build only in the patch release that came with this torch.
    """
    have = {name: machine.packages[name].partition("+")[0] for name in _made_for(release, machine)}
    listed = release.companions
    return {name: listed[name] if torch == release.torch else min(have[name], listed[name]) for name in have}


def _made_for(release: Release, machine: Machine) -> list[str]:
    """The installed companions that belong to this release."""
    have = machine.packages
    return [name for name, version in release.companions.items() if numbers(have.get(name, "")) == numbers(version)]


def releases_for(machine: Machine, gpu: Gpu | None) -> list[Release]:
    """List the torch releases that support the card, on any Python."""
    return [release for release in RELEASES if _suits(machine, gpu, release)]


def _nearest(machine: Machine, gpu: Gpu | None, installed: str) -> Release | None:
    """Return the usable release nearest to the installed torch; with none, to its companions or vcprep's own."""
    wanted = sum(numbers(release.torch) < numbers(installed or builds.TORCH_VERSION) for release in RELEASES)
    return min(
        (release for release in releases_for(machine, gpu) if release.runs_on(machine.python_version)),
        key=lambda release: (not (installed or _made_for(release, machine)), abs(RELEASES.index(release) - wanted)),
        default=None,
    )


def _commands(machine: Machine, build: str, versions: dict[str, str]) -> list[list[str]]:
    # Naming the build makes pip replace another of the same version. CPU wheels do not all carry theirs.
    tag = "" if build in ("", "cpu") else f"+{build}"
    pins = [f"{name}=={version}{tag}" for name, version in versions.items()]
    numpy = [f"numpy=={machine.packages['numpy']}"] if "numpy" in machine.packages else []
    pip = [machine.python or "python", "-m", "pip", "install"]
    index = ["--index-url", f"{builds.INDEX}/{build}"] if build else []
    commands = [[*pip, *pins, *numpy, *index]]
    have = machine.packages.get("torch", "")
    if versions["torch"] + tag in (have, have.partition("+")[0]):
        # pip thinks that nothing is wrong. Forcing it without --no-deps would upgrade all that torch depends on.
        commands.insert(0, [*pip, "--force-reinstall", "--no-deps", *pins, *index])
    return commands


def after_repair(machine: Machine) -> Machine:
    """Return the machine record as it will be once torch can use the GPU."""
    gpu = builds.best_card(machine)
    if not gpu or any(builds.is_usable(each, machine) for each in machine.gpus):
        return machine
    build = builds.build_for(gpu, machine.os) or ""
    driven = [each.generation for each in machine.gpus if build.startswith("cu") and builds.covers(build, each)]
    kernels = [f"sm_{generation[0]}{generation[1]}" for generation in driven if generation]
    torch = Torch(builds.TORCH_VERSION, builds.BACKENDS[gpu.vendor], kernels)
    if gpu.vendor == "apple" and not gpu.vram_gb:  # only torch can say; Metal allows about two thirds of the RAM
        share_gb = machine.ram_gb * 2 / 3
        machine = replace(machine, gpus=[replace(gpu, vram_gb=share_gb, vram_free_gb=share_gb)])
    return replace(machine, torch=torch, torch_error=None)
