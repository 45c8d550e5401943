"""Find an external trainer's bottleneck from readings of memory, GPU load and progress."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from statistics import median
from typing import Literal, NamedTuple

from vcprep.runtime.files import GB
from vcprep.runtime.machine.readings import Reading, is_swapping

Bottleneck = Literal["swapping", "vram-spill", "card-waiting", "slowed"]

_FEWEST_INTERVALS = 3
_MEMORY_WINDOW_S, _PACE_WINDOW_S = 45, 120
_STALLED_S = 300  # no start, validation or save takes this long on a healthy machine
_FULL_CARD_BYTES = 0.25 * GB  # the driver starts to spill a little before the last byte
_WAITING_LOAD = 0.4
_SLOWED_TIMES = 3


class Sample(NamedTuple):
    step: int  # the last that the trainer has reported
    reading: Reading


@dataclass(frozen=True)
class Interval:
    """The readings between two reports of progress. A start, a validation or a save is one interval, however long."""

    steps: int
    readings: list[Reading]

    @property
    def seconds(self) -> float:
        return sum(reading.seconds for reading in self.readings)

    @property
    def swapped_bytes_per_second(self) -> float:
        return sum(reading.swapped_bytes or 0 for reading in self.readings) / self.seconds

    @property
    def ram_free_bytes(self) -> float:
        return median(reading.ram_free_bytes for reading in self.readings)

    @property
    def swaps(self) -> bool:
        return is_swapping(self.swapped_bytes_per_second, self.ram_free_bytes)

    @property
    def fills_card(self) -> bool:
        return all(r.vram_free_bytes is not None and r.vram_free_bytes < _FULL_CARD_BYTES for r in self.readings)

    @property
    def card_load(self) -> float:
        """The mean GPU load. A GPU that reports none counts as busy."""
        return sum(1 if r.card_load is None else r.card_load for r in self.readings) / len(self.readings)


def find_bottleneck(samples: Sequence[Sample], *, can_spill: bool) -> tuple[Bottleneck, str] | None:
    """Return the current bottleneck and its description. Causes come first: swapping also idles the GPU."""
    if not samples:
        return None
    *ended, current = _intervals(samples)
    trained = ended[1:]  # the first is the start
    recent = [current] if current.seconds > _STALLED_S else _window(trained[::-1], _MEMORY_WINDOW_S)
    if _mostly([interval.swaps for interval in recent]):
        rate = median(interval.swapped_bytes_per_second for interval in recent) / 2**20
        free = median(interval.ram_free_bytes for interval in recent) / GB
        return (
            "swapping",
            f"RAM is full ({free:.1f} GB free), and {rate:.0f} MB a second go through swap{_pace_text(recent)}.",
        )
    if can_spill and _mostly([interval.fills_card for interval in recent]):
        effect = "Windows then uses ordinary RAM, several times slower."
        return "vram-spill", f"The GPU's memory is full{_pace_text(recent)}. {effect}"
    recent = _window(trained[::-1], _PACE_WINDOW_S)
    if not recent or any(interval.swaps for interval in recent):
        return None
    if _mostly([interval.card_load < _WAITING_LOAD for interval in recent]):
        load = median(interval.card_load for interval in recent)
        return "card-waiting", f"The GPU is busy only {load:.0%} of the time{_pace_text(recent)}."
    early = _window(trained[: -len(recent)], _PACE_WINDOW_S)
    if early and (now_s := _step_seconds(recent)) > _SLOWED_TIMES * (before_s := _step_seconds(early)):
        return "slowed", f"Training has slowed from {before_s:.2g} to {now_s:.2g} s a step."
    return None


def seconds_per_step(samples: Sequence[Sample]) -> float | None:
    """Return the median time of a step, leaving out the start."""
    trained = _intervals(samples)[1:-1]
    return _step_seconds(trained) if trained else None


def _intervals(samples: Sequence[Sample]) -> list[Interval]:
    groups = [(step, [sample.reading for sample in group]) for step, group in groupby(samples, lambda s: s.step)]
    following = [step for step, _ in groups[1:] + groups[-1:]]
    return [Interval(after - step, readings) for (step, readings), after in zip(groups, following, strict=True)]


def _window(intervals: Sequence[Interval], seconds: float) -> Sequence[Interval]:
    """Return the first intervals that cover `seconds`, or none. A long pause counts for only part of that time."""
    for count, total in enumerate(accumulate(min(s.seconds, seconds / _FEWEST_INTERVALS) for s in intervals), 1):
        if total >= seconds:
            return intervals[:count]
    return []


def _mostly(verdicts: Sequence[bool]) -> bool:
    return bool(verdicts) and sum(verdicts) >= 0.75 * len(verdicts)


def _step_seconds(intervals: Sequence[Interval]) -> float:
    return median(interval.seconds / interval.steps for interval in intervals)


def _pace_text(intervals: Sequence[Interval]) -> str:
    if not intervals[0].steps:
        return f", with no progress reported for {intervals[0].seconds / 60:.0f} minutes"
    return f", at {_step_seconds(intervals):.3g} s a step"
