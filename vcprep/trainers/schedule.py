"""How long another trainer runs, and when it saves."""

import math
from dataclasses import dataclass

from vcprep.trainers.base import Options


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

    def should_restart_at(self, step: int, saved_step: int) -> bool:
        """Whether doing the unsaved steps again costs less than crawling on to the next save, or to the end."""
        if saved_step > (self.epochs - 1) * self.steps_per_epoch:
            return False  # so-vits-svc-fork resumes at the next whole epoch, and there is none
        next_save = min(self.steps, saved_step + self.save_steps)
        return step - saved_step < next_save - step


def plan_schedule(options: Options, steps_per_epoch: int, usual_epochs: float, *, on_cpu: bool) -> Schedule:
    limits = [limit for limit in (options.max_steps, options.epochs and options.epochs * steps_per_epoch) if limit]
    steps = min(limits, default=10 * math.ceil(usual_epochs / 10) * steps_per_epoch)
    # A time limit can be met only at a save, so then they come often.
    usual_gap = (10 if on_cpu else 200) * (1 if options.max_minutes else 5)
    gap = options.save_every * steps_per_epoch if options.save_every else _dividing(steps, usual_gap)
    return Schedule(steps_per_epoch, steps, min(gap, steps))


def _dividing(total: int, wanted: int) -> int:
    """The interval up to `wanted` whose multiples reach `total` exactly, unless that means saving too often."""
    fitting = next(size for size in range(min(total, wanted), 0, -1) if total % size == 0)
    return fitting if 4 * fitting >= min(total, wanted) else min(total, wanted)
