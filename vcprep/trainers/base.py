"""The interface that every trainer stands behind."""

import sys
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import ClassVar

from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.diagnosis.project import Project
from vcprep.errors import UsageError
from vcprep.runtime import wording
from vcprep.runtime.context import Context
from vcprep.sizing.cost import Cost, Settings, Value
from vcprep.stages.features.precision import checked_precision
from vcprep.tuning.search import RunTrial


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    trainer_path: Path | None = None
    trainer_python: str | None = None
    encoder: str | None = None
    precision: str | None = None  # of the content features
    allow_encoder_mismatch: bool = False
    from_scratch: bool = False
    exclude_flagged: bool = False
    max_steps: int | None = None
    max_minutes: float | None = None
    dry_run: bool = False
    name: str | None = None
    model_rate: str | None = None
    pretrained: tuple[Path, ...] | None = None
    epochs: int | None = None
    save_every: int | None = None

    def __post_init__(self) -> None:
        for key, kind in (("trainer_path", Path), ("trainer_python", str), ("encoder", str)):  # callers give either
            if (value := getattr(self, key)) is not None:
                object.__setattr__(self, key, kind(value))
        object.__setattr__(self, "pretrained", tuple(map(Path, self.pretrained)) if self.pretrained else None)
        object.__setattr__(self, "precision", checked_precision(self.precision))
        for key in ("max_steps", "max_minutes", "epochs", "save_every"):
            if (value := getattr(self, key)) is not None and not value > 0:
                raise UsageError(f"--{key.replace('_', '-')} must be above 0, not {value}.")
        if self.pretrained and (self.from_scratch or len(self.pretrained) != 2):
            raise UsageError("--pretrained takes two files, G and D, and cannot go with --from-scratch.")


@dataclass(frozen=True, kw_only=True)
class TrainResult:
    trainer: str
    device: str
    steps: int = 0
    resumed_from: int | None = None
    stopped: str = ""  # why training ended
    model: str | None = None
    samples: list[str] = field(default_factory=list)
    index: str | None = None
    folder: str = ""  # where the trainer runs
    command: list[str] = field(default_factory=list)
    dry_run: bool = False
    next_step: str = ""

    def __str__(self) -> str:
        if self.dry_run:
            return f"Nothing was trained (--dry-run). {self.next_step}"
        resumed = f", going on from step {self.resumed_from:,}" if self.resumed_from else ""
        lines = [
            f"Trained {self.trainer} to {wording.count(self.steps, 'step')} on {self.device}{resumed}: {self.stopped}."
        ]
        lines += [f"Listen: {sample}" for sample in self.samples]
        lines += [self.next_step] if self.next_step else []
        lines += [f"Index: {self.index}"] if self.index else []
        return "\n".join([*lines, f"Model: {self.model}"])


class Trainer(ABC):
    name: ClassVar[str]
    unused_options: ClassVar[tuple[str, ...]] = ()

    def __init__(self, context: Context, dataset: Dataset, options: TrainOptions) -> None:
        self.check_options(options)
        self.context, self.dataset, self.options = context, dataset, options
        self.clips = kept_clips(dataset)

    @classmethod
    def check_options(cls, options: TrainOptions) -> None:
        for option in fields(options):
            if option.name in cls.unused_options and getattr(options, option.name):
                flag = option.name.replace("_", "-")
                raise UsageError(
                    f"--{flag} does not apply to the {cls.name} trainer. Leave it out, or name another with --trainer."
                )

    def python(self, *, required: bool) -> str:
        """The interpreter whose torch will train."""
        return sys.executable

    @abstractmethod
    def cost(self, model_size: str) -> Cost: ...

    def settled(self) -> dict[str, Value]:
        return {}

    def trials(self, model_size: str) -> AbstractContextManager[tuple[RunTrial, str] | None]:
        return nullcontext()

    def check(self) -> None:  # noqa: B027
        """Refuse, before any long work, what is known to fail."""

    @abstractmethod
    def prepare(self, settings: Settings) -> None:
        """Make everything that training reads."""

    @abstractmethod
    def train(self, settings: Settings) -> TrainResult: ...

    def project(self, settings: Settings | None) -> Project:
        """This dataset as the doctor sees it."""
        return Project(
            trainer=self.name,
            clip_seconds=[clip.duration for clip in self.clips],
            cost=self.cost(settings.model_size if settings else "small"),
            settings=settings,
            where=str(self.dataset.root / "config.json"),
            config_file=self.dataset.root / "config.json" if settings else None,
        )

    @classmethod
    def read_projects(cls, folder: Path) -> list[Project]:
        """Projects of this trainer's own making in a folder."""
        return []
