"""`Program`, the description of an external trainer, and `Job`, the state that its functions are given."""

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
from vcprep.diagnosis.project import Project, Workload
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
from vcprep.trainers import places
from vcprep.trainers.base import Checkpoint, TrainOptions
from vcprep.trainers.checkpoints import complete_checkpoints
from vcprep.trainers.locate import Install
from vcprep.trainers.monitor import card_index
from vcprep.trainers.recipe import Recipe
from vcprep.tuning.config import read_config


class Job:
    """One dataset being exported for, or trained by, one external trainer."""

    exported: Exported

    def __init__(
        self,
        program: "Program",
        context: Context,
        dataset: Dataset,
        options: TrainOptions,
        destination: Path | None = None,
    ) -> None:
        """`destination` is the folder of an export that vcprep will not train from."""
        self.program, self.name, self.destination = program, program.name, destination
        self.context, self.dataset, self.options, self.clips = context, dataset, options, kept_clips(dataset)

    @cached_property
    def install(self) -> Install:
        return places.find(self.program.locate, self.name, self.options, places.used_for(self.name, self.dataset.root))

    @property
    def work_folder(self) -> Path:
        """The working directory of the trainer's process."""
        if self.destination:
            return self.destination
        return self.install.folder if self.program.models_folder else self.dataset.run_folder(self.name)

    @property
    def data_folder(self) -> Path:
        """The folder that holds the export."""
        models = self.program.models_folder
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
    def bundled_encoder(self) -> Path:
        return self.program.own_encoder(self.work_folder)

    @property
    def substitute_encoder(self) -> str | None:
        """The encoder that was given in place of ContentVec, if one was."""
        return self.options.encoder_name if is_stand_in(self.options.encoder_name, self.bundled_encoder) else None

    def checkpoints(self) -> list[Checkpoint]:
        return complete_checkpoints(self.program.checkpoints(self))

    def last_checkpoint(self, schedule: Schedule) -> Checkpoint | None:
        """Return the newest checkpoint. Its step is recounted from its epoch, since the batch size may have changed."""
        if not (found := self.checkpoints()):
            return None
        last = found[-1]
        return last if last.epoch is None else last._replace(step=last.epoch * schedule.steps_per_epoch)

    def pieces(self, longest_s: float) -> tuple[float, int]:
        """Return the longest length in seconds and the number of the pieces that the clips will be cut into."""
        seconds = [clip.duration for clip in self.clips]
        return min(longest_s, max(seconds)), sum(math.ceil(each / longest_s) for each in seconds)


def contentvec(job: Job) -> EncoderSource:
    return find_contentvec(job.context, job.name, job.options.encoder_name, job.bundled_encoder)


def gpu_environment(job: Job, settings: Settings) -> dict[str, str]:
    # For the CPU, a card that does not exist: Windows drops a variable that is empty.
    return {"CUDA_VISIBLE_DEVICES": "99" if (index := card_index(settings)) is None else visible_name(index)}


def _batches_per_epoch(job: Job, batch_size: int) -> int:
    return math.ceil(sum(not piece.validation for piece in job.exported.pieces) / batch_size)


@dataclass(frozen=True, kw_only=True)
class Program:
    name: str
    default_steps: int
    max_speakers: int
    workload: Workload  # for the doctor's estimate of an epoch's time
    locate: Callable[[Path | None, str | None], Install]  # from --trainer-path and --trainer-python, if given
    check_install: Callable[[Job], None]  # refuses one that would not train on what vcprep gives it
    layout: Callable[[Job], Layout]
    cost: Callable[[Job], Cost]
    configure: Callable[[Job, Settings, Schedule], list[str]]  # writes its lists and config, and returns the command
    instructions: Callable[[Job, Reader, Settings, Schedule], list[str]]  # from an export to a model
    parse_step: Callable[[str, Schedule], int | None]  # from a line of its output
    checkpoints: Callable[[Job], list[Checkpoint]]  # complete or not, in any order

    # Optional:
    unused_options: tuple[str, ...] = ()
    recipe: Recipe | None = None
    max_epochs: int = 10_000
    bundled_encoder: str | None = None  # relative to its folder
    models_folder: str | None = None  # a folder of its own, which all datasets share
    free_name: Callable[[Job, str], str] = lambda job, wanted: wanted
    encoder: Callable[[Job], EncoderSource] = contentvec
    project_paths: Callable[[Job], list[str]] = lambda job: []  # what belongs with an export: configs, lists, models
    before_export: Callable[[Job], None] = lambda job: None
    protect_models: Callable[[Job], None] = lambda job: None  # from being written over by a launch
    steps_per_epoch: Callable[[Job, int], int] = _batches_per_epoch
    effective_settings: Callable[[Job, Settings], Settings] = lambda job, settings: settings  # if it overrides any
    environment: Callable[[Job, Settings], dict[str, str]] = gpu_environment
    launching: Callable[[Job, Settings], AbstractContextManager[object]] = lambda job, settings: nullcontext()
    # Set for a program that must be left to end by itself, and whose exit status does not show that it finished.
    is_finished: Callable[[Job, Checkpoint, Schedule], bool] | None = None
    build_index: Callable[[Job], Path | None] = lambda job: None
    model_config: Callable[[Job], Path | None] = lambda job: None  # the file that a checkpoint cannot be used without
    fills_gaps: Callable[[Job], bool] = lambda job: False  # whether it trains RVC's model on a pitch where unvoiced
    read_projects: Callable[[Path], list[Project]] = lambda folder: []  # the user's own, for the doctor

    def own_encoder(self, folder: Path) -> Path:
        """Where the trainer in `folder` keeps ContentVec; or, if it keeps none, where `vcprep install` puts it."""
        return folder / self.bundled_encoder if self.bundled_encoder else places.home_of(self.name) / "contentvec"


def durations(paths: Sequence[Path]) -> list[float]:
    """Return the length in seconds of each readable audio file."""
    found = []
    for path in paths:
        with suppress(OSError, soundfile.SoundFileError), open(path, "rb") as file:
            found.append(soundfile.info(file).duration)
    return found
