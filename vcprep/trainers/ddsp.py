"""Finding and starting DDSP-SVC."""

import re
from pathlib import Path

from vcprep.diagnosis.project import Workload
from vcprep.exports.ddsp_folder import CONFIG, LAYOUT, MODEL, write_config
from vcprep.exports.instructions import Reader
from vcprep.exports.schedule import Schedule
from vcprep.runtime.files import GB
from vcprep.sizing.cost import Cost, Settings
from vcprep.trainers.base import Checkpoint
from vcprep.trainers.compatibility import check_dependencies, source_of, unknown_version
from vcprep.trainers.locate import Install, find_checkout
from vcprep.trainers.program import Job, Program

_SUPPORTED = "DDSP-SVC 5.0 (git checkout 5.0)"
_CACHED_BYTES_PER_SECOND = 220_000
_LARGEST_CACHE_BYTES = 0.5 * GB


def _locate(path: Path | None, python: str | None) -> Install:
    # Version 6 has only the second script. It is found so that it can be refused by name.
    return find_checkout("DDSP-SVC", path, python, ("train.py", "train_reflow.py"), ("ddsp",), marker="ddsp")


def _check_install(job: Job) -> None:
    folder = job.install.folder
    if job.install.entry != "train.py":
        raise unknown_version("DDSP-SVC", folder, "it has no train.py, which version 6 dropped", _SUPPORTED)
    if MODEL not in source_of(folder / "train.py"):
        raise unknown_version("DDSP-SVC", folder, f"its train.py has no {MODEL} model", _SUPPORTED)
    check_dependencies(job.name, job.install, torchaudio=True)


def _cache_bytes(job: Job) -> float:
    """Return the RAM needed to cache all the data, or 0 if that is too much."""
    needed = _CACHED_BYTES_PER_SECOND * sum(clip.duration for clip in job.clips)
    return needed if needed < _LARGEST_CACHE_BYTES else 0


def _cost(job: Job) -> Cost:
    # Every item is 2 s, however long the clips are. Its default batch of 24 is said to suit a 6 GB card.
    return Cost(
        model_bytes=16 * 3.1e6,
        item_bytes=0.11 * GB,
        process_bytes=0.7 * GB + _cache_bytes(job),
        worker_bytes=0.4 * GB + _cache_bytes(job),
        loaded_item_bytes=900_000,
        items=len(job.clips),
        largest_batch=48,
        largest_cpu_batch=8,
        batches_per_epoch=3,  # it counts in steps, and takes one excerpt of each clip per epoch
        precisions=("fp32",),
    )


def _configure(job: Job, settings: Settings, schedule: Schedule) -> list[str]:
    write_config(job.output, job.model_name, job.exported, settings, schedule, caches=bool(_cache_bytes(job)))
    return _command(job)


def _command(job: Job) -> list[str]:
    start = ["python", "train.py"] if job.destination else [job.install.python, str(job.install.folder / "train.py")]
    return [*start, "-c", CONFIG]


def _instructions(job: Job, reader: Reader, settings: Settings, schedule: Schedule) -> list[str]:
    return [
        f"Install {_SUPPORTED} on the computer that will train. Version 6 has no train.py, and will not do.",
        reader.copy_into("DDSP-SVC", "configs and data", "train.py")
        + "\nIt trains on all that is in data, so first move any other voice's files out of there.",
        reader.open_terminal("DDSP-SVC's folder")
        + "\nIf you installed the trainer in an environment of its own, activate that now.",
        "Paste this line and press Enter." + reader.command(_command(job)),
        f"Leave the window open until it shows step {schedule.steps:,}. "
        "Ctrl+C stops it, and the same line goes on from its last save.",
        f"Your model is the model_ file with the highest number in {reader.path(f'exp/{job.model_name}')}. "
        "Keep the config.yaml beside it too.",
    ]


def _parse_step(line: str, schedule: Schedule) -> int | None:
    found = re.search(r"\| step: (\d+)", line)
    return int(found[1]) if found else None


def _checkpoints(job: Job) -> list[Checkpoint]:
    paths = (job.data_folder / "exp" / job.model_name).glob("model_*.pt")
    return [Checkpoint(path, int(path.stem[6:]) if path.stem[6:].isdecimal() else 0) for path in paths]


PROGRAM = Program(
    name="ddsp-svc",
    default_steps=60_000,
    max_epochs=100_000,
    max_speakers=10_000,
    workload=Workload(8, shortest_step_s=(0.03, 0.2), between_epochs_s=(0, 1)),
    unused_options=("model_rate", "pretrained"),  # this model is small, and always trained from nothing
    locate=_locate,
    check_install=_check_install,
    layout=lambda job: LAYOUT,
    cost=_cost,
    configure=_configure,
    instructions=_instructions,
    parse_step=_parse_step,
    checkpoints=_checkpoints,
    model_config=lambda job: job.data_folder / CONFIG,
    project_paths=lambda job: [CONFIG, f"exp/{job.model_name}"],
)
