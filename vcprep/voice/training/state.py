"""The state of a run, apart from tensors, that a checkpoint needs for it to resume exactly."""

from dataclasses import dataclass, field
from typing import Any, TypedDict

from vcprep.runtime.names import fingerprint
from vcprep.voice.vocoder import NEWEST

INTERRUPTED, UNFINISHED = "it was interrupted", "it is still running, or was killed"
_MODEL_STEPS = (1000, 1250, 1600, 2000, 2500, 3200, 4000, 5000, 6400, 8000)  # and ten times these, and so on


def data_key_of(digests: set[str]) -> str:
    return fingerprint("".join(sorted(digests)))


@dataclass(frozen=True)
class LearningSchedule:
    peak_rate: float = 3e-3
    warm_up_steps: int = 30
    decay_from_step: int = 300  # then as the inverse square root
    averaging: float = 8.0  # the EMA spans about 1 / this of the run so far
    patience_steps: int = 1500  # or half the run so far, if that is more

    def rate_at(self, step: int) -> float:
        return self.peak_rate * min(1.0, step / self.warm_up_steps, (self.decay_from_step / step) ** 0.5)


class Recovery(TypedDict):
    step: int
    event: str
    message: str


@dataclass
class State:
    model_size: str
    speakers: list[str]
    encoder_key: str
    held_out: list[str]  # digests
    effective_batch: int  # items per step, over all processes
    micro_batch: int  # items on the device at once
    precision: str
    configured: list[Any]  # the batch size and precision that the two above were derived from
    schedule: LearningSchedule = field(default_factory=LearningSchedule)
    vocoder: int = NEWEST.version
    head_start_steps: int = 0  # taken on a few minutes of the clips, before the others have their features
    step: int = 0
    loss_scale: float = 1024.0
    bad_steps: int = 0  # in a row
    skipped_steps: int = 0
    best_step: int = 0
    best_loss: float | None = None
    data_key: str = ""
    data_since_step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    events: list[Recovery] = field(default_factory=list)

    @property
    def began_in_format_1(self) -> bool:
        """Such a run resumes as it began: in fp32 on a CPU, and with no extra dropout for little speech."""
        return self.vocoder == 1

    @property
    def validation_is_due(self) -> bool:
        """Validation goes by step, so that where a run ends does not depend on the machine's speed."""
        return self.step % (100 if self.step < 2000 else 250 if self.step < 10_000 else 1000) == 0

    @property
    def model_is_due(self) -> bool:
        """Models to compare are kept at ever wider steps, so that even a very long run leaves only a few dozen."""
        if self.step < 1000:
            return self.step in (100, 200, 400, 600, 800)
        return self.step / 10 ** (len(str(self.step)) - 4) in _MODEL_STEPS

    @property
    def patience_ends(self) -> int:
        """The step by which the held-out loss has stopped improving, unless it falls again before."""
        since = max(self.best_step, self.data_since_step)
        return max(since + self.schedule.patience_steps, 2 * since)
