"""Put a trainer, its own Python and its pretrained weights in the user's data folder, and take them out again."""

import hashlib
import os
import shutil
import subprocess
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from vcprep import trainers
from vcprep.errors import ModelError, UsageError, VcprepError
from vcprep.models.download import cause_of, download_address
from vcprep.runtime import files, temporary
from vcprep.runtime.context import Context, Meter
from vcprep.runtime.files import GB
from vcprep.runtime.machine import builds, drivers
from vcprep.runtime.output_folder import OutputFolder
from vcprep.runtime.questions import Offer
from vcprep.trainers.launch import kill, trainer_environment
from vcprep.trainers.model_files import load_weights
from vcprep.trainers.places import INSTALLED, home_of
from vcprep.trainers.recipe import PYTHON, TORCH, Recipe, Source

LOG = "vcprep-install.log"
DOWNLOADS = ".downloads"  # kept until the end, so that an installation that was cut goes on
_ENVIRONMENT, _OWN_PYTHON, _WRITTEN = ".venv", ".python", "vcprep-written.json"
# On disk, as measured on Linux: a CUDA build, and a build for the CPU.
_TORCH_BYTES = {True: 4.5 * GB, False: 0.8 * GB}
_TRIES = 4


def recipe_of(trainer: str) -> Recipe:
    if trainer not in trainers.INSTALLABLE:
        raise UsageError(f"vcprep can install {', '.join(trainers.INSTALLABLE)}, and not {trainer!r}.")
    recipe = trainers.program_called(trainer).recipe
    assert recipe
    return recipe


def torch_build() -> str:
    """Name the build of torch for the largest card that can train; "" is PyPI's own."""
    system, cards = drivers.operating_system(), sorted(drivers.find_gpus(), key=lambda gpu: -gpu.vram_gb)
    fitting = (build for gpu in cards if (build := builds.build_for(gpu, system, TORCH)) is not None)
    return next(fitting, "" if system == "macos" else "cpu")


def offer(trainer: str) -> Offer:
    """Say what installing would do. This asks no server, and imports no torch."""
    recipe, build = recipe_of(trainer), torch_build()
    repositories = dict.fromkeys(path.partition("/resolve/")[0] for path in recipe.weights.values())
    code = f"github.com/{recipe.source.repository}" if recipe.source else f"pypi.org/project/{trainer}"
    return Offer(
        trainer=trainer,
        title=recipe.title,
        bytes=round(_packages_bytes(recipe, build) + recipe.weights_bytes),
        source=code,
        weights=[f"huggingface.co/{name}" for name in repositories],
        licence=recipe.licence,
        torch=f"{TORCH}+{build}" if build else TORCH,
        folder=str(home_of(trainer)),
    )


def _packages_bytes(recipe: Recipe, build: str) -> float:
    return recipe.packages_bytes + _TORCH_BYTES[build not in ("", "cpu")]


def _output(context: Context, home: Path) -> OutputFolder:
    return OutputFolder(home, context.warn, home / _WRITTEN)


def fetch(context: Context, trainer: str) -> None:
    """Download and install whatever is still missing."""
    recipe, home, build = recipe_of(trainer), home_of(trainer), torch_build()
    needed = _packages_bytes(recipe, build) + recipe.weights_bytes + 1.5 * GB  # the last, for the trial's checkpoints
    files.require_space(home, needed - _bytes_in(home), f"Installing {recipe.title}")
    (home / DOWNLOADS).mkdir(parents=True, exist_ok=True)
    output = _output(context, home)
    with context.progress("Downloading", recipe.weights_bytes) as meter:
        if recipe.source:
            _fetch_source(context, meter, output, recipe.source)
        for name, path in recipe.weights.items():
            _fetch_weights(context, meter, output, home / name, path)
        meter.total = meter.done
    pins = [f"torch=={TORCH}", f"torchaudio=={TORCH}"]
    index = os.environ.get("VCPREP_TORCH_INDEX") or (build and f"{builds.INDEX}/{build}")
    pip = ["pip", "install", "--python", _ENVIRONMENT]
    commands = [
        ["venv", "--no-project", "--allow-existing", "--python", PYTHON, _ENVIRONMENT],
        [*pip, *pins, *(["--default-index", index] if index else [])],
        [*pip, *pins, *recipe.packages],
        *([[*pip, "--no-deps", recipe.program]] if recipe.program else []),
    ]
    with context.progress("Installing packages", _packages_bytes(recipe, build)) as meter:
        for arguments in commands:
            _run_uv(context, meter, home, arguments)
        meter.advance(meter.total - meter.done)


def _download(context: Context, meter: Meter, home: Path, url: str, name: str) -> Path:
    if not (whole := home / DOWNLOADS / name).exists():
        part = whole.with_name(f"{name}.part")
        try:
            download_address(context, meter, url, part, tries=_TRIES, resume=True)
        except (OSError, ModelError) as error:  # as all of requests' errors are
            raise VcprepError(
                f"{url} could not be downloaded ({cause_of(error)}). Check the connection: "
                "the same command goes on from here."
            ) from None
        files.replace(part, whole)
    return whole


def digest_of(contents: dict[str, bytes]) -> str:
    """Hash the list that `sha256sum` would print for these files."""
    listing = "".join(f"{hashlib.sha256(contents[name]).hexdigest()}  {name}\n" for name in sorted(contents))
    return hashlib.sha256(listing.encode()).hexdigest()


def _fetch_source(context: Context, meter: Meter, output: OutputFolder, source: Source) -> None:
    host = os.environ.get("VCPREP_GITHUB", "https://github.com").rstrip("/")
    url = f"{host}/{source.repository}/archive/{source.commit}.zip"
    path, contents = _download(context, meter, output.path, url, f"{source.commit}.zip"), {}
    with suppress(zipfile.BadZipFile, zlib.error, EOFError), zipfile.ZipFile(path) as archive:
        contents = {name.partition("/")[2]: archive.read(name) for name in archive.namelist() if name[-1] != "/"}
    contents = {name: data for name, data in contents.items() if not name.startswith(source.left_out)}
    if digest_of(contents) != source.sha256:
        path.unlink()
        raise VcprepError(f"What came from {url} is not its makers' code, and was not used. Try another network.")
    for name, data in contents.items():
        output.write_bytes(output.path / name, data)


def _fetch_weights(context: Context, meter: Meter, output: OutputFolder, target: Path, path: str) -> None:
    if target.is_file():
        return meter.advance(target.stat().st_size)
    url = f"{os.environ.get('HF_ENDPOINT', 'https://huggingface.co').rstrip('/')}/{path}"
    arrived = _download(context, meter, output.path, url, target.name)
    try:
        files.read_json(arrived) if target.suffix == ".json" else load_weights(arrived)
    except VcprepError:
        arrived.unlink()
        raise VcprepError(f"What came from {url} is not a model's file. Try again, or on another network.") from None
    with open(arrived, "rb") as source, output.writing(target) as file:
        shutil.copyfileobj(source, file)
    arrived.unlink()


def _run_uv(context: Context, meter: Meter, home: Path, arguments: list[str]) -> None:
    from uv import find_uv_bin

    # A cache on the same disk takes no room of its own, since uv links to it.
    places = {"UV_CACHE_DIR": str(home / DOWNLOADS / "uv"), "UV_PYTHON_INSTALL_DIR": str(home / _OWN_PYTHON)}
    with (
        files.appending(home / LOG) as log,
        subprocess.Popen(
            [find_uv_bin(), *arguments],
            cwd=home,
            env=places | trainer_environment({"NO_COLOR": "1"}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        ) as process,
    ):
        try:
            while process.poll() is None:
                context.check()
                meter.advance(max(0, _bytes_in(home / DOWNLOADS / "uv") - meter.done))  # into a file, uv draws no bar
                with suppress(subprocess.TimeoutExpired):
                    process.wait(2)
        finally:
            kill(process)
    if process.returncode:
        lines = (home / LOG).read_text("utf-8", "replace").strip().splitlines()[-6:]
        raise VcprepError(
            "The trainer's Python or its packages could not be installed. Check the connection and the disk: the same "
            f"command goes on from here. From {home / LOG}:\n  " + "\n  ".join(lines)
        )


def _bytes_in(folder: Path) -> int:
    total = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != _ENVIRONMENT]  # its files are links to the cache's
        for name in names:
            with suppress(OSError):  # uv is renaming
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def remove(context: Context, trainer: str) -> list[Path]:
    """Delete what was installed, and return the files that stay: the user's models, and all else that is theirs."""
    home = home_of(trainer)
    for name in (INSTALLED, LOG, DOWNLOADS, _ENVIRONMENT, _OWN_PYTHON):
        temporary.remove(home / name)
    for pattern in ("**/__pycache__", *recipe_of(trainer).leftovers):
        for path in list(home.glob(pattern)):
            temporary.remove(path)
    output = _output(context, home)
    for name, _ in list(files.list_files(home)):
        output.remove(home / name)
    temporary.remove(home / _WRITTEN)
    for parent, _, _ in os.walk(home, topdown=False):
        with suppress(OSError):
            os.rmdir(parent)
    return [home / name for name, _ in files.list_files(home)]
