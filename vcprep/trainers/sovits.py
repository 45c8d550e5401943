"""Finding and starting so-vits-svc-fork."""

import math
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from vcprep.diagnosis.project import Project, Workload
from vcprep.errors import VcprepError
from vcprep.exports import vits
from vcprep.exports.contentvec import CONTENTVEC
from vcprep.exports.instructions import Reader
from vcprep.exports.inventory import Inventory
from vcprep.exports.schedule import Schedule
from vcprep.exports.sovits_folder import (
    CONFIG,
    CROPPED_S,
    HOP,
    LAYOUT,
    LOGS,
    MOST_SPEAKERS,
    RATE_HZ,
    WEIGHTS,
    WEIGHTS_DATASET,
    place_weights,
    write_config,
)
from vcprep.models.download import cause_of, download, in_hub_cache, is_offline
from vcprep.runtime import files, wording
from vcprep.runtime.files import GB
from vcprep.sizing.cost import Cost, Settings
from vcprep.trainers.base import Checkpoint
from vcprep.trainers.checkpoints import is_complete
from vcprep.trainers.compatibility import check_dependencies, package_folder, source_of, unknown_version
from vcprep.trainers.locate import Install, checked_python, python_in, usual_places
from vcprep.trainers.places import home_of
from vcprep.trainers.program import Job, Program, durations, gpu_environment
from vcprep.trainers.recipe import CONTENTVEC_BYTES, Recipe, on_hub

_PACKAGE = "so_vits_svc_fork"
_SUPPORTED = "so-vits-svc-fork 4.0 to 4.2.30"
_PARAMETERS = 92.4e6
# What vcprep relies on, and the file that shows it to be there.
_NEEDS = {"dataset.py": (".data.pt",), "train.py": ('"pretrained"', '"num_workers"', "ckpt_name_by_step")}


def _cost(longest_s: float, items: int) -> Cost:
    seconds = min(longest_s, CROPPED_S)
    return Cost(
        model_bytes=vits.model_bytes(_PARAMETERS),
        item_bytes=vits.item_bytes(seconds * RATE_HZ / HOP),
        process_bytes=1.2 * GB,
        worker_bytes=0.7 * GB,
        loaded_item_bytes=822_000 * seconds,
        items=items,
        largest_batch=32,
        largest_cpu_batch=2,
        gpu_kinds=("cuda", "mps"),  # those that Lightning knows
        half_precision_on=("cuda",),  # on MPS it takes its spectrograms on the CPU, whose stft refuses fp16
        fewest_workers=1,  # its workers are always persistent, which torch refuses for none
    )


def _warn_of_other_model(job: Job) -> None:
    if not Inventory(job.data_folder).rows and _checkpoints(job):
        job.context.warn(
            f"{job.data_folder / LOGS} holds a model that was trained on other clips, and training would go on "
            "from it. Move it away to begin a new one."
        )


def _locate(path: Path | None, python: str | None) -> Install:
    places = [path] if path else list(usual_places(["so-vits", "svc"]))
    on_path = [] if path else [Path(found) for found in [shutil.which("svc")] if found]
    for place in (*on_path, *places):
        is_program = place.is_file() and not place.name.lower().startswith("python")
        own = python_in(place) if place.is_dir() else None if is_program else str(place)
        home = own and os.path.dirname(own)
        beside = home is not None and shutil.which("svc", path=os.pathsep.join([home, os.path.join(home, "Scripts")]))
        if program := str(place) if is_program else beside or shutil.which("svc", path=str(place)):
            python = python or own or _python_of(Path(program))
            return Install(Path(os.path.abspath(program)).parent, checked_python(python), os.path.abspath(program))
    where = f"{path} does not hold" if path else "vcprep cannot find"
    raise VcprepError(
        f"{where} so-vits-svc-fork's program, svc. Run `vcprep install so-vits-svc-fork`, or give the "
        "environment of your own with --trainer-path; or write a folder to train elsewhere with `vcprep export`."
    )


def _check_version(job: Job) -> None:
    if not (home := package_folder(job.install.python, _PACKAGE)):
        return job.context.warn(
            f"{job.name} is not in {job.install.python}, so its version and its torch cannot be checked. "
            "Give the Python that svc runs in with --trainer-python."
        )
    for name, words in _NEEDS.items():
        if missing := [word for word in words if word not in source_of(home / name)]:
            raise unknown_version(job.name, home, f"its {name} knows nothing of {missing[0]}", _SUPPORTED)


def _check_install(job: Job) -> None:
    _check_version(job)
    check_dependencies(job.name, job.install, package=_PACKAGE, plots="utils.py", torchaudio=True)


def _configure(job: Job, settings: Settings, schedule: Schedule) -> list[str]:
    if settings.device == "mps" and settings.precision != "fp32":
        job.context.warn(f"{job.name} crashes in {settings.precision} on Apple's GPU, and gets fp32.")
        settings = replace(settings, precision="fp32")
    downloads = bool(job.destination) and not (job.options.from_scratch or job.options.pretrained)
    write_config(job.output, job.exported, settings, schedule, downloads=downloads)
    if job.options.pretrained:
        place_weights(job.context, job.output, job.options.weights)
    return _command(job)


@contextmanager
def _launching(job: Job, settings: Settings) -> Iterator[None]:
    if not (job.options.from_scratch or any((job.data_folder / LOGS).glob("G_*.pth"))):
        place_weights(job.context, job.output, _pretrained_weights(job))
    yield


def _pretrained_weights(job: Job) -> list[Path]:
    """Download G and D here, since the trainer would store an error page as the weights."""
    if all(map(Path.is_file, installed := [home_of(job.name) / name for name in WEIGHTS])):
        return installed
    cached = [found for path in WEIGHTS.values() if (found := in_hub_cache(WEIGHTS_DATASET, path, "dataset"))]
    if len(cached) == len(WEIGHTS):
        return cached
    if not is_offline():
        job.context.say("Downloading so-vits-svc-fork's pretrained weights. This happens once.")
    try:
        folder = download(job.context, WEIGHTS_DATASET, list(WEIGHTS.values()), "dataset")
    except Exception as error:
        job.context.check()
        raise VcprepError(
            f"The pretrained weights could not be downloaded from {WEIGHTS_DATASET} ({cause_of(error)}). "
            "Check the connection, give your own with --pretrained G D, or do without: --from-scratch."
        ) from None
    return [folder / path for path in WEIGHTS.values()]


def _command(job: Job) -> list[str]:
    return ["svc" if job.destination else job.install.entry, "train", "-c", CONFIG, "-m", LOGS, "-nt"]


def _environment(job: Job, settings: Settings) -> dict[str, str]:
    # Rich then draws its bar into a pipe, and that is the only progress that this trainer gives.
    bar = {"TTY_COMPATIBLE": "1", "COLUMNS": "200"}
    # Lightning would take Apple's GPU, which CUDA_VISIBLE_DEVICES does not hide.
    device = {"PL_TRAINER_ACCELERATOR": "cpu"} if settings.device == "cpu" else {}
    return gpu_environment(job, settings) | bar | device


def _instructions(job: Job, reader: Reader, settings: Settings, schedule: Schedule) -> list[str]:
    return [
        f"Install {_SUPPORTED} on the computer that will train, as its own page says, and copy the whole export there.",
        reader.open_terminal("the export's folder")
        + "\nIf you installed the trainer in an environment of its own, activate that now.",
        "Paste this line and press Enter. If it fails in numpy.fromstring, run the second line and try again."
        + reader.command(_command(job))
        + reader.command(["python", "-m", "pip", "install", "numpy<2.3"]),
        f"Leave the window open for all {wording.count(schedule.epochs, 'epoch')}. "
        "Ctrl+C stops it, and the same line goes on from its last save.",
        f"Your model is the G_ file with the highest number in {reader.path(LOGS)}. "
        "Keep the config.json beside it too.",
    ]


def _parse_step(line: str, schedule: Schedule) -> int | None:
    found = re.search(r"Epoch (\d+)/\d+\D+(\d+)/\d+", line)
    return int(found[1]) * schedule.steps_per_epoch + int(found[2]) if found else None


def _checkpoints(job: Job) -> list[Checkpoint]:
    """List each G whose D is complete, since D is written second."""
    pairs = [(g, g.with_name("D" + g.name[1:])) for g in (job.data_folder / LOGS).glob("G_*.pth")]
    paths = [g for g, d in pairs if g.stem != "G_0" and is_complete(d)]
    return [Checkpoint(path, int(path.stem[2:]) if path.stem[2:].isdecimal() else 0) for path in paths]


def _read_projects(folder: Path) -> list[Project]:
    path = folder / CONFIG
    audio = sorted((folder / "dataset/44k").rglob("*.wav")) or sorted((folder / "dataset_raw").rglob("*.wav"))
    if not audio and not path.is_file():
        return []
    seconds, settings = durations(audio), None
    if path.is_file():
        train = files.read_json(path).get("train", {})
        batch, workers = train.get("batch_size"), train.get("num_workers", 8)
        precision = "fp16" if train.get("fp16_run") else "bf16" if train.get("bf16_run") else "fp32"
        with suppress(TypeError, ValueError):  # a batch size that is not a number silently becomes 1
            settings = Settings(max(1, batch) if isinstance(batch, int) else 1, int(workers), precision, "cuda")  # type: ignore[arg-type]
    listed = folder / "filelists/44k/train.txt"
    items = len(files.read_text(listed).strip().splitlines()) if listed.is_file() else len(seconds)
    cost = _cost(max(seconds, default=CROPPED_S), max(1, items))
    project = Project(
        trainer=PROGRAM.name,
        clip_seconds=seconds,
        cost=cost,
        workload=PROGRAM.workload,
        settings=settings,
        where=str(path),
        config_file=path if settings else None,
        has_precision_flags=bool(settings),
        used_s=(0.3, math.inf),
        cropped_over_s=10.5,
    )
    return [project]


def _python_of(program: Path) -> str:
    """Find a console script's interpreter: in its first line, beside it, or one folder up (conda on Windows)."""
    with suppress(OSError), open(program, "rb") as file:
        if (line := file.readline(500)).startswith(b"#!") and b"python" in line:
            named = os.fsdecode(line[2:].strip())
            return named if os.path.isfile(named) else named.split()[-1]
    return python_in(program.parent) or python_in(program.parent.parent) or sys.executable


_RECIPE = Recipe(
    title="so-vits-svc-fork 4.2.30",
    licence="MIT",
    program="so-vits-svc-fork==4.2.30",
    packages=(
        "numpy==2.2.6",  # its plots fail with any later one
        *("attrs==26.1.0", "click==8.5.1", "cm-time==0.1.2", "librosa==0.11.0", "lightning==2.6.6", "pebble==5.2.3"),
        *("matplotlib==3.11.0", "psutil==7.2.2", "rich==15.0.0", "soundfile==0.14.0", "tensorboard==2.21.0"),
        *("torchcrepe==0.0.24", "tqdm-joblib==0.0.5", "transformers==5.13.1"),
    ),
    packages_bytes=0.75 * GB,
    weights={name: on_hub(f"datasets/{WEIGHTS_DATASET}", path) for name, path in WEIGHTS.items()}
    | {f"contentvec/{name}": on_hub(CONTENTVEC, name) for name in ("config.json", "pytorch_model.bin")},
    weights_bytes=4 * _PARAMETERS + CONTENTVEC_BYTES,
)
PROGRAM = Program(
    recipe=_RECIPE,
    name="so-vits-svc-fork",
    default_steps=30_000,
    max_speakers=MOST_SPEAKERS,
    workload=Workload(141, 19, longest_s=9.2, pads_to_longest=True),
    unused_options=("model_rate",),
    locate=_locate,
    check_install=_check_install,
    layout=lambda job: LAYOUT,
    cost=lambda job: _cost(*job.pieces(LAYOUT.longest_s)),
    configure=_configure,
    instructions=_instructions,
    parse_step=_parse_step,
    checkpoints=_checkpoints,
    project_paths=lambda job: [CONFIG, "filelists/44k/train.txt", "filelists/44k/val.txt", LOGS],
    model_config=lambda job: job.data_folder / CONFIG,
    before_export=_warn_of_other_model,
    environment=_environment,
    launching=_launching,
    read_projects=_read_projects,
)
