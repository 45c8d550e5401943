"""The models that a running trainer has saved, looked at without getting in its way."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from vcprep.exports.schedule import Schedule
from vcprep.trainers.base import Checkpoint
from vcprep.trainers.program import Job


class Save(NamedTuple):
    checkpoint: Checkpoint
    saved_at: float

    @property
    def path(self) -> Path:
        return self.checkpoint.path

    @property
    def step(self) -> int:
        return self.checkpoint.step


def whole_saves(job: Job) -> list[Save]:
    """Oldest first."""
    saves = []
    for checkpoint in job.program.checkpoints(job):
        with suppress(OSError):  # the trainer may be pruning
            saves += [Save(checkpoint, checkpoint.path.stat().st_mtime)] if is_whole(checkpoint.path) else []
    # Of two saved within one tick of the file system's clock, the finished one has the shorter name.
    return sorted(saves, key=lambda save: (save.saved_at, -len(save.path.name)))


def last_save(job: Job, schedule: Schedule) -> Save | None:
    """With its step as this schedule counts: a program that saves by epochs may have had another batch size."""
    if not (saves := whole_saves(job)):
        return None
    checkpoint, saved_at = saves[-1]
    step = checkpoint.step if checkpoint.epoch is None else checkpoint.epoch * schedule.steps_per_epoch
    return Save(checkpoint._replace(step=step), saved_at)


def is_whole(path: Path) -> bool:
    """A file is opened only when it has changed: on Windows, the trainer cannot delete one that is open here."""
    with suppress(OSError):
        status = path.stat()
        return _ends_properly(path, status.st_size, status.st_mtime_ns)
    return False


@lru_cache(maxsize=2**14)
def _ends_properly(path: Path, size: int, _changed_ns: int) -> bool:
    """Torch saves a zip archive, whose directory comes last. A file in another format is taken on trust."""
    with open(path, "rb") as file:
        is_zip = file.read(2) in (b"PK", b"")
        file.seek(max(0, size - 200))
        return not is_zip or b"PK\x05\x06" in file.read()
