"""The interface that the four other trainers stand behind, and what they share in being exported to and started."""

import math
import re
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import soundfile

from vcprep import console, files
from vcprep.dataset.names import slug
from vcprep.errors import UsageError, VcprepError
from vcprep.extraction.hub import EncoderSource
from vcprep.extraction.stage import PickDevice, ensure_pitch
from vcprep.machine.cards import visible_name
from vcprep.machine.record import Machine
from vcprep.parallel.executor import Workers
from vcprep.shell import shown
from vcprep.trainers.base import Trainer, TrainResult
from vcprep.trainers.contentvec import find_contentvec, is_stand_in
from vcprep.trainers.faults import refuse_broken
from vcprep.trainers.handover import HOW_TO, ExportResult, Reader, stand_in_warning
from vcprep.trainers.install import Install
from vcprep.trainers.monitor import card_index
from vcprep.trainers.pieces import Exported, Layout, export_pieces
from vcprep.trainers.saves import Save, newest
from vcprep.trainers.schedule import Schedule, plan_schedule
from vcprep.trainers.supervision import Supervision
from vcprep.tuning.config import read_config
from vcprep.tuning.cost import Settings
from vcprep.validation import validated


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
    def check_version(self) -> None:
        """Refuse an install that does not take what vcprep would give it."""

    @abstractmethod
    def write_config(self, settings: Settings, schedule: Schedule) -> None:
        """The file lists and the config, in `self.data_folder`."""

    @abstractmethod
    def command(self, settings: Settings, schedule: Schedule) -> list[str]:
        """To be run in `self.work_folder`."""

    @abstractmethod
    def instructions(self, reader: Reader, settings: Settings, schedule: Schedule) -> list[str]:
        """The steps from an export to a model, naming the versions that they are for."""

    @abstractmethod
    def parse_step(self, line: str, schedule: Schedule) -> int | None: ...

    @abstractmethod
    def models(self) -> list[Path]:
        """The model files that the trainer has written."""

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

    def has_finished(self, save: Save, status: int, schedule: Schedule) -> bool:
        """Whether a trainer that ended by itself got to the end. A model saved before a crash does not show that."""
        return status == 0 or save.step >= schedule.steps

    def environment(self, settings: Settings) -> dict[str, str]:
        # For the CPU, a card that does not exist: Windows drops a variable that is empty.
        return {"CUDA_VISIBLE_DEVICES": "99" if (index := card_index(settings)) is None else visible_name(index)}

    @property
    def planned_machine(self) -> Machine:
        return validated(Machine, read_config(self.dataset.root).machine, self.dataset.root / "config.json", "machine.")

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
        if self._stand_in and not self.options.allow_encoder_mismatch:
            raise VcprepError(
                f"{self.name} converts with ContentVec, so features from {self._stand_in} would train without "
                "complaint into a model that cannot be used. Leave --encoder out; or, for a test, add "
                "--allow-encoder-mismatch."
            )
        for path in self.options.pretrained or ():
            if not path.is_file():
                raise VcprepError(f"The pretrained weights {path} do not exist. Check the path.")
        if len({clip.speaker for clip in self.clips}) > self.most_speakers:
            raise VcprepError(
                f"{self.name} takes at most {self.most_speakers} speakers. Exclude some, or join them with --speaker."
            )
        if not self.destination:
            self.check_version()
            self.check_install()

    def check_install(self) -> None:
        refuse_broken(self.name, self.install, torchaudio=True)

    @property
    def _own_encoder_folder(self) -> Path | None:
        return self.work_folder / self.own_encoder if self.own_encoder else None

    @property
    def _stand_in(self) -> str | None:
        return self.options.encoder if is_stand_in(self.options.encoder, self._own_encoder_folder) else None

    def find_encoder(self) -> EncoderSource:
        return find_contentvec(self.name, self.options.encoder, self._own_encoder_folder)

    def prepare(self, settings: Settings, workers: Workers, pick_device: PickDevice) -> None:
        encoder = self.find_encoder()
        ensure_pitch(self.dataset, self.clips, workers)
        self.exported = export_pieces(
            self.dataset, self.clips, self.data_folder, self.layout, encoder, workers, pick_device
        )

    def configure(self, settings: Settings) -> tuple[Schedule, list[str]]:
        per_epoch = self.steps_per_epoch(settings.batch_size)
        usual_epochs = min(self.most_epochs, self.usual_steps / per_epoch)
        schedule = plan_schedule(self.options, per_epoch, usual_epochs, on_cpu=settings.device == "cpu")
        self.write_config(settings, schedule)
        return schedule, self.command(settings, schedule)

    def last_save(self, schedule: Schedule) -> Save | None:
        found = newest(self.models())
        return Save(found[0], self.step_of(found[0], schedule) or 0, found[1]) if found else None

    def export(self, settings: Settings) -> ExportResult:
        schedule, command = self.configure(settings)
        reader = Reader(self.planned_machine.os)
        how = reader.how_to(self.name, self.instructions(reader, settings, schedule), self._stand_in)
        files.write_text(self.data_folder / HOW_TO, how + "\n")
        return ExportResult(
            format=self.name,
            folder=str(self.work_folder),
            clips=len(self.exported.pieces),
            seconds=round(sum(piece.seconds for piece in self.exported.pieces), 2),
            notes=[
                *self.exported.notes,
                f"batch size {settings.batch_size}, for {settings.device}; --machine plans for another computer",
                f"the steps below are also in {self.data_folder / HOW_TO}",
            ],
            command=command,
            next_step=how,
        )

    def train(self, settings: Settings) -> TrainResult:
        for note in self.exported.notes:
            console.say(f"{note}.")
        schedule, command = self.configure(settings)
        result = TrainResult(trainer=self.name, device=settings.device, folder=str(self.work_folder), command=command)
        if self.options.dry_run:
            return replace(result, dry_run=True, next_step=f"In {self.work_folder} it would run:\n  {shown(command)}")
        if self._stand_in:
            result = replace(result, next_step=stand_in_warning(self._stand_in))
        if save := self.last_save(schedule):
            result = replace(result, resumed_from=save.step or None, steps=save.step, model=str(save.path))
            if save.step >= schedule.steps:
                return replace(result, stopped="it was there already; raise --max-steps or --epochs to go on")
        return Supervision(self, settings, result).run(schedule)


def durations(paths: Sequence[Path]) -> list[float]:
    """The length of each readable audio file in someone's project."""
    found = []
    for path in paths:
        with suppress(OSError, soundfile.SoundFileError), open(path, "rb") as file:
            found.append(soundfile.info(file).duration)
    return found
