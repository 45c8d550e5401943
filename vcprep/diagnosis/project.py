"""A training project's clips, settings and costs, whichever trainer it is for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vcprep.runtime import wording
from vcprep.sizing.cost import Cost, Settings, Value

Range = tuple[float, float]  # at best, at worst


@dataclass(frozen=True)
class Workload:
    """The arithmetic and the fixed delays of a trainer's steps."""

    item_gflop: float  # forward and backward, however long the clip is
    gflop_per_audio_s: float = 0
    longest_s: float = math.inf
    pads_to_longest: bool = False
    shortest_step_s: Range = (0.1, 0.3)  # launching a step's kernels takes this long, however fast the card
    between_epochs_s: Range = (0.5, 3)


@dataclass(frozen=True, kw_only=True)
class Project:
    trainer: str
    clip_seconds: list[float]
    cost: Cost
    workload: Workload | None = None  # None for the built-in trainer, whose size gives it
    settings: Settings | None  # None where the batch size is not written down
    where: str  # the file or control that holds the settings
    config_file: Path | None = None  # JSON with the settings under "train", where the trainer obeys one
    has_precision_flags: bool = False  # that file has "fp16_run" and "bf16_run", in place of "precision"
    used_s: tuple[float, float] = (0, math.inf)  # clips outside are dropped
    cropped_over_s: float = math.inf

    def config_entries(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """Translate settings into the keys and values of this project's config file."""
        if not (self.has_precision_flags and "precision" in values):
            return dict(values)
        switches = {f"{half}_run": values["precision"] == half for half in ("fp16", "bf16")}
        return {key: value for key, value in values.items() if key != "precision"} | switches

    def __str__(self) -> str:
        clips = wording.count(len(self.clip_seconds), "clip")
        return f"{self.trainer}, {clips}, {wording.span(sum(self.clip_seconds))}"
