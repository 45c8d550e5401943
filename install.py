"""Create .venv, and install vcprep in it with the build of torch that this machine's graphics card needs.

Plain pip would give Windows a torch that cannot use the card, and Linux gigabytes of CUDA that it may have no use for.
"""

# An old Python must get as far as being told so: hence this line, and vcprep imported only inside functions.
from __future__ import annotations

import argparse
import importlib.util
import itertools
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 14)
OLDEST_PIP = 24  # 23.0 rejects the PyTorch index's typing_extensions, over the spelling of its name
NEVER_IMPORTED = r"site-packages[/\\].*[/\\]tests[/\\]"
PIP_INSTALL = ("install", "--disable-pip-version-check", "--prefer-binary")


class PipError(Exception):
    """pip failed. The message is what it wrote to stderr."""


def check_python() -> None:
    if not OLDEST_PYTHON <= sys.version_info[:2] <= NEWEST_PYTHON:
        supported = "{}.{} to {}.{}".format(*OLDEST_PYTHON, *NEWEST_PYTHON)
        sys.exit(f"vcprep needs Python {supported}, and this is {sys.version.split()[0]}. {other_python()}")
    from vcprep.runtime.machine import support

    if reason := support.obstacle(support.this_host()):
        sys.exit(reason)


def other_python() -> str:
    """Return advice on how to go on with a supported Python."""
    minors = range(NEWEST_PYTHON[1], OLDEST_PYTHON[1] - 1, -1)
    if found := next((f"python3.{minor}" for minor in minors if shutil.which(f"python3.{minor}")), None):
        return f"This computer has one: run {found} install.py"
    again = "double-click install.bat" if os.name == "nt" else f"run python3.{minors[0]} install.py"
    return (
        f"Install Python 3.{minors[0]} from the list of releases at https://www.python.org/downloads/, "
        f"and not a newer one. Then {again}"
    )


def choose_build() -> tuple[str, str, str]:
    """Return the torch build ("" for PyPI's own), what it was chosen for, and a warning about the driver or ""."""
    from vcprep.runtime.machine import builds, drivers

    system = drivers.operating_system()
    for gpu in sorted(drivers.find_gpus(), key=lambda gpu: -gpu.vram_gb):
        if (build := builds.build_for(gpu, system)) is not None:
            needed = builds.driver_needed(gpu, build, system)
            warning = (
                f"The NVIDIA driver is too old: it is {gpu.driver}, and torch needs {needed} or later to use the "
                f"{gpu.name}. Update it from nvidia.com/drivers. vcprep need not be installed again after that."
            )
            return build, f"the {gpu.name}", warning if needed else ""
    return "" if system == "macos" else "cpu", "a machine without a GPU that torch supports", ""


def choose_place(asked: Path | None, build: str) -> Path:
    """Return a folder for the environment whose path is short enough for Windows to unpack torch in."""
    from vcprep.runtime.machine import support

    place = (asked or HERE / ".venv").resolve()
    if support.long_paths_allowed() or not (excess := support.excess_characters(place, build)):
        return place
    problem = f"The path {place} is too long for Windows to unpack torch in (WinError 206), by {excess} characters."
    spare = Path.home() / "vcprep-env"
    if asked or support.excess_characters(spare, build):
        sys.exit(f"{problem} Give a shorter one: install.bat --venv C:\\vcprep-env")
    print(f"{problem} The environment goes in {spare} instead.")
    return spare


def program(environment: Path, name: str) -> Path:
    return environment / (f"Scripts/{name}.exe" if os.name == "nt" else f"bin/{name}")


def answer(environment: Path, code: str) -> str:
    """What the environment's Python prints, or "" if it cannot run the code."""
    try:
        done = subprocess.run([program(environment, "python"), "-I", "-c", code], capture_output=True, text=True)
    except OSError:
        return ""
    return done.stdout.strip()


def make_environment(environment: Path) -> None:
    """Create the virtual environment, or finish one that an earlier attempt left half made."""
    kind = (
        "import platform, sys; "
        f"print({OLDEST_PYTHON} <= sys.version_info[:2] <= {NEWEST_PYTHON}, platform.machine(), sys.maxsize)"
    )
    if (environment / "pyvenv.cfg").exists():
        if answer(environment, kind) == f"True {platform.machine()} {sys.maxsize}":
            return
        if os.path.lexists(program(environment, "python")):
            names = (environment.with_name(f"{environment.name}-old-{number}") for number in itertools.count(1))
            aside = environment.rename(next(name for name in names if not name.exists()))
            print(f"The Python of {environment} is gone or unsuitable. That folder is now {aside}, and can be deleted.")
    venv.create(environment, symlinks=os.name != "nt")


def provide_pip(environment: Path) -> None:
    python, newer = program(environment, "python"), f"pip>={OLDEST_PIP}"
    version = "import pip._internal, pip; print(pip.__version__.split('.')[0])"
    if not answer(environment, version):
        # Debian, Ubuntu and Colab leave ensurepip out, but the system's own pip can install into the environment.
        if answer(environment, "import ensurepip; print('there')"):
            run([python, "-m", "ensurepip", "--default-pip"], quiet=True)
        elif system_pip_reaches_environments():
            run([sys.executable, "-m", "pip", "--python", python, *PIP_INSTALL, "--quiet", newer])
        else:
            package = f"python{sysconfig.get_python_version()}-venv"
            sys.exit(
                f"This Python has no ensurepip, and no recent pip. On Debian or Ubuntu: sudo apt install {package}"
            )
    if int(answer(environment, version) or 0) < OLDEST_PIP:
        try:
            pip(environment, newer, quiet=True)
        except PipError:  # a folder of wheels needs no newer pip, and any other fault will show again in a moment
            print("pip could not be updated, so the old one is tried.")


def system_pip_reaches_environments() -> bool:
    """Return whether the system's pip has `--python`, which came with `__pip-runner__.py` in pip 22.3."""
    found = importlib.util.find_spec("pip")
    return bool(found and found.origin and Path(found.origin).with_name("__pip-runner__.py").exists())


def run(command: list[str | Path], *, quiet: bool = False) -> None:
    """Run a command with its output on the screen. If it fails, raise `PipError` with what it wrote to stderr."""
    errors = []
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL if quiet else None,
        stderr=subprocess.PIPE,
        env={**os.environ, "PYTHONIOENCODING": "utf-8"},
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stderr or ():
            errors.append(line)
            if not quiet:
                sys.stderr.write(line)
    if process.returncode == -9:  # the kernel's answer to a want of memory leaves no message
        raise PipError("MemoryError")
    if process.returncode:
        raise PipError("".join(errors))


def pip(environment: Path, *arguments: str, quiet: bool = False) -> None:
    # pip would compile on one core, for half of the whole time; `compile_everything` does it on all.
    run([program(environment, "python"), "-m", "pip", *PIP_INSTALL, "--no-compile", *arguments], quiet=quiet)


def install_torch(environment: Path, build: str) -> None:
    from vcprep.runtime.machine.builds import INDEX, TORCH_VERSION
    from vcprep.runtime.machine.pip_faults import cause_of, explain

    if build:
        wanted, index = f"torch=={TORCH_VERSION}+{build}", f"{INDEX}/{build}"
        try:  # It may be installed already, or pip may be set up with a mirror that has it.
            return pip(environment, wanted, quiet=True)
        except PipError:
            pass
        try:
            return pip(environment, wanted, "--index-url", index)
        except PipError as error:
            if build != "cpu" or not cause_of(str(error)).elsewhere_may_work:
                sys.exit(f"\n{wanted} could not be installed. {explain(str(error), environment, index)}")
        size = ", but on Linux it is several gigabytes" if sys.platform == "linux" else ""
        print(f"The CPU build is out of reach, so PyPI's is used. It works too{size}.")
    pip(environment, f"torch=={TORCH_VERSION}")


def compile_everything(environment: Path, *more: Path) -> None:
    """Write bytecode now. Where Python may not, as in many containers, torch would be compiled at every start."""
    subprocess.run(  # Some packages ship samples that do not compile, so a failure means nothing.
        [program(environment, "python"), "-m", "compileall", "-qq", "-j0", "-x", NEVER_IMPORTED, environment, *more],
        stderr=subprocess.DEVNULL,
    )


def write_starter(environment: Path, folder: Path) -> Path | None:
    """Write the double-click launchers, and return the first; or None if they cannot be written."""
    from vcprep.runtime.shell import starters

    try:
        for name, text in (written := starters(program(environment, "vcprep"), sys.platform)).items():
            (folder / name).write_bytes(text.encode())
            (folder / name).chmod(0o755)
    except OSError:
        return None
    return folder / next(iter(written))


def next_steps(environment: Path, starter: Path | None = None) -> str:
    from vcprep.runtime.shell import shown

    if os.name == "nt":
        where, activate = "Command Prompt (type cmd in the Start menu)", shown([environment / "Scripts/activate.bat"])
    else:
        where, activate = "a terminal", shown(["source", environment / "bin/activate"])
    return (
        "vcprep is installed. "
        + (f"To use it in a browser, double-click:\n\n    {starter}\n\nOr open" if starter else "To use it, open")
        + f" {where} and enter:\n\n    {activate}\n    vcprep demo\n\n"
        "The first line is needed once in each new window. For your own recordings: vcprep run RAW OUT"
    )


def install(asked_place: Path | None, asked_build: str | None, dev: bool) -> None:
    from vcprep.runtime.machine.pip_faults import explain

    build, purpose, driver_warning = (asked_build, "as asked", "") if asked_build else choose_build()
    environment = choose_place(asked_place, build)
    if driver_warning:
        print(driver_warning)
    try:
        make_environment(environment)
        provide_pip(environment)
        print(f"Installing torch ({build or 'standard'} build: {purpose}). This takes a few minutes.")
        install_torch(environment, build)
        print("Installing vcprep.")
        pip(environment, "--quiet", *(["--editable", f"{HERE}[dev]"] if dev else [str(HERE)]))
    except PipError as error:
        sys.exit(f"\nThe installation failed. {explain(str(error), environment)}")
    except OSError as error:
        sys.exit(f"{error}\nThe installation failed. {explain(str(error), environment)}")
    compile_everything(environment, *([HERE / "vcprep"] if dev else []))
    if subprocess.run([program(environment, "vcprep"), "doctor"]).returncode:
        sys.exit("Everything was downloaded, but `vcprep doctor` failed. Its message is above.")
    starter = None if dev else write_starter(environment, environment.parent if asked_place else HERE)
    print(f"\n{next_steps(environment, starter)}")
    if driver_warning:  # by now the first has scrolled out of sight
        print(f"\n{driver_warning}")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # redirected on Windows, they would use a code page
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, help="where to make the environment, in place of .venv")
    parser.add_argument("--build", help="cpu, cu126, cu130, xpu and so on, in place of the one chosen from the card")
    parser.add_argument("--dev", action="store_true", help="an editable install, with what the tests need")
    parser.add_argument("--check", action="store_true", help="install nothing; fail if this Python will not do")
    arguments = parser.parse_args()
    check_python()
    if arguments.check:
        return
    try:
        install(arguments.venv, arguments.build, arguments.dev)
    except KeyboardInterrupt:
        print("\nStopped. Run this again to go on.", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()
