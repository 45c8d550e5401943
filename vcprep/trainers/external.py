"""What all the other trainers share: the right encoder, the export, and a launch judged by the files it leaves."""

import math
import os
import re
import time
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import soundfile

from vcprep import console, files
from vcprep.dataset.names import slug
from vcprep.errors import UsageError, VcprepError
from vcprep.extraction.hub import EncoderSource, find_encoder
from vcprep.extraction.stage import PickDevice, ensure_pitch
from vcprep.parallel.executor import Workers
from vcprep.shell import shown
from vcprep.trainers.base import Trainer, TrainResult
from vcprep.trainers.faults import refuse_broken
from vcprep.trainers.install import Install
from vcprep.trainers.launch import Outcome, launch
from vcprep.trainers.pieces import Exported, Layout, export_pieces
from vcprep.tuning.cost import Settings

CONTENTVEC = "lengyue233/content-vec-best"
_SUMMARY_FORMAT = 1
_SETTLE_S = 1.5  # a model file that has not changed for this long is complete


@dataclass(frozen=True)
class Schedule:
    steps_per_epoch: int
    steps: int
    save_steps: int

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.steps_per_epoch)

    @property
    def save_epochs(self) -> int:
        """The last epoch must be saved too, or a later run could not go on from it."""
        return _dividing(self.epochs, max(1, round(self.save_steps / self.steps_per_epoch)))


def _dividing(total: int, wanted: int) -> int:
    """The interval up to `wanted` whose multiples reach `total` exactly, unless that means saving too often."""
    fitting = next(size for size in range(min(total, wanted), 0, -1) if total % size == 0)
    return fitting if 4 * fitting >= min(total, wanted) else min(total, wanted)


@dataclass(frozen=True, kw_only=True)
class ExportResult:
    format: str
    folder: str
    clips: int
    seconds: float
    notes: list[str]
    command: list[str]
    next_step: str

    def __str__(self) -> str:
        head = f"{console.count(self.clips, 'clip')}, {console.span(self.seconds)}, for {self.format}: {self.folder}"
        return "\n".join([head, *(f"  {note}" for note in self.notes), self.next_step])


class External(Trainer):
    own_encoder: ClassVar[str | None] = None  # relative to the trainer's folder
    usual_steps: ClassVar[int]
    most_epochs: ClassVar[int] = 10_000
    stops_itself: ClassVar[bool] = False  # exactly at the last step, with its model written
    most_speakers: ClassVar[int]
    destination: Path | None = None  # set for an export alone; a launch decides for itself
    exported: Exported

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @classmethod
    @abstractmethod
    def locate(cls, path: Path | None, python: str | None) -> Install:
        """Find the trainer from --trainer-path and --trainer-python, or in the usual places."""

    @abstractmethod
    def write_config(self, settings: Settings, schedule: Schedule) -> None:
        """The file lists and the config, in `self.data_folder`."""

    @abstractmethod
    def command(self, settings: Settings, schedule: Schedule) -> list[str]:
        """To be run in `self.work_folder`."""

    @abstractmethod
    def parse_step(self, line: str, schedule: Schedule) -> int | None: ...

    @abstractmethod
    def models(self) -> list[Path]:
        """The complete model files that the trainer has written."""

    def step_of(self, model: Path, schedule: Schedule) -> int | None:
        """The step at which a model was saved, where its name tells."""
        return None

    def steps_per_epoch(self, batch_size: int) -> int:
        return math.ceil(sum(not piece.validation for piece in self.exported.pieces) / batch_size)

    def launching(self, settings: Settings) -> AbstractContextManager[object]:
        """Whatever must be in place only while the trainer runs."""
        return nullcontext()

    def build_index(self) -> Path | None:
        return None

    def how_to_run(self, command: str) -> str:
        return f"To train, run this in that folder, in {self.name}'s own environment:\n  {command}"

    @cached_property
    def install(self) -> Install:
        return self.locate(self.options.trainer_path, self.options.trainer_python)

    @property
    def work_folder(self) -> Path:
        return self.destination or self.dataset.run_folder(self.name)

    @property
    def data_folder(self) -> Path:
        return self.work_folder

    @cached_property
    def model_name(self) -> str:
        if (name := self.options.name) is not None:
            if not re.fullmatch(r"\w([\w -]{0,58}\w)?", name):
                raise UsageError(f"--name may hold only letters, digits, spaces, - and _, and {name!r} does not.")
            return name
        speakers = {clip.speaker for clip in self.clips} - {"voice"}
        return slug(speakers.pop() if len(speakers) == 1 else self.dataset.root.name) or "voice"

    @property
    def longest_piece_s(self) -> float:
        return min(self.layout.longest_s, max(clip.duration for clip in self.clips))

    @property
    def piece_count(self) -> int:
        return sum(math.ceil(clip.duration / self.layout.longest_s) for clip in self.clips)

    def python(self, *, required: bool) -> str:
        try:
            return self.install.python
        except VcprepError:
            if required or self.options.trainer_path:
                raise
        return super().python(required=False)

    def check(self) -> None:
        self._check_encoder_name()
        for path in self.options.pretrained or ():
            if not path.is_file():
                raise VcprepError(f"The pretrained weights {path} do not exist. Check the path.")
        if len({clip.speaker for clip in self.clips}) > self.most_speakers:
            raise VcprepError(
                f"{self.name} takes at most {self.most_speakers} speakers. Exclude some, or join them with --speaker."
            )
        if not self.destination:
            self.check_install()

    def check_install(self) -> None:
        refuse_broken(self.name, self.install, torchaudio=True)

    def _own_encoder_folder(self) -> Path | None:
        home = self.destination or self.install.folder
        return home / self.own_encoder if self.own_encoder else None

    def _check_encoder_name(self) -> None:
        name, own = self.options.encoder, self._own_encoder_folder()
        if name is None or self.options.allow_encoder_mismatch or (own and Path(name).resolve() == own):
            return
        if not re.search(r"content[-_]?vec", Path(name).name, re.IGNORECASE):
            raise VcprepError(
                f"{self.name} converts with ContentVec, so features from {name} would train without complaint into a "
                "model that cannot be used. Leave --encoder out; or, for a test, add --allow-encoder-mismatch."
            )

    def find_encoder(self) -> EncoderSource:
        own = self._own_encoder_folder()
        if own and not any(own.glob("*model.*")):
            own = None
        name = self.options.encoder or str(own or CONTENTVEC)
        source = find_encoder(name, last_layer=True, trusted=Path(name).resolve() == own)
        if source.width != 768 or source.family == "whisper":
            raise VcprepError(
                f"{self.name} needs the 768 features of a HuBERT-base model, and {name} is not one. "
                "Leave --encoder out."
            )
        return source

    def prepare(self, settings: Settings, workers: Workers, pick_device: PickDevice) -> None:
        encoder = self.find_encoder()
        ensure_pitch(self.dataset, self.clips, workers)
        self.exported = export_pieces(
            self.dataset, self.clips, self.data_folder, self.layout, encoder, workers, pick_device
        )

    def _configure(self, settings: Settings) -> tuple[Schedule, list[str]]:
        options, per_epoch = self.options, self.steps_per_epoch(settings.batch_size)
        limits = [limit for limit in (options.max_steps, options.epochs and options.epochs * per_epoch) if limit]
        usual_epochs = 10 * math.ceil(min(self.most_epochs, self.usual_steps / per_epoch) / 10)
        steps = min(limits, default=usual_epochs * per_epoch)
        # A time limit can be met only at a save, so then they come often.
        usual_gap = (10 if settings.device == "cpu" else 200) * (1 if options.max_minutes else 5)
        gap = options.save_every * per_epoch if options.save_every else _dividing(steps, usual_gap)
        schedule = Schedule(per_epoch, steps, min(gap, steps))
        self.write_config(settings, schedule)
        return schedule, self.command(settings, schedule)

    def export(self, settings: Settings) -> ExportResult:
        command = self._configure(settings)[1]
        how = self.how_to_run(shown(command))
        files.write_text(self.data_folder / "HOW-TO-TRAIN.txt", how + "\n")
        return ExportResult(
            format=self.name,
            folder=str(self.work_folder),
            clips=len(self.exported.pieces),
            seconds=round(sum(piece.seconds for piece in self.exported.pieces), 2),
            notes=[
                *self.exported.notes,
                f"batch size {settings.batch_size}, for {settings.device}; --machine plans for another computer",
            ],
            command=command,
            next_step=how,
        )

    def train(self, settings: Settings) -> TrainResult:
        for note in self.exported.notes:
            console.say(f"{note}.")
        runs = self.dataset.run_folder(self.name)
        result = TrainResult(trainer=self.name, device=settings.device, folder=str(self.work_folder))
        deadline = time.time() + 60 * (self.options.max_minutes or math.inf)
        failed_batches: list[int] = []
        while True:
            schedule, command = self._configure(settings)
            result = replace(result, command=command)
            if self.options.dry_run:
                return replace(
                    result, dry_run=True, next_step=f"In {self.work_folder} it would run:\n  {shown(command)}"
                )
            model, done = self._newest_model(schedule)
            result = replace(result, resumed_from=done or None)
            if model and done >= schedule.steps:
                return replace(
                    result,
                    steps=done,
                    model=str(model),
                    stopped="it was there already; raise --max-steps or --epochs to go on",
                )
            started = time.time()
            console.say(
                f"Training {self.name} for {console.count(schedule.epochs, 'epoch')} of "
                f"{schedule.steps_per_epoch} steps. Log: {runs / 'train.log'}"
            )
            with self.launching(settings):
                outcome = self._launch(command, settings, schedule, done, deadline)
            killed = outcome.status == -9 and not outcome.stopped_by_us and not outcome.interrupted
            if not (outcome.out_of_memory or killed) or settings.batch_size == 1:
                break
            failed_batches.append(settings.batch_size)
            settings = replace(settings, batch_size=settings.batch_size // 2)
            console.warn(
                f"{self.name} ran out of memory. Starting it again with a batch size of {settings.batch_size}."
            )
        model, steps = self._newest_model(schedule)
        if outcome.interrupted:
            raise KeyboardInterrupt
        on_time = outcome.stopped_by_us and steps < schedule.steps
        if (
            not model
            or model.stat().st_mtime < started - 2
            or not (outcome.stopped_by_us or self._finished(outcome, steps, schedule))
        ):
            cause = (
                "ran out of memory even at a batch size of 1"
                if outcome.out_of_memory
                else "ended without writing its finished model"
            )
            raise VcprepError(
                f"{self.name} {cause}. Its last words, from {runs / 'train.log'}:\n  " + "\n  ".join(outcome.last_lines)
            )
        index = self.build_index()
        result = replace(result, steps=steps, model=str(model), index=str(index) if index else None)
        result = replace(result, stopped="the time was up" if on_time else "it reached its last step")
        extra = {"format": _SUMMARY_FORMAT, "batch_size": settings.batch_size, "out_of_memory_at": failed_batches}
        files.write_json(runs / "summary.json", asdict(result) | extra)
        return result

    @staticmethod
    def _finished(outcome: Outcome, steps: int, schedule: Schedule) -> bool:
        """The exit status says nothing (some exit 0 on failure), and a model saved before a crash is not the end."""
        crashed = outcome.out_of_memory or any("Error" in line for line in outcome.last_lines)
        return steps >= schedule.steps or not (crashed or outcome.status)

    def _newest_model(self, schedule: Schedule) -> tuple[Path | None, int]:
        with suppress(FileNotFoundError):  # the trainer may be pruning
            # Of two saved within one tick of the file system's clock, the finished one has the shorter name.
            if model := max(self.models(), key=lambda path: (path.stat().st_mtime, -len(path.name)), default=None):
                return model, self.step_of(model, schedule) or 0
        return None, 0

    def _launch(
        self, command: Sequence[str], settings: Settings, schedule: Schedule, done: int, deadline: float
    ) -> Outcome:
        def should_stop() -> bool:
            model, step = self._newest_model(schedule)
            saved_at = model.stat().st_mtime if model and model.exists() else 0
            due = saved_at > deadline or (step >= schedule.steps and not self.stops_itself)
            return bool(model) and due and time.time() - saved_at > _SETTLE_S

        return launch(
            command,
            self.work_folder,
            self.dataset.run_folder(self.name) / "train.log",
            # TTY_COMPATIBLE makes Rich draw its bar into a pipe, which is the only progress that one trainer gives.
            environment={"CUDA_VISIBLE_DEVICES": visible_card(settings), "TTY_COMPATIBLE": "1", "COLUMNS": "200"},
            steps=(done, schedule.steps),
            parse_step=lambda line: self.parse_step(line, schedule),
            should_stop=should_stop,
        )


def visible_card(settings: Settings) -> str:
    """The chosen card as CUDA_VISIBLE_DEVICES names it. For the CPU, one that does not exist: Windows drops ""."""
    if not settings.device.startswith("cuda"):
        return "99"
    index = int(settings.device.partition(":")[2] or 0)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return visible[index].strip() if index < len(visible) and visible[index].strip() else str(index)


def durations(paths: Sequence[Path]) -> list[float]:
    """The length of each readable audio file in someone's project."""
    found = []
    for path in paths:
        with suppress(OSError, soundfile.SoundFileError), open(path, "rb") as file:
            found.append(soundfile.info(file).duration)
    return found
