"""How long another trainer runs, and when it saves."""

import math
from dataclasses import dataclass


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
        """The epochs between saves. The last must be saved too, or a later run could not go on from it."""
        return dividing(self.epochs, max(1, round(self.save_steps / self.steps_per_epoch)))

    def should_restart_at(self, step: int, saved_step: int) -> bool:
        """Return whether redoing the unsaved steps costs less than going on to the next save, or to the end."""
        if saved_step > (self.epochs - 1) * self.steps_per_epoch:
            return False  # so-vits-svc-fork resumes at the next whole epoch, and there is none
        next_save = min(self.steps, saved_step + self.save_steps)
        return step - saved_step < next_save - step


def dividing(total: int, wanted: int) -> int:
    """Return the largest interval up to `wanted` that divides `total`, unless that means saving too often."""
    fitting = next(size for size in range(min(total, wanted), 0, -1) if total % size == 0)
    return fitting if 4 * fitting >= min(total, wanted) else min(total, wanted)
