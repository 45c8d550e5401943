"""The `Evaluator` of another trainer. It scores in a thread while that runs, and keeps copies that it cannot prune."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import psutil

from vcprep.conversion.converter import Converter
from vcprep.exports.pieces import validation_clips
from vcprep.models.hub import EncoderSource
from vcprep.runtime import files
from vcprep.runtime.files import GB
from vcprep.runtime.output_folder import set_aside
from vcprep.trainers.base import Checkpoint
from vcprep.trainers.evaluate import Evaluator
from vcprep.trainers.inference.runs import model_of
from vcprep.trainers.program import Job
from vcprep.trainers.scores import MODELS, Record, chosen_checkpoint, kept_models, verdict

_RAM_BYTES = 2.5 * GB  # the encoder here, and the generator in a second torch


class ExternalEvaluator(Evaluator):
    cost_s = 20.0

    def __init__(self, job: Job) -> None:
        super().__init__(job.context, job.dataset, job.name, job.clips, validation_clips(job.clips))
        self._job = job
        self._scoring: Future[None] | None = None

    def saved(self) -> list[Checkpoint]:
        return self._job.checkpoints()

    def encoder(self) -> EncoderSource:
        return self._job.program.encoder(self._job)

    def load(self, path: Path) -> Converter:
        """With no index: a run has none until it ends, and all its checkpoints must be scored alike."""
        return replace(model_of(self._job, path, "cpu"), index=None).load(self.context, self.speaker, None)

    def file_to_score(self, checkpoint: Checkpoint) -> Path:
        """Copy it first: the trainer may prune it meanwhile."""
        return self.copy(checkpoint.path, self.run / MODELS / f"step-{checkpoint.step}{checkpoint.path.suffix}")

    def keep(self) -> None:
        record, found, own = self.record, self.found(), {each.step for each in self.saved()}
        wanted = {entry.step for entry in (record.chosen, record.top) if entry}
        if record.picked in found:
            self.file_to_score(found[record.picked])
        beaten = {entry.step for entry in record.scored}
        for copy in kept_models(self.run):
            if copy.step in (beaten | own) - wanted:
                self.output.remove(copy.path)
        record.note(list(self.found()))

    def summary(self) -> files.JsonObject:
        return {"model": str(chosen_checkpoint(self.run, self.saved()).path), "verdict": verdict(self.record)}

    def begin_training(self, step: int) -> None:
        """A new model does not compete with the checkpoints of an earlier one."""
        if not self.saved() or self.record.model_name not in ("", self._job.model_name):
            if kept_models(self.run):
                self.context.say(f"The best of the earlier model is now in {set_aside(self.run / MODELS)}.")
            self.record = Record()
        self.record.model_name = self._job.model_name
        super().begin_training(step)

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Let `poll` score. If all went well, the last checkpoint is scored at the end, as time allows."""
        self.context = replace(self.context, cancel=threading.Event())
        try:
            with ThreadPoolExecutor(1) as self._thread:
                try:
                    yield
                    if self._scoring:
                        self._scoring.result()
                    self.record.note(list(self.found()))
                    while not self._job.context.cancel.is_set() and (entry := self.due(is_last=True)):
                        self.score(entry)
                finally:
                    self.context.cancel.set()
        finally:
            self.store()

    def poll(self) -> bool:
        """Start scoring a checkpoint, if there is time and memory. Return whether the voice has stopped improving."""
        if self._scoring:
            if not self._scoring.done():
                return False
            self._scoring.result()
        self.record.note(list(self.found()))
        has_stopped = self.record.has_stopped_improving
        if (entry := self.due()) and psutil.virtual_memory().available > _RAM_BYTES:
            self._scoring = self._thread.submit(self.score, entry)
        return has_stopped
