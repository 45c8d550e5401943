"""A training project as the doctor sees it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vcprep.runtime import wording
from vcprep.sizing.cost import Cost, Settings, Value


@dataclass(frozen=True, kw_only=True)
class Project:
    trainer: str
    clip_seconds: list[float]
    cost: Cost
    settings: Settings | None  # None where the batch size is not written down
    where: str  # the file or control that holds the settings
    config_file: Path | None = None  # JSON with the settings under "train", where the trainer obeys one
    has_switches: bool = False  # that file has "fp16_run" and "bf16_run", in place of "precision"
    used_s: tuple[float, float] = (0, math.inf)  # clips outside are dropped
    cropped_over_s: float = math.inf

    def spelt(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """Settings as its config file has them."""
        if not (self.has_switches and "precision" in values):
            return dict(values)
        switches = {f"{half}_run": values["precision"] == half for half in ("fp16", "bf16")}
        return {key: value for key, value in values.items() if key != "precision"} | switches

    def __str__(self) -> str:
        clips = wording.count(len(self.clip_seconds), "clip")
        return f"{self.trainer}, {clips}, {wording.span(sum(self.clip_seconds))}"
