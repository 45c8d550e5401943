"""What vcprep must be told of another trainer: where it is, what it reads, how it is started and what it saves."""

import math
import re
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import soundfile

from vcprep.errors import UsageError, VcprepError
from vcprep.exports.contentvec import find_contentvec, is_stand_in
from vcprep.exports.handover import Reader
from vcprep.exports.pieces import Exported, Layout
from vcprep.exports.schedule import Schedule, dividing
from vcprep.models.hub import EncoderSource
from vcprep.runtime.machine.cards import visible_name
from vcprep.runtime.machine.record import Machine
from vcprep.runtime.names import slug
from vcprep.runtime.validation import validated
from vcprep.sizing.cost import Settings
from vcprep.trainers.base import Trainer, TrainOptions
from vcprep.trainers.faults import refuse_broken
from vcprep.trainers.install import Install
from vcprep.trainers.monitor import card_index
from vcprep.trainers.saves import Save, newest
from vcprep.tuning.config import read_config


class Adapter(Trainer):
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
        return self.default_name()

    def default_name(self) -> str:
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
        return find_contentvec(self.context, self.name, self.options.encoder, self._own_encoder_folder)

    def configure(self, settings: Settings) -> tuple[Schedule, list[str]]:
        per_epoch = self.steps_per_epoch(settings.batch_size)
        usual_epochs = min(self.most_epochs, self.usual_steps / per_epoch)
        schedule = plan_schedule(self.options, per_epoch, usual_epochs, on_cpu=settings.device == "cpu")
        self.write_config(settings, schedule)
        return schedule, self.command(settings, schedule)

    def last_save(self, schedule: Schedule) -> Save | None:
        found = newest(self.models())
        return Save(found[0], self.step_of(found[0], schedule) or 0, found[1]) if found else None


def plan_schedule(options: TrainOptions, steps_per_epoch: int, usual_epochs: float, *, on_cpu: bool) -> Schedule:
    limits = [limit for limit in (options.max_steps, options.epochs and options.epochs * steps_per_epoch) if limit]
    steps = min(limits, default=10 * math.ceil(usual_epochs / 10) * steps_per_epoch)
    # A time limit can be met only at a save, so then they come often.
    usual_gap = (10 if on_cpu else 200) * (1 if options.max_minutes else 5)
    gap = options.save_every * steps_per_epoch if options.save_every else dividing(steps, usual_gap)
    return Schedule(steps_per_epoch, steps, min(gap, steps))


def durations(paths: Sequence[Path]) -> list[float]:
    """The length of each readable audio file in someone's project."""
    found = []
    for path in paths:
        with suppress(OSError, soundfile.SoundFileError), open(path, "rb") as file:
            found.append(soundfile.info(file).duration)
    return found
