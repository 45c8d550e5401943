"""Create .venv, and install vcprep in it with the build of torch that this machine's graphics card needs.

Plain pip would give Windows a torch that cannot use the card, and Linux gigabytes of CUDA that it may have no use for.
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
NEVER_IMPORTED = r"site-packages[/\\].*[/\\]tests[/\\]"


def choose_build() -> tuple[str, str]:
    """(the build, or "" for PyPI's own; what it was chosen for)."""
    from vcprep.machine import builds, drivers

    system = drivers.operating_system()
    for gpu in sorted(drivers.find_gpus(), key=lambda gpu: -gpu.vram_gb):
        if (build := builds.build_for(gpu, system)) is not None:
            return build, f"the {gpu.name}"
    return "" if system == "macos" else "cpu", "a machine without a GPU that torch supports"


def install_torch(pip: list[str], build: str) -> None:
    from vcprep.machine.builds import INDEX, TORCH_VERSION

    if not build:
        subprocess.run([*pip, f"torch=={TORCH_VERSION}"], check=True)
        return
    wanted = f"torch=={TORCH_VERSION}+{build}"
    # It may be installed already, or pip may be set up with a mirror that has it.
    if subprocess.run([*pip, wanted], capture_output=True).returncode == 0:
        return
    if subprocess.run([*pip, wanted, "--index-url", f"{INDEX}/{build}"]).returncode == 0:
        return
    if build != "cpu":
        sys.exit(f"{wanted} could not be installed from {INDEX}/{build}. Check the connection, and run this again.")
    print("The CPU build is out of reach, so PyPI's is used. It works too, but on Linux it is several gigabytes.")
    subprocess.run([*pip, f"torch=={TORCH_VERSION}"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, default=HERE / ".venv", help="where to make the environment")
    parser.add_argument("--build", help="cpu, cu126, cu130, xpu and so on, in place of the one chosen from the card")
    parser.add_argument("--dev", action="store_true", help="an editable install, with what the tests need")
    arguments = parser.parse_args()
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        sys.exit(f"vcprep needs Python 3.11 to 3.13, and this is {sys.version.split()[0]}. Get one from python.org.")
    build, purpose = (arguments.build, "as asked") if arguments.build else choose_build()
    scripts = arguments.venv.resolve() / ("Scripts" if os.name == "nt" else "bin")
    if not (arguments.venv / "pyvenv.cfg").exists():
        venv.create(arguments.venv, with_pip=True, symlinks=os.name != "nt")
    pip = [str(scripts / "python"), "-m", "pip", "install", "--disable-pip-version-check"]
    pip += ["--no-compile"]  # pip would compile on one core, for half of the whole time; it is done on all below
    print(f"Installing torch ({build or 'standard'} build: {purpose}). This takes a few minutes.", flush=True)
    try:
        install_torch(pip, build)
        print("Installing vcprep.", flush=True)
        subprocess.run(
            [*pip, "--quiet", *(["--editable", f"{HERE}[dev]"] if arguments.dev else [str(HERE)])], check=True
        )
    except subprocess.CalledProcessError:
        sys.exit("pip failed; its message is above. Check the connection and the free disk space, and run this again.")
    # Where Python may not write bytecode, as in many containers, torch would otherwise be compiled at every start.
    # Some packages ship samples that do not compile, so a failure means nothing.
    sources = [arguments.venv, *([HERE / "vcprep"] if arguments.dev else [])]
    subprocess.run(
        [scripts / "python", "-m", "compileall", "-qq", "-j0", "-x", NEVER_IMPORTED, *sources],
        stderr=subprocess.DEVNULL,
    )
    subprocess.run([str(scripts / "vcprep"), "doctor"], check=True)


if __name__ == "__main__":
    main()
