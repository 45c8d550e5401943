"""What vcprep must be told of another trainer: where it is, what it reads, how it is started and what it saves."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import soundfile

from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.diagnosis.project import Project
from vcprep.errors import UsageError
from vcprep.exports.contentvec import find_contentvec, is_stand_in
from vcprep.exports.destination import export_folder
from vcprep.exports.instructions import Reader
from vcprep.exports.pieces import Exported, Layout
from vcprep.exports.schedule import Schedule
from vcprep.models.hub import EncoderSource
from vcprep.runtime.context import Context
from vcprep.runtime.machine.cards import visible_name
from vcprep.runtime.machine.record import Machine
from vcprep.runtime.names import slug
from vcprep.runtime.output_folder import OutputFolder
from vcprep.runtime.validation import validated
from vcprep.sizing.cost import Cost, Settings
from vcprep.trainers.base import Checkpoint, TrainOptions
from vcprep.trainers.install import Install
from vcprep.trainers.monitor import card_index
from vcprep.tuning.config import read_config


class Job:
    """One dataset on its way to one program. The functions of a `Program` take it."""

    exported: Exported

    def __init__(
        self,
        program: "Program",
        context: Context,
        dataset: Dataset,
        options: TrainOptions,
        destination: Path | None = None,
    ) -> None:
        """`destination` is for an export alone; a launch decides for itself."""
        self.program, self.name, self.destination = program, program.name, destination
        self.context, self.dataset, self.options, self.clips = context, dataset, options, kept_clips(dataset)

    @cached_property
    def install(self) -> Install:
        path, python = self.options.trainer_path, self.options.trainer_python
        return self.program.locate(Path(path) if path else None, str(python) if python else None)

    @property
    def work_folder(self) -> Path:
        """Where the program is started."""
        if self.destination:
            return self.destination
        return self.install.folder if self.program.keeps_models_in else self.dataset.run_folder(self.name)

    @property
    def data_folder(self) -> Path:
        """Where the export lies."""
        models = self.program.keeps_models_in
        return self.work_folder / models / self.model_name if models else self.work_folder

    @cached_property
    def output(self) -> OutputFolder:
        return export_folder(self.context, self.data_folder)

    @cached_property
    def model_name(self) -> str:
        if (name := self.options.name) is None:
            speakers = {clip.speaker for clip in self.clips} - {"voice"}
            stem = slug(speakers.pop() if len(speakers) == 1 else self.dataset.root.name) or "voice"
            return self.program.free_name(self, stem)
        if not re.fullmatch(r"\w([\w -]{0,58}\w)?", name):
            raise UsageError(f"--name may hold only letters, digits, spaces, - and _, and {name!r} does not.")
        return name

    @property
    def planned_machine(self) -> Machine:
        return validated(Machine, read_config(self.dataset.root).machine, self.dataset.root / "config.json", "machine.")

    @property
    def own_encoder(self) -> Path | None:
        return self.work_folder / self.program.own_encoder if self.program.own_encoder else None

    @property
    def stand_in(self) -> str | None:
        """The encoder that was given in place of ContentVec, if one was."""
        return self.options.encoder_name if is_stand_in(self.options.encoder_name, self.own_encoder) else None

    def pieces(self, longest_s: float) -> tuple[float, int]:
        """(the longest, how many) of the pieces that the clips will be cut into."""
        seconds = [clip.duration for clip in self.clips]
        return min(longest_s, max(seconds)), sum(math.ceil(each / longest_s) for each in seconds)


def contentvec(job: Job) -> EncoderSource:
    return find_contentvec(job.context, job.name, job.options.encoder_name, job.own_encoder)


def card_variables(job: Job, settings: Settings) -> dict[str, str]:
    # For the CPU, a card that does not exist: Windows drops a variable that is empty.
    return {"CUDA_VISIBLE_DEVICES": "99" if (index := card_index(settings)) is None else visible_name(index)}


def _plain_batches(job: Job, batch_size: int) -> int:
    return math.ceil(sum(not piece.validation for piece in job.exported.pieces) / batch_size)


@dataclass(frozen=True, kw_only=True)
class Program:
    name: str
    usual_steps: int
    most_speakers: int
    locate: Callable[
        [Path | None, str | None], Install
    ]  # from --trainer-path and --trainer-python, or the usual places
    check_install: Callable[[Job], None]  # refuses one that would not train on what vcprep gives it
    layout: Callable[[Job], Layout]
    cost: Callable[[Job], Cost]
    configure: Callable[[Job, Settings, Schedule], list[str]]  # writes its lists and config, and gives the command
    instructions: Callable[[Job, Reader, Settings, Schedule], list[str]]  # from an export to a model
    parse_step: Callable[[str, Schedule], int | None]  # from a line of its output
    checkpoints: Callable[[Job], list[Checkpoint]]  # whole or not, in any order

    # Only for a program that differs from the usual:
    unused_options: tuple[str, ...] = ()
    most_epochs: int = 10_000
    stops_itself: bool = False  # exactly at the last step, with its model written
    own_encoder: str | None = None  # relative to its folder
    keeps_models_in: str | None = None  # a folder of its own, which all datasets share
    free_name: Callable[[Job, str], str] = lambda job, wanted: wanted
    encoder: Callable[[Job], EncoderSource] = contentvec
    project_paths: Callable[[Job], list[str]] = lambda job: []  # what belongs with an export: configs, lists, models
    make_room: Callable[[Job], None] = lambda job: None  # before an export
    protect_models: Callable[[Job], None] = lambda job: None  # from being written over by a launch
    steps_per_epoch: Callable[[Job, int], int] = _plain_batches
    obeyed: Callable[[Job, Settings], Settings] = lambda job, settings: settings  # what it will really train with
    environment: Callable[[Job, Settings], dict[str, str]] = card_variables
    launching: Callable[[Job, Settings], AbstractContextManager[object]] = lambda job, settings: nullcontext()
    # Where an exit status of 0 does not show that it got to the end.
    is_finished: Callable[[Job, Checkpoint, Schedule], bool] | None = None
    build_index: Callable[[Job], Path | None] = lambda job: None
    read_projects: Callable[[Path], list[Project]] = lambda folder: []  # of its own making, for the doctor


def durations(paths: Sequence[Path]) -> list[float]:
    """The length of each readable audio file in someone's project."""
    found = []
    for path in paths:
        with suppress(OSError, soundfile.SoundFileError), open(path, "rb") as file:
            found.append(soundfile.info(file).duration)
    return found
