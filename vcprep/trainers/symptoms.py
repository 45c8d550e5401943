"""What is holding another trainer back, judged from readings alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from statistics import median
from typing import Literal, NamedTuple

from vcprep.runtime.files import GB
from vcprep.runtime.machine.readings import Reading, is_swapping

Symptom = Literal["swapping", "vram-spill", "card-waiting", "slowed"]

_FEWEST_STRETCHES = 3
_MEMORY_WINDOW_S, _PACE_WINDOW_S = 45, 120
_STALLED_S = 300  # no start, validation or save takes this long on a machine that is well
_FULL_CARD_BYTES = 0.25 * GB  # the driver starts to spill a little before the last byte
_WAITING_LOAD = 0.4
_SLOWED_TIMES = 3


class Sample(NamedTuple):
    step: int  # the last that the trainer has reported
    reading: Reading


@dataclass(frozen=True)
class Stretch:
    """The time between two reports of progress. However long a start, a validation or a save takes, it is one."""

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
        """A card that does not tell counts as busy."""
        return sum(1 if r.card_load is None else r.card_load for r in self.readings) / len(self.readings)


def symptoms(samples: Sequence[Sample], *, can_spill: bool) -> Iterator[tuple[Symptom, str]]:
    """What is wrong now, if anything. A cause hides its effects: swapping also idles the card and slows the steps."""
    if not samples:
        return
    *ended, current = _stretches(samples)
    trained = ended[1:]  # the first is the start
    recent = [current] if current.seconds > _STALLED_S else _window(trained[::-1], _MEMORY_WINDOW_S)
    if _mostly([stretch.swaps for stretch in recent]):
        rate = median(stretch.swapped_bytes_per_second for stretch in recent) / 2**20
        free_gb = median(stretch.ram_free_bytes for stretch in recent) / GB
        yield (
            "swapping",
            f"RAM is full ({free_gb:.1f} GB free), and {rate:.0f} MB a second go through swap{_at(recent)}.",
        )
    elif can_spill and _mostly([stretch.fills_card for stretch in recent]):
        yield (
            "vram-spill",
            f"The GPU's memory is full{_at(recent)}. Windows then uses ordinary RAM, several times slower.",
        )
    elif (recent := _window(trained[::-1], _PACE_WINDOW_S)) and not any(stretch.swaps for stretch in recent):
        early = _window(trained[: -len(recent)], _PACE_WINDOW_S)
        if _mostly([stretch.card_load < _WAITING_LOAD for stretch in recent]):
            load = median(stretch.card_load for stretch in recent)
            yield "card-waiting", f"The GPU is busy only {load:.0%} of the time{_at(recent)}."
        elif early and _step_seconds(recent) > _SLOWED_TIMES * _step_seconds(early):
            yield (
                "slowed",
                f"Training has slowed from {_step_seconds(early):.2g} to {_step_seconds(recent):.2g} s a step.",
            )


def seconds_per_step(samples: Sequence[Sample]) -> float | None:
    """The usual pace, without the start and the pauses."""
    trained = _stretches(samples)[1:-1]
    return _step_seconds(trained) if trained else None


def _stretches(samples: Sequence[Sample]) -> list[Stretch]:
    groups = [(step, [sample.reading for sample in group]) for step, group in groupby(samples, lambda s: s.step)]
    following = [step for step, _ in groups[1:] + groups[-1:]]
    return [Stretch(after - step, readings) for (step, readings), after in zip(groups, following, strict=True)]


def _window(stretches: Sequence[Stretch], seconds: float) -> Sequence[Stretch]:
    """The first few that are enough to judge by, or none. No single long pause can fill the time."""
    for count, total in enumerate(accumulate(min(s.seconds, seconds / _FEWEST_STRETCHES) for s in stretches), 1):
        if total >= seconds:
            return stretches[:count]
    return []


def _mostly(verdicts: Sequence[bool]) -> bool:
    return bool(verdicts) and sum(verdicts) >= 0.75 * len(verdicts)


def _step_seconds(stretches: Sequence[Stretch]) -> float:
    return median(stretch.seconds / stretch.steps for stretch in stretches)


def _at(stretches: Sequence[Stretch]) -> str:
    if not stretches[0].steps:
        return f", with no progress reported for {stretches[0].seconds / 60:.0f} minutes"
    return f", at {_step_seconds(stretches):.3g} s a step"
