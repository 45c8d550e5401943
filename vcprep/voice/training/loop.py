"""The training loop: steps, validation, checkpoints, and knowing when to stop."""

import copy
import math
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch

from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context, Meter
from vcprep.runtime.machine.shortage import is_out_of_memory
from vcprep.runtime.machine.signals import interruptible
from vcprep.runtime.output_folder import OutputFolder
from vcprep.voice.model.archive import MODEL_FILE
from vcprep.voice.model.network import RANDOM_LOCK, Network, shape_of
from vcprep.voice.model.sizes import SIZES, Size
from vcprep.voice.model.voice import tensors_under
from vcprep.voice.training.batches import Batch, batches
from vcprep.voice.training.checkpoints import load_checkpoint, save_checkpoint
from vcprep.voice.training.corpus import Windows
from vcprep.voice.training.learner import Learner
from vcprep.voice.training.outputs import LossCurve, TensorBoardLog, voice_of, write_samples
from vcprep.voice.training.plan import TrainingPlan
from vcprep.voice.training.ranks import SINGLE_PROCESS, Ranks
from vcprep.voice.training.state import INTERRUPTED, UNFINISHED, State
from vcprep.voice.training.statistics import corpus_statistics
from vcprep.voice.training.step import StepMode, Stepper
from vcprep.voice.training.validation import Validator
from vcprep.voice.training.watch import Monitor
from vcprep.voice.vocoder import NEWEST

SAVE_EVERY_S = 120.0
STEPS_AHEAD = 50  # queued on a card before the host asks for their losses; validation falls on multiples of it
_SUMMARY_FORMAT = 1


class RunResult(NamedTuple):
    steps: int
    minutes: float
    stopped: str  # UNFINISHED at a pause
    model: Path
    samples: list[Path]


class Evaluation(Protocol):
    """Scores the models that the loop hands it, and keeps the best as the model file."""

    output: OutputFolder
    spent_s: float

    def add(self, step: int, model: bytes, loss: float) -> None: ...

    def poll(self, *, is_last: bool = False) -> None:
        """Score what there is time for."""

    def has_stopped_improving(self, state: State) -> bool: ...

    def summary(self) -> files.JsonObject:
        """Return the chosen model's step and samples, for summary.json."""


def new_network(
    model_size: str, dimensions: int, speakers: int, vocoder: int = NEWEST.version, size: Size | None = None
) -> Network:
    """Build a network with seeded weights. `size` overrides the dropout and augmentation of `model_size`."""
    size = size or SIZES[model_size]
    with RANDOM_LOCK:
        torch.manual_seed(0)
        return Network(shape_of(model_size, dimensions, speakers, vocoder), size.dropout, detunes=size.varied)


def set_up_torch(threads: int, device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        torch.backends.cuda.matmul.allow_tf32 = True  # Muon's products are in fp32 whatever the precision
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # fading momenta become denormal numbers, which a CPU handles a hundred times slower


class Run:
    def __init__(
        self, context: Context, plan: TrainingPlan, ranks: Ranks = SINGLE_PROCESS, evaluation: Evaluation | None = None
    ) -> None:
        """Only rank 0 is given an evaluation, and a context that reports progress."""
        self.evaluation, self._last_step = evaluation, plan.max_steps or sys.maxsize
        self.context, self.plan, self.state, self.ranks = context, plan, plan.state, ranks
        self.device = ranks.device(plan.settings.device)
        self.monitor = Monitor(context, self.device)
        set_up_torch(plan.settings.threads, self.device)
        size, vocoder = SIZES[self.state.model_size], self.state.vocoder
        self._size = size if self.state.began_in_format_1 else size.trained_on(plan.training.lengths.sum() / 50)
        network = new_network(self.state.model_size, plan.dimensions, len(self.state.speakers), vocoder, self._size)
        stored = load_checkpoint(plan.checkpoint)[1] if plan.checkpoint else {}
        if stored:
            network.load_state_dict(tensors_under(stored, "network"))
        statistics = corpus_statistics(plan.training)
        statistics.apply(network.state_dict(), is_new=not stored)
        mode = StepMode.best_for(self.device)
        self.stepper = Stepper(network, self.state, self.device, mode, ranks.average if ranks.world_size > 1 else None)
        self.learner = Learner(context, self.stepper)
        if stored:
            self.stepper.ema.load_state_dict(tensors_under(stored, "average"))
            statistics.apply(self.stepper.ema.state_dict(), is_new=False)
        self.stepper.load_moments(stored)
        self.first_step = self._saved_step = self.state.step
        self._elapsed_s = 0.0
        self._model_step: int | None = None  # of the last model that was handed over
        # Whoever asks more of a voice that has stopped improving gets all that they ask for.
        self._had_stopped = bool(evaluation and evaluation.has_stopped_improving(self.state))
        self._curve = LossCurve(plan.run / "summary.json", self.first_step)

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self.stepper.ema, self.plan.held_out, self.device, graphs=self.stepper.mode.graphs)

    def train(self) -> RunResult | None:
        """Train until there is a reason to stop. Only rank 0 saves and returns a result."""
        try:
            with interruptible() as self._stop_asked:
                stopped = self._loop()
                self.ranks.check_agreement(self.stepper.network)
                return self._save(self.evaluation, stopped) if self.evaluation else None
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise VcprepError(
                f"{self.device} ran out of memory outside a training step. Close other programs, or set "
                '"data_on_device" to false in config.json. Training goes on from the last checkpoint.'
            ) from None

    def _loop(self) -> str:
        plan, state, ranks = self.plan, self.state, self.ranks
        if state.step >= self._last_step:
            return "it was there already; raise --max-steps to go on"
        if ranks.all_reduce_max(self._had_stopped and not (plan.max_steps or plan.max_minutes)):
            return "it had stopped improving already; give --max-minutes to go on all the same"
        windows = Windows(
            plan.training, state.effective_batch, ranks.rank, ranks.world_size, stretched=self._size.varied
        )
        limit_s, losses = 60 * (plan.max_minutes or math.inf), list[float]()
        with (
            batches(windows, plan.settings, state.step, self.device) as upcoming,
            closing(TensorBoardLog(plan.run / "logs")) as tensorboard,
            self.context.progress("Training", plan.max_steps or state.patience_ends, state.step) as meter,
        ):
            began = time.monotonic()
            save_at = began + SAVE_EVERY_S
            while True:
                for step, loss in enumerate(latest := self._take_steps(upcoming), state.step - len(latest) + 1):
                    losses += [loss] if math.isfinite(loss) else []
                    if ranks.is_main and losses and (step % 10 == 0 or step < 10):
                        mean = float(np.mean(losses[-10:]))
                        tensorboard.add(step, loss_train=mean, rate=state.schedule.rate_at(step))
                        self._curve.add(step, mean)
                elapsed_s = self._elapsed_s = time.monotonic() - began
                if self.evaluation:
                    self._show(meter, losses, elapsed_s, limit_s)
                    if state.validation_is_due:
                        tensorboard.add(state.step, loss_validation=self._validate(losses))
                        losses = losses[-10:]
                    self._evaluate(self.evaluation)
                    self.monitor.poll()
                if reason := self._reason_to_stop(out_of_time=elapsed_s >= limit_s):
                    return reason
                if self.evaluation and time.monotonic() >= save_at:
                    self._save(self.evaluation, UNFINISHED)
                    save_at = time.monotonic() + SAVE_EVERY_S

    def _reason_to_stop(self, *, out_of_time: bool) -> str:
        """Return why training must end now, or "". All ranks agree on it, and a later reason outranks an earlier."""
        reasons = {
            "": True,
            UNFINISHED: self.state.step == self.plan.pause_at,
            "it reached its last step": self.state.step >= self._last_step,
            "the time was up": out_of_time,
            "it had stopped improving": self._has_stopped_improving(),
            INTERRUPTED: self._stop_asked.is_set() or self.context.cancel.is_set(),
        }
        return list(reasons)[self.ranks.all_reduce_max(max(n for n, holds in enumerate(reasons.values()) if holds))]

    def _has_stopped_improving(self) -> bool:
        may_stop = self.state.validation_is_due and not self._had_stopped
        return bool(may_stop and self.evaluation and self.evaluation.has_stopped_improving(self.state))

    def _take_steps(self, upcoming: Iterator[Batch]) -> list[float]:
        """Take as many steps as may be queued on the device at once, and return their losses."""
        state, ahead = self.state, STEPS_AHEAD if self.stepper.mode.fused else 1
        for _ in range(min(ahead - state.step % ahead, self._last_step - state.step)):
            with self.monitor.timing("data"):
                batch = next(upcoming)
            with self.monitor.timing("compute"):
                self.learner.step(batch, seed=state.step * self.ranks.world_size + self.ranks.rank)
        with self.monitor.timing("compute"):
            return self.learner.read_losses()

    def _show(self, meter: Meter, losses: list[float], elapsed_s: float, limit_s: float) -> None:
        step, speed = self.state.step, (self.state.step - self.first_step) / max(elapsed_s, 1e-6)
        by_limits = min(self.plan.max_steps or math.inf, self.first_step + speed * limit_s)
        meter.total = max(step, int(by_limits) if math.isfinite(by_limits) else self.state.patience_ends)
        loss = np.mean(losses[-10:]) if losses else math.nan
        meter.detail = f"step {step}, loss {loss:.3f}, {speed:.1f} steps/s"
        meter.loss = float(loss) if losses else None
        meter.advance(step - meter.done)

    def _validate(self, losses: list[float]) -> float:
        state = self.state
        with self.monitor.timing("validate"):
            loss = self._validator.loss()
        if math.isfinite(loss):
            state.history.append(
                {"step": state.step, "train": round(float(np.mean(losses or [loss])), 4), "validation": round(loss, 4)}
            )
            if state.best_loss is None or loss < state.best_loss:
                state.best_loss, state.best_step = loss, state.step
        return loss

    def _evaluate(self, evaluation: Evaluation) -> None:
        if self.state.model_is_due:
            self._save(evaluation, UNFINISHED)
        with self.monitor.timing("score"):
            evaluation.poll()

    def _hand_over_model(self, evaluation: Evaluation, loss: float) -> None:
        began = time.monotonic()
        with self.monitor.timing("save"):
            voice = voice_of(self.plan, copy.deepcopy(self.stepper.ema))
            evaluation.add(voice.step, voice.pack(), loss)
            write_samples(evaluation.output, self.plan, voice)
        self._model_step = voice.step
        evaluation.spent_s += time.monotonic() - began

    def _save(self, evaluation: Evaluation, stopped: str) -> RunResult:
        """Write the checkpoint (first, since it alone cannot be made again), the model and summary.json."""
        plan, state, stepper = self.plan, self.state, self.stepper
        with self.monitor.timing("save"):
            if state.step > self._saved_step:
                save_checkpoint(plan.run, state, stepper.arrays(), plan.encoder)
                self._saved_step = state.step
            loss = self._validator.loss()  # it leaves the state alone: an unbroken run never sees it
        needs_model = stopped != UNFINISHED or state.model_is_due or not (plan.run / MODEL_FILE).exists()
        if needs_model and state.step != self._model_step:
            self._hand_over_model(evaluation, loss)
        if stopped not in (UNFINISHED, INTERRUPTED):
            with self.monitor.timing("score"):
                evaluation.poll(is_last=True)
        summary = {
            "format": _SUMMARY_FORMAT,
            "trainer": "builtin",
            "steps": state.step,
            "resumed_from": plan.resumed_from,
            "stopped": stopped,
            "model": MODEL_FILE,
            **evaluation.summary(),
            "validation_loss": round(min(loss, state.best_loss or loss), 4),
            **asdict(plan.settings) | {"max_steps": plan.max_steps},
            **{"batch_size": state.micro_batch, "effective_batch": state.effective_batch, "precision": state.precision},
            "parameters": sum(weight.numel() for weight in stepper.network.parameters()),
            "seconds": {name: round(seconds, 2) for name, seconds in self.monitor.seconds.items()},
            "cuda_graph": all(graph.captured for graph in stepper.graphs),
            "cuda_graph_failure": next((graph.failure for graph in stepper.graphs if graph.failure), None),
            "bottlenecks": self.monitor.warnings,
            "skipped_steps": state.skipped_steps,
            "events": state.events,
            "history": state.history,
            "curve": self._curve.points,
        }
        files.write_json(plan.run / "summary.json", summary)
        samples = [plan.run / name for name in evaluation.summary()["samples"]]
        return RunResult(state.step, self._elapsed_s / 60, stopped, plan.run / MODEL_FILE, samples)
