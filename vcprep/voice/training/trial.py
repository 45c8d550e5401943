"""Short real training steps for the tuner, in a child process that cannot outgrow its budget."""

import gc
import math
import os
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
import psutil

from vcprep.dataset.features import FeatureSet, Stored
from vcprep.runtime.context import Context
from vcprep.runtime.machine.limits import memory_bytes
from vcprep.runtime.machine.shortage import is_out_of_memory
from vcprep.runtime.parallel.executor import WorkerDiedError
from vcprep.runtime.parallel.local import WorkerProcess
from vcprep.runtime.temporary import scratch_folder
from vcprep.sizing.cost import Budget, Settings
from vcprep.tuning.search import RunTrial, Trial
from vcprep.voice.training.corpus import Corpus, Windows
from vcprep.voice.training.preparation import TrainingFeatures
from vcprep.voice.training.state import State
from vcprep.voice.vocoder import NEWEST

_CLIPS, _CLIP_FRAMES = 6, 500
_TIMED_S, _TIMED_ROUNDS = 1.2, 5
_LEAST_FREE_BYTES = 150 * 2**20


@contextmanager
def trial_runner(context: Context, dimensions: int) -> Iterator[RunTrial]:
    """Provide a function that times training steps on noise, which costs the same as real features."""
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        child: WorkerProcess | None = None

        def run(settings: Settings, budget: Budget) -> Trial:
            nonlocal child
            context.check()
            if child is None:
                context.say("Timing a few training steps. This is remembered for this machine.")
                child = stack.enter_context(closing(WorkerProcess({})))
            try:
                trial: Trial = child.call(partial(_run_trial, folder, dimensions, settings, budget))
            except WorkerDiedError:
                child, trial = None, Trial(settings, 0, short_of="RAM")
            return trial

        yield run


def noise_corpus(folder: Path, dimensions: int) -> Corpus:
    frames, content = FeatureSet(folder / "frames", Stored), FeatureSet(folder / "content", Stored)
    random = np.random.default_rng(0)
    digests = [f"{clip:020x}" for clip in range(_CLIPS)]
    for digest in digests:
        frames.save(digest, random.random((2 * _CLIP_FRAMES, NEWEST.columns), np.float32).astype(np.float16))
        content.save(digest, random.standard_normal((_CLIP_FRAMES, dimensions), np.float32).astype(np.float16))
    ones = np.ones(_CLIPS, np.int64)
    return Corpus(TrainingFeatures(frames, [content]), np.array(digests, "S"), _CLIP_FRAMES * ones, ones, 0 * ones)


class _RamGuard:
    """Watches RAM, and ends this process before the system has to swap or kill for it."""

    def __init__(self) -> None:
        self.limit_bytes, self.least_free_bytes, self.peak_bytes = math.inf, 0.0, 0
        threading.Thread(target=self._watch, daemon=True).start()

    def hold_to(self, budget: Budget, device: str) -> None:
        # A card's libraries map gigabytes that count as resident, but cost no RAM. There, what is left counts.
        own = device in ("cpu", "mps")
        self.limit_bytes, self.least_free_bytes = (budget.ram_bytes, 0) if own else (math.inf, _LEAST_FREE_BYTES)
        self.peak_bytes = 0

    def _watch(self) -> None:
        process = psutil.Process()
        while True:
            self.peak_bytes = max(self.peak_bytes, process.memory_info().rss)
            if self.is_over():
                os._exit(3)
            time.sleep(0.2 if self.least_free_bytes else 0.02)

    def is_over(self) -> bool:
        return self.peak_bytes > self.limit_bytes or 0 < self.least_free_bytes > memory_bytes()[1]


_guard = cache(_RamGuard)


def _run_trial(folder: Path, dimensions: int, settings: Settings, budget: Budget) -> Trial:
    guard = _guard()
    guard.hold_to(budget, settings.device)

    import torch

    from vcprep.voice.training.batches import batches
    from vcprep.voice.training.loop import new_network, set_up_torch
    from vcprep.voice.training.step import StepMode, Stepper

    device = torch.device(settings.device)
    set_up_torch(settings.threads, device)
    gc.collect()  # the last trial's tensors and graphs are held in a cycle
    card = getattr(torch, device.type) if device.type in ("cuda", "xpu") else None
    if card:
        index = device.index or 0
        free, total = card.mem_get_info(index)
        context_bytes = min(total - free - card.memory_reserved(index), 2**29)
        card.empty_cache()
        card.reset_peak_memory_stats(index)
        with suppress(AttributeError):  # a hard limit, where Windows would rather spill into RAM
            card.set_per_process_memory_fraction(min(1.0, max(0.0, budget.vram_bytes - context_bytes) / total), index)
    size, mode = settings.batch_size, StepMode.best_for(device)
    state = State(settings.model_size, [""], "", [], size, size, settings.precision, [], step=1)
    steps = 10 if mode.fused else 1  # between two waits: a card is as fast as in a real run only with work queued
    times: list[float] = []
    try:
        stepper = Stepper(new_network(settings.model_size, dimensions, 1), state, device, mode)
        with batches(Windows(noise_corpus(folder, dimensions), size), settings, 0, device) as upcoming:
            warm_up = 2 + settings.num_workers * settings.prefetch // steps  # until what was fetched ahead is used up
            while len(times) < warm_up + _TIMED_ROUNDS or sum(times[warm_up:]) < _TIMED_S:
                began = time.perf_counter()
                for seed in range(steps):
                    stepper.backward(next(upcoming), seed)
                    loss = stepper.update()
                loss.item()
                times.append(time.perf_counter() - began)
            workers = [child.memory_info().rss for child in psutil.Process().children()]
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        return Trial(settings, 0, short_of="VRAM" if card else "RAM")
    peak_bytes = card.max_memory_reserved(index) + context_bytes if card else guard.peak_bytes
    # The median ignores another program's hiccup. A loader delivers in bursts, so there only the mean is fair.
    round_s = (statistics.fmean if settings.num_workers else statistics.median)(times[warm_up:])
    return Trial(settings, steps * size / round_s, peak_bytes, max(workers, default=0))
