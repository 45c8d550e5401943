"""Improve an estimate by short trials. The trials come through a function, so the choosing stays pure."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from vcprep.errors import VcprepError
from vcprep.runtime import wording
from vcprep.sizing.cost import Budget, Settings
from vcprep.sizing.estimate import MOST_WORKERS, Plan

NEAR_BEST = 0.97


@dataclass(frozen=True)
class Trial:
    settings: Settings
    items_per_second: float  # 0 if it broke the budget
    peak_bytes: float = 0  # on the training device, apart from the dataset
    worker_bytes: float = 0  # the RAM of each loader worker
    short_of: Literal["RAM", "VRAM"] = "RAM"  # if it broke the budget


# Returns None when the time for trials is up.
RunTrial = Callable[[Settings, Budget], Trial | None]


def smallest_near_best(trials: Sequence[Trial]) -> Trial:
    """Return the first of `trials`, which go from small to large, that is nearly as fast as the best.

    A small setting leaves room for other programs, and takes more steps.
    """
    best = max(trial.items_per_second for trial in trials)
    return next(trial for trial in trials if trial.items_per_second >= NEAR_BEST * best)


def doublings(low: int, high: int) -> list[int]:
    values = [low * 2**power for power in range(high.bit_length()) if low * 2**power < high]
    return [*(value for value in values if value <= 0.8 * high), high]


def needs_no_trials(plan: Plan) -> bool:
    """Whether a sweep has little to gain, and the estimate could be wrong by half and still fit."""
    is_roomy = 2 * plan.cost.ram_bytes(plan.settings) < plan.budget.ram_bytes
    return plan.settings.device == "cpu" and plan.settings.data_on_device and is_roomy


def measure(plan: Plan, run_trial: RunTrial) -> tuple[list[Trial], Trial | None]:
    """Sweep one setting at a time, changing `plan`. Return every trial, and the one that was chosen."""
    sweep: list[Trial] = []
    chosen: Trial | None = None

    def vary(key: str, values: Iterable[int]) -> None:
        nonlocal chosen
        trials: list[Trial] = []
        for value in values:
            change: dict[str, Any] = {key: value}
            trial = run_trial(replace(plan.settings, **change), plan.budget)
            if trial is None:
                if trials and smallest_near_best(trials) is trials[-1] and value <= getattr(plan.settings, key):
                    return  # still gaining when the time was up, so the estimate is the better guess
                break
            sweep.extend([] if trial in sweep else [trial])
            if not trial.items_per_second:
                if not trials and key == "batch_size":
                    allowed = plan.budget.vram_bytes if trial.short_of == "VRAM" else plan.budget.ram_bytes
                    raise VcprepError(
                        f"A trial at batch size {value} outgrew the {wording.size(allowed)} of {trial.short_of} "
                        "that are to be had. Close other programs, or choose a smaller model (--preset cpu)."
                    )
                break
            trials.append(trial)
            if len(trials) > 2 and trials.index(smallest_near_best(trials)) < len(trials) - 2:
                break  # two steps up have brought nothing
        if trials:
            chosen = smallest_near_best(trials)
            tried = ", ".join(str(getattr(trial.settings, key)) for trial in trials)
            why = f"The smallest of {tried} within {1 - NEAR_BEST:.0%} of the best speed measured."
            if key == "batch_size" and chosen.settings.batch_size == plan.settings.batch_size:
                why = f"The fastest of {tried}. {plan.reasons[key]}"
            plan.choose(key, getattr(chosen.settings, key), why, measured=True)

    def affordable_workers() -> Iterable[int]:
        yield 0
        for count in doublings(1, min(MOST_WORKERS, max(1, plan.cores - 1))):
            worker_bytes = max((trial.worker_bytes for trial in sweep), default=0) or plan.cost.worker_bytes
            if not replace(plan, cost=replace(plan.cost, worker_bytes=worker_bytes)).shortfall(num_workers=count):
                yield count

    largest = plan.settings.batch_size
    vary("batch_size", doublings(max(1, min(4, largest // 4)), largest))
    if plan.settings.device == "cpu" and plan.cores > 1:
        vary("threads", doublings(max(1, min(4, plan.cores // 4)), plan.cores))
    if not plan.settings.data_on_device:
        vary("num_workers", affordable_workers())
        if plan.settings.num_workers:
            vary("prefetch", [depth for depth in (2, 4) if not plan.shortfall(prefetch=depth)])
    if chosen:  # a process never gives memory back, so only the rising sweep of batch sizes shows true peaks
        first = next(trial for trial in sweep if trial.settings.batch_size == plan.settings.batch_size)
        chosen = replace(chosen, peak_bytes=first.peak_bytes)
    return sweep, chosen
