"""The training loop: steps, validation, checkpoints, and knowing when to stop."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch

from vcprep import console, files
from vcprep.errors import VcprepError
from vcprep.machine.shortage import is_out_of_memory
from vcprep.machine.signals import interruptible
from vcprep.voice.batches import Batch, batches
from vcprep.voice.checkpoints import load_checkpoint, save_checkpoint
from vcprep.voice.corpus import Windows
from vcprep.voice.job import Job
from vcprep.voice.learner import Learner
from vcprep.voice.model import arrays_of, tensors_under
from vcprep.voice.network import Network, Shape
from vcprep.voice.outputs import Curves, publish
from vcprep.voice.sizes import SIZES
from vcprep.voice.statistics import fit_statistics
from vcprep.voice.step import StepMode, Stepper
from vcprep.voice.team import ALONE, Team
from vcprep.voice.validation import Validator
from vcprep.voice.watch import Watch

SAVE_EVERY_S = 120.0
STEPS_AHEAD = 50  # queued on a card before the host asks for their losses; validation falls on multiples of it
INTERRUPTED = "it was interrupted"
_REASONS = ("", "it reached its last step", "the time was up", "it had stopped improving", INTERRUPTED)
_SUMMARY_FORMAT = 1


def new_network(model_size: str, dimensions: int, speakers: int) -> Network:
    size = SIZES[model_size]
    torch.manual_seed(0)
    shape = Shape(dimensions, size.width, size.content_blocks, size.frame_blocks, speakers)
    return Network(shape, size.dropout, detunes=size.varied)


def set_up_torch(threads: int, device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        torch.backends.cuda.matmul.allow_tf32 = True  # Muon's products are in fp32 whatever the precision
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # fading momenta become denormal numbers, which a CPU handles a hundred times slower


class Run:
    def __init__(self, job: Job, team: Team = ALONE) -> None:
        self.job, self.state, self.team = job, job.state, team
        self.device = team.device(job.settings.device)
        self.watch = Watch(self.device)
        set_up_torch(job.settings.threads, self.device)
        network = new_network(self.state.model_size, job.dimensions, len(self.state.speakers))
        stored = load_checkpoint(job.checkpoint)[1] if job.checkpoint else {}
        if stored:
            network.load_state_dict(tensors_under(stored, "network"))
        else:
            fit_statistics(network, job.training)
        mode = StepMode.best_for(self.device)
        self.stepper = Stepper(network, self.state, self.device, mode, team.average if team.size > 1 else None)
        self.learner, self.best = Learner(self.stepper), tensors_under(stored, "best")
        if stored:
            self.stepper.average.load_state_dict(tensors_under(stored, "average"))
        for index, optimiser in enumerate(self.stepper.optimisers):
            moments: dict[int, dict[str, torch.Tensor]] = {}
            for name, tensor in tensors_under(stored, f"optimiser{index}").items():
                moments.setdefault(int(name.partition(".")[0]), {})[name.partition(".")[2]] = tensor
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        self.first_step = self._saved_step = self.state.step

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self.stepper.average, self.job.held_out, self.device, graphs=self.stepper.mode.graphs)

    def train(self) -> dict[str, Any]:
        """Returns the summary, in the leading process."""
        try:
            with interruptible() as self._stop_asked:
                stopped = self._loop()
                self.team.check_agreement(self.stepper.network)
                return self._save(stopped) if self.team.leads else {}
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise VcprepError(
                f"{self.device} ran out of memory outside a training step. Close other programs, or set "
                '"data_on_device" to false in config.json. Training goes on from the last checkpoint.'
            ) from None

    def _loop(self) -> str:
        job, state, team = self.job, self.state, self.team
        if state.step >= job.settings.max_steps:
            return "it was there already; raise --max-steps to go on"
        windows = Windows(
            job.training, state.effective_batch, team.rank, team.size, stretched=SIZES[state.model_size].varied
        )
        limit_s, losses = 60 * (job.max_minutes or math.inf), list[float]()
        with (
            batches(windows, job.settings, state.step, self.device) as upcoming,
            closing(Curves(job.run / "logs")) as curves,
            console.progress("Training", job.settings.max_steps, state.step, hidden=not team.leads) as bar,
        ):
            began = time.monotonic()
            save_at = began + SAVE_EVERY_S
            while True:
                for step, loss in enumerate(latest := self._take_steps(upcoming), state.step - len(latest) + 1):
                    losses += [loss] if math.isfinite(loss) else []
                    if team.leads and losses and (step % 10 == 0 or step == 1):
                        curves.add(step, loss_train=float(np.mean(losses[-10:])), rate=state.schedule.rate_at(step))
                elapsed_s = time.monotonic() - began
                if team.leads:
                    self._show(bar, losses, elapsed_s, limit_s)
                    if state.validation_is_due:
                        curves.add(state.step, loss_validation=self._validate(losses))
                        losses = losses[-10:]
                    self.watch.look()
                stalled = team.leads and state.has_stopped_improving
                conditions = (
                    state.step >= job.settings.max_steps,
                    elapsed_s >= limit_s,
                    stalled,
                    self._stop_asked.is_set(),
                )
                if reason := team.highest(max((n for n, met in enumerate(conditions, 1) if met), default=0)):
                    return _REASONS[reason]
                if team.leads and time.monotonic() >= save_at:
                    self._save("it is still running, or was killed")
                    save_at = time.monotonic() + SAVE_EVERY_S

    def _take_steps(self, upcoming: Iterator[Batch]) -> list[float]:
        """As many as may be queued at once. Returns their losses."""
        state, ahead = self.state, STEPS_AHEAD if self.stepper.mode.fused else 1
        for _ in range(min(ahead - state.step % ahead, self.job.settings.max_steps - state.step)):
            with self.watch.timing("data"):
                batch = next(upcoming)
            with self.watch.timing("compute"):
                self.learner.step(batch, seed=state.step * self.team.size + self.team.rank)
        with self.watch.timing("compute"):
            return self.learner.read_losses()

    def _show(self, bar: Any, losses: list[float], elapsed_s: float, limit_s: float) -> None:
        step, speed = self.state.step, (self.state.step - self.first_step) / max(elapsed_s, 1e-6)
        bar.total = max(step, int(min(self.job.settings.max_steps, self.first_step + speed * limit_s)))
        loss = np.mean(losses[-10:]) if losses else math.nan
        bar.set_postfix_str(f"step {step}, loss {loss:.3f}, {speed:.1f} steps/s", refresh=False)
        bar.update(step - bar.n)

    def _validate(self, losses: list[float]) -> float:
        state = self.state
        with self.watch.timing("validate"):
            loss = self._validator.loss()
        if math.isfinite(loss):
            state.history.append(
                {"step": state.step, "train": round(float(np.mean(losses or [loss])), 4), "validation": round(loss, 4)}
            )
            if state.best_loss is None or loss < state.best_loss:
                state.best_loss, state.best_step = loss, state.step
                self.best = {name: tensor.clone() for name, tensor in self.stepper.average.state_dict().items()}
        return loss

    def _save(self, stopped: str) -> dict[str, Any]:
        """The checkpoint first, since it alone cannot be made again."""
        job, state, stepper = self.job, self.state, self.stepper
        with self.watch.timing("save"):
            if state.step > self._saved_step:
                arrays = arrays_of(stepper.network.state_dict(), "network") | arrays_of(self.best, "best")
                arrays |= arrays_of(stepper.average.state_dict(), "average")
                for index, optimiser in enumerate(stepper.optimisers):
                    for number, moments in optimiser.state_dict()["state"].items():
                        arrays |= arrays_of(moments, f"optimiser{index}.{number}")
                save_checkpoint(job.run, state, arrays)
                self._saved_step = state.step
            # These weights compete for the model file, but leave the state alone: an unbroken run never sees them.
            loss = self._validator.loss()
            step, weights = state.best_step, self.best
            if state.best_loss is None or loss < state.best_loss:
                step, weights = state.step, stepper.average.state_dict()
            samples = publish(job, stepper.average, weights, step)
        summary = {
            "format": _SUMMARY_FORMAT,
            "trainer": "builtin",
            "steps": state.step,
            "resumed_from": self.first_step or None,
            "stopped": stopped,
            "model": "model.safetensors",
            "model_step": step,
            "validation_loss": round(min(loss, state.best_loss or loss), 4),
            "samples": [path.relative_to(job.run).as_posix() for path in samples],
            **asdict(job.settings),
            **{"batch_size": state.micro_batch, "effective_batch": state.effective_batch, "precision": state.precision},
            "parameters": sum(weight.numel() for weight in stepper.network.parameters()),
            "seconds": {name: round(seconds, 2) for name, seconds in self.watch.seconds.items()},
            "cuda_graph": all(graph.captured for graph in stepper.graphs),
            "cuda_graph_failure": next((graph.failure for graph in stepper.graphs if graph.failure), None),
            "bottlenecks": self.watch.said,
            "skipped_steps": state.skipped_steps,
            "events": state.events,
            "history": state.history,
        }
        files.write_json(job.run / "summary.json", summary)
        return summary
