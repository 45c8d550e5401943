"""Supervise an external trainer: start it, restart it when memory runs short, and tell when it has finished."""

import math
import time
from dataclasses import asdict, replace
from typing import NoReturn

from vcprep.errors import Cancelled, VcprepError
from vcprep.exports.schedule import Schedule, dividing
from vcprep.runtime import files, wording
from vcprep.sizing.cost import Settings
from vcprep.trainers.base import Checkpoint, TrainResult
from vcprep.trainers.external_evaluator import ExternalEvaluator
from vcprep.trainers.launch import Outcome, launch
from vcprep.trainers.monitor import Monitor
from vcprep.trainers.program import Job

_SUMMARY_FORMAT = 1
_SETTLE_S = 1.5  # after a save, for the trainer to prune older ones or to write its finished model


def configure(job: Job, settings: Settings) -> tuple[Schedule, list[str]]:
    """Plan the run's length and saves, write its config, and return the schedule and the command."""
    program, options = job.program, job.options
    per_epoch = program.steps_per_epoch(job, settings.batch_size)
    default_epochs = min(program.max_epochs, program.default_steps / per_epoch)
    limits = [limit for limit in (options.max_steps, options.epochs and options.epochs * per_epoch) if limit]
    steps = min(limits, default=10 * math.ceil(default_epochs / 10) * per_epoch)
    # A time limit can be met only at a save, so then they come often.
    default_gap = (10 if settings.device == "cpu" else 200) * (1 if options.max_minutes else 5)
    gap = options.save_every * per_epoch if options.save_every else dividing(steps, default_gap)
    schedule = Schedule(per_epoch, steps, min(gap, steps))
    return schedule, program.configure(job, settings, schedule)


class Supervisor:
    def __init__(self, job: Job, settings: Settings, result: TrainResult, evaluator: ExternalEvaluator) -> None:
        self.job, self.program, self.settings, self.result = job, job.program, settings, result
        self.folder = job.dataset.run_folder(job.name)
        self.deadline = time.time() + 60 * (job.options.max_minutes or math.inf)
        self.evaluator, self._why_due = evaluator, "the time was up"
        # --epochs is a number, not a limit. Whoever asks more of a voice that has stopped improving gets it all too.
        self._may_stop_early = not (job.options.epochs or evaluator.record.has_stopped_improving)
        self.monitor = Monitor(job.context, settings, sets_workers=not job.program.cost(job).fixed_workers)
        self.restarts: list[files.JsonObject] = []
        self.out_of_memory_at: list[int] = []

    @property
    def _adjustable(self) -> dict[str, int]:
        return {"batch_size": self.settings.batch_size, "num_workers": self.settings.num_workers}

    def run(self, schedule: Schedule) -> TrainResult:
        """Train to the end, and write summary.json however the run ends."""
        try:
            with self.evaluator.in_background():
                while not self._attempt(schedule):
                    schedule, command = configure(self.job, self.settings)
                    self.result = replace(self.result, command=command)
            self.result = replace(self.result, **self.evaluator.summary())
            index = self.program.build_index(self.job)
            self.result = replace(self.result, index=str(index) if index else None)
        except BaseException as error:
            why = "it was interrupted" if isinstance(error, KeyboardInterrupt | Cancelled) else f"it failed: {error}"
            self.result = replace(self.result, stopped=why)
            raise
        finally:
            restarts = {"out_of_memory_at": self.out_of_memory_at, "restarts": self.restarts}
            summary = asdict(self.result) | {"format": _SUMMARY_FORMAT} | self._adjustable | restarts
            summary |= {"scoring_seconds": round(self.evaluator.spent_s, 2)}
            files.write_json(self.folder / "summary.json", summary | self.monitor.summary())
        return self.result

    def _attempt(self, schedule: Schedule) -> bool:
        """Start the trainer once. Return True if training is over, or False if the settings were changed to retry."""
        self.job.context.say(
            f"Training {self.job.name} for {wording.count(schedule.epochs, 'epoch')} of "
            f"{wording.count(schedule.steps_per_epoch, 'step')}. Log: {self.folder / 'train.log'}"
        )
        before = self.job.last_checkpoint(schedule)
        outcome = self._launch(schedule, before)
        if save := self.job.last_checkpoint(schedule):
            self.result = replace(self.result, steps=save.step, model=str(save.path))
        if outcome.interrupted:
            self.job.context.check()
            raise KeyboardInterrupt
        if save and save != before:
            ended = not outcome.stopped_by_us and self._has_finished(save, outcome.status, schedule)
            if ended and self.program.is_finished:  # the name of RVC's finished model does not tell
                self.result = replace(self.result, steps=schedule.epochs * schedule.steps_per_epoch)
            if ended or (outcome.stopped_by_us and self._is_due(save, schedule)):
                on_time = not ended and save.step < schedule.steps
                self.result = replace(self.result, stopped=self._why_due if on_time else "it reached its last step")
                return True
        because = self._change_settings(outcome) or self._fail(outcome, save, schedule)
        self.restarts.append(
            {"because": because, "at_step": outcome.step, "from_step": self.result.steps} | self._adjustable
        )
        return False

    def _launch(self, schedule: Schedule, before: Checkpoint | None) -> Outcome:
        def should_stop(step: int) -> bool:
            self.monitor.poll(step)
            if self.evaluator.poll() and self._may_stop_early and time.time() < self.deadline:
                # At its next save: one that is cut short would leave nothing to go on from.
                self.deadline, self._why_due = time.time(), "it had stopped improving"
            save = self.job.last_checkpoint(schedule)
            if save and abs(time.time() - save.saved_at) < _SETTLE_S:
                return False
            if save and save != before and self._is_due(save, schedule):
                return True
            return self.monitor.wants_fewer_workers and schedule.should_restart_at(step, save.step if save else 0)

        with self.program.launching(self.job, self.settings):
            self.monitor.start(self.settings)
            return launch(
                self.job.context,
                self.result.command,
                self.job.work_folder,
                self.folder / "train.log",
                environment=self.program.environment(self.job, self.settings),
                steps=(before.step if before else 0, schedule.steps),
                parse_step=lambda line: self.program.parse_step(line, schedule),
                should_stop=should_stop,
            )

    def _has_finished(self, save: Checkpoint, status: int, schedule: Schedule) -> bool:
        """Tell whether a trainer that exited had reached its end, since it may have crashed after a save."""
        if self.program.is_finished:
            return self.program.is_finished(self.job, save, schedule)
        return status == 0 or save.step >= schedule.steps

    def _is_due(self, save: Checkpoint, schedule: Schedule) -> bool:
        return save.saved_at > self.deadline or (save.step >= schedule.steps and not self.program.is_finished)

    def _change_settings(self, outcome: Outcome) -> str | None:
        """Lower the workers (first, as that changes no result) or the batch size, and return why; or return None."""
        if outcome.stopped_by_us or (outcome.short_of == "RAM" and self.monitor.has_workers_to_spare):
            self.settings, change = replace(self.settings, num_workers=1), "1 loader worker"
        elif outcome.short_of and self.settings.batch_size > 1:
            self.out_of_memory_at.append(self.settings.batch_size)
            self.settings = replace(self.settings, batch_size=self.settings.batch_size // 2)
            change = f"a batch size of {self.settings.batch_size}"
        else:
            return None
        because = "was swapping" if outcome.stopped_by_us else f"ran out of {outcome.short_of}"
        self.job.context.say(
            f"{self.job.name} {because} at step {outcome.step:,}. "
            f"Starting it again from step {self.result.steps:,}, with {change}."
        )
        return because

    def _fail(self, outcome: Outcome, save: Checkpoint | None, schedule: Schedule) -> NoReturn:
        if outcome.short_of:
            cause = f"ran out of memory ({outcome.short_of}) even at a batch size of 1. Close other programs"
            cause += ", and on Windows let the system manage the paging file" if outcome.short_of == "RAM" else ""
        else:
            cause = f"ended at step {outcome.step:,} of {schedule.steps:,} without writing its finished model"
            if not any("Error" in line for line in outcome.last_lines):
                cause += ". Unless its log gives a reason, it was killed, most often for want of RAM"
        kept = f" The same command goes on from its save at step {save.step:,}." if save else ""
        raise VcprepError(
            f"{self.job.name} {cause}.{kept} Its last words, from {self.folder / 'train.log'}:\n  "
            + "\n  ".join(outcome.last_lines)
        )
