"""`status`: where a dataset stands. It changes nothing, loads no model, and works beside any other command."""

import threading
import time
from dataclasses import dataclass

from vcprep.dataset import decisions, locks
from vcprep.dataset.folder import Dataset, find_dataset
from vcprep.dataset.inspection import inspect_clips
from vcprep.pipeline.session import begin, warn_of_damage
from vcprep.pipeline.stages.stage import Snapshot, State
from vcprep.pipeline.stages.training import STAGES
from vcprep.pipeline.tidying import DiskUse, disk_lines, disk_use, spare_files
from vcprep.runtime import StrPath, wording
from vcprep.runtime.events import Listener
from vcprep.runtime.shell import shown

_READING_S = 0.25  # for checking files that this machine has not seen; the rest are judged by their size


@dataclass(frozen=True)
class Step:
    name: str
    state: State
    detail: str


@dataclass(frozen=True, kw_only=True)
class Status:
    dataset: str
    in_use: bool
    steps: list[Step]
    next_command: str
    bytes: int
    disk: list[DiskUse]

    def __str__(self) -> str:
        lines = [self.dataset + (": another vcprep is working on it now" if self.in_use else "")]
        lines += [f"  {step.name:10}{step.state:9}{step.detail}" for step in self.steps]
        lines += [f"Disk: {wording.size(self.bytes)}", *disk_lines(self.disk)]
        if spare := sum(use.bytes for use in self.disk if use.can_be_made_again):
            lines.append(f"  `vcprep tidy` would free {wording.size(spare)} of it, which can be made again.")
        return "\n".join([*lines, f"Next: {self.next_command}"])


def status(
    dataset: StrPath | None = None, *, on_event: Listener | None = None, cancel: threading.Event | None = None
) -> Status:
    """Say what is done, what is stale, what to run next, and what takes the disk."""
    context, root = begin(on_event, cancel), find_dataset(dataset)
    opened, read_until = Dataset(root), time.monotonic() + _READING_S
    warn_of_damage(context, opened)
    now = Snapshot(context, opened, root, inspect_clips(opened, read_until), decisions.kept_clips(opened), read_until)
    steps = [(stage.name, found) for stage in STAGES for found in stage.status(now)]
    convert = ("convert", root, "RECORDING", "-o", "converted.wav")
    disk = disk_use(opened, spare_files(opened, verify=False))
    return Status(
        dataset=str(opened.root),
        in_use=locks.is_in_use(opened.root),
        steps=[Step(name, found.state, found.detail) for name, found in steps],
        next_command=shown(["vcprep", *next((found.command for _, found in steps if found.command), convert)]),
        bytes=sum(use.bytes for use in disk),
        disk=disk,
    )
