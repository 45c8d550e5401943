"""Cache trials for each machine and model, so that only the first tuning takes time."""

import math
import time
from contextlib import suppress
from dataclasses import replace

from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.cache import cache_file
from vcprep.sizing.cost import Budget, Settings
from vcprep.tuning.search import RunTrial, Trial

_FORMAT = 2  # of the file, and of the step that was timed
_TRIALS_S = 40


def _read_cache(identity: str) -> files.JsonObject:
    with suppress(VcprepError):
        return files.read_json(cache_file(f"trials-{_FORMAT}", identity))
    return {}


def was_swept(identity: str) -> bool:
    return len(_read_cache(identity)) > 2


def cached_trials(run_trial: RunTrial, identity: str, *, remeasure: bool = False) -> RunTrial:
    """Wrap a trial function with a cache on disk, and with the time limit for new trials."""
    path, known = cache_file(f"trials-{_FORMAT}", identity), {} if remeasure else _read_cache(identity)
    deadline = math.inf

    def run(settings: Settings, budget: Budget) -> Trial | None:
        nonlocal deadline
        key = repr(replace(settings, max_steps=1, processes=1))
        if key in known and known[key][1] <= budget.device_bytes:
            return Trial(settings, *known[key])
        trial = run_trial(settings, budget) if time.monotonic() < deadline else None
        # From the end of the first, which also imports torch and starts the card: a minute, on a cold laptop.
        deadline = min(deadline, time.monotonic() + _TRIALS_S)
        if trial and trial.items_per_second:  # a failure depends on today's budget
            known[key] = [trial.items_per_second, trial.peak_bytes, trial.worker_bytes]
            with suppress(OSError):  # a read-only home folder costs only time
                files.write_json(path, known)
        return trial

    return run
