"""A training project as the doctor sees it."""

import math
from dataclasses import dataclass
from pathlib import Path

from vcprep import console
from vcprep.tuning.cost import Cost, Settings


@dataclass(frozen=True, kw_only=True)
class Project:
    trainer: str
    clip_seconds: list[float]
    cost: Cost
    settings: Settings | None  # None where the batch size is not written down
    where: str  # the file or control that holds the settings
    config_file: Path | None = None  # JSON with the settings under "train", where the trainer obeys one
    used_s: tuple[float, float] = (0, math.inf)  # clips outside are dropped
    cropped_over_s: float = math.inf

    def __str__(self) -> str:
        clips = console.count(len(self.clip_seconds), "clip")
        return f"{self.trainer}, {clips}, {console.span(sum(self.clip_seconds))}"
