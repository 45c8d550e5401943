"""The `Trainer` protocol, with its options and results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from vcprep.dataset.records import Clip
from vcprep.errors import UsageError
from vcprep.runtime import StrPath, wording
from vcprep.runtime.context import Context
from vcprep.sizing.cost import Settings
from vcprep.stages.features.precision import checked_precision
from vcprep.tuning.tuner import Tunable


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    trainer_path: StrPath | None = None
    trainer_python: StrPath | None = None
    encoder: StrPath | None = None
    precision: str | None = None  # of the content features
    allow_encoder_mismatch: bool = False
    from_scratch: bool = False
    exclude_flagged: bool = False
    max_steps: int | None = None
    max_minutes: float | None = None
    dry_run: bool = False
    name: str | None = None
    model_rate: str | None = None
    pretrained: Sequence[StrPath] | None = None
    epochs: int | None = None
    save_every: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "precision", checked_precision(self.precision))
        for key in ("max_steps", "max_minutes", "epochs", "save_every"):
            if (value := getattr(self, key)) is not None and not value > 0:
                raise UsageError(f"--{key.replace('_', '-')} must be above 0, not {value}.")
        if self.pretrained and (self.from_scratch or len(self.pretrained) != 2):
            raise UsageError("--pretrained takes two files, G and D, and cannot go with --from-scratch.")

    @property
    def encoder_name(self) -> str | None:
        return str(self.encoder) if self.encoder else None

    @property
    def has_limit(self) -> bool:
        return bool(self.max_steps or self.max_minutes or self.epochs)

    @property
    def weights(self) -> list[Path]:
        return list(map(Path, self.pretrained or ()))


@dataclass(frozen=True, kw_only=True)
class TrainResult:
    trainer: str
    device: str
    steps: int = 0
    resumed_from: int | None = None
    stopped: str = ""  # why training ended
    model: str | None = None
    verdict: str = ""  # which checkpoint is used, and whether more training would help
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
        lines += [self.verdict] if self.verdict else []
        lines += [f"Listen: {sample}" for sample in self.samples]
        lines += [self.next_step] if self.next_step else []
        lines += [f"Index: {self.index}"] if self.index else []
        return "\n".join([*lines, f"Model: {self.model}"])


class Checkpoint(NamedTuple):
    path: Path
    step: int
    epoch: int | None = None  # where the trainer saves by epochs
    saved_at: float = 0  # the file's modification time; set only for an external trainer


class Trainer(Tunable, Protocol):
    """A trainer bound to one dataset."""

    context: Context
    clips: list[Clip]

    def python(self, *, required: bool) -> str:
        """Return the interpreter that will train. Unless `required`, vcprep's own stands in for a missing one."""

    def check(self) -> None:
        """Raise, before any long work, if training is known to fail."""

    def prepare(self, settings: Settings) -> None:
        """Make everything that training reads."""

    def train(self, settings: Settings) -> TrainResult:
        """Train, resuming from the last checkpoint if there is one."""

    def checkpoints(self) -> list[Checkpoint]:
        """List the complete checkpoints, oldest first."""
