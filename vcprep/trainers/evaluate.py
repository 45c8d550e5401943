"""Score a run's checkpoints as its time allows, and keep the best. Every trainer goes through this."""

import os
import shutil
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import numpy as np

from vcprep.audio import wav
from vcprep.conversion.converter import RATE_HZ, Converter
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.models import pitch, store
from vcprep.models.hub import EncoderSource
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.names import fingerprint
from vcprep.runtime.output_folder import OutputFolder
from vcprep.stages.report.parts import template
from vcprep.trainers import scores
from vcprep.trainers.base import Checkpoint
from vcprep.trainers.scores import Comparison, Entry
from vcprep.voice.training.state import data_key_of

if TYPE_CHECKING:
    from vcprep.trainers.measures import Scorer

TIME_SHARE = 0.05
_VERSION = 1  # of the measures


class Evaluator(ABC):
    cost_s: float  # of scoring one checkpoint: a guess, until one has been timed

    def __init__(
        self, context: Context, dataset: Dataset, trainer: str, clips: Sequence[Clip], held_out: Sequence[Clip]
    ) -> None:
        self.context, self.dataset, self.run = context, dataset, dataset.run_folder(trainer)
        self.output = OutputFolder(self.run, context.warn, self.run / "written.json")
        self.record, self.time_share = scores.read_scores(self.run), TIME_SHARE
        self.spent_s, self._began = 0.0, time.monotonic()
        self._data_key = data_key_of({clip.digest for clip in clips})
        seconds: Counter[str] = Counter()
        for clip in clips:
            seconds[clip.speaker] += round(1000 * clip.duration)
        self.speaker = seconds.most_common(1)[0][0]  # the one who is scored, of several
        self._reference = sorted((clip for clip in clips if clip.speaker == self.speaker), key=lambda c: c.digest)
        self._held_out = [clip for clip in held_out if clip.speaker == self.speaker] or self._reference[:2]

    @abstractmethod
    def saved(self) -> list[Checkpoint]:
        """List the trainer's checkpoints that can convert, oldest first."""

    @abstractmethod
    def encoder(self) -> EncoderSource:
        """Return the content encoder that the trainer uses, so that scoring downloads none."""

    @abstractmethod
    def load(self, path: Path) -> Converter:
        """Load a checkpoint on the CPU, which leaves the card's memory to the run."""

    @abstractmethod
    def keep(self) -> None:
        """Put the chosen checkpoint where it is used from, and safe from pruning."""

    @abstractmethod
    def summary(self) -> files.JsonObject:
        """Return the keys of summary.json that depend on the choice."""

    def begin_training(self, step: int) -> None:
        """Start the clock. If the clips have changed, earlier losses are void, and the wait for a gain begins anew."""
        self._check_scores()
        if self.record.data_key not in ("", self._data_key):
            self.record.data_since_step = step
            for entry in self.record.entries:
                entry.loss = None
        self.record.data_key, self._began = self._data_key, time.monotonic()

    def compare(self, choose: int | str | None) -> Comparison:
        """Score every checkpoint that has no score. `choose` is a step to use, or "best" to go by the scores."""
        scores.chosen_checkpoint(self.run, self.saved(), choose if isinstance(choose, int) else None)  # or it raises
        self._check_scores()
        if choose is not None:
            self.record.picked = choose if isinstance(choose, int) else None
        if waiting := [entry for entry in self.record.entries if not entry.scores]:
            _ = self._scorer  # a missing encoder is the user's to mend, and no fault of a checkpoint
            with self.context.progress("Scoring", len(waiting)) as meter:
                for entry in waiting:
                    self.score(entry)
                    meter.advance()
                    self.context.check()
        self.store()
        self._update_summary()
        return scores.read_comparison(self.run, self.saved())

    def due(self, *, is_last: bool = False) -> Entry | None:
        """Return the checkpoint to score now, if one waits and there is time. Time is held back for the run's last."""
        if self.spent_s + self.cost_s * (1 if is_last else 2) > self.time_share * (time.monotonic() - self._began):
            return None
        waiting = [entry for entry in self.record.entries if not (entry.scores or entry.problem)]
        return next((entry for entry in (self.record.favourite, *waiting[::-1]) if entry in waiting), None)

    def score(self, entry: Entry) -> None:
        """Score one checkpoint and store the result. A failure is noted, since it must not end the training."""
        began = time.monotonic()
        try:
            scorer, path = self._scorer, self.file_to_score(self.found()[entry.step])
            converting = time.monotonic()
            entry.checksum = files.checksum(path)
            found, sample = scorer.score(self.load(path))
            self._write_sound(scores.sample_path(self.run, entry.step), sample, RATE_HZ)
            entry.scores, entry.problem, self.cost_s = found, None, time.monotonic() - converting
        except (VcprepError, OSError, RuntimeError, MemoryError, ValueError, KeyError) as error:
            if not self.context.cancel.is_set():
                entry.problem = str(error).strip().split("\n")[0] or type(error).__name__
                self.context.warn(f"The checkpoint of step {entry.step:,} could not be scored: {error}")
        self.store()
        self.spent_s += time.monotonic() - began

    def file_to_score(self, checkpoint: Checkpoint) -> Path:
        return checkpoint.path

    def found(self) -> dict[int, Checkpoint]:
        return scores.by_step(self.run, self.saved())

    def store(self) -> None:
        """Keep the chosen checkpoint, and write the record and the page."""
        self.record.note(list(self.found()))
        self.keep()
        files.write_json(self.run / scores.RECORD, self.record)
        if self.record.scored:
            page = jinja2.Template(template("compare.html"), autoescape=True).render(
                name=self.dataset.root.name, style=template("shared.css"), comparison=scores.read_comparison(self.run)
            )
            self.output.write_text(self.run / scores.PAGE, page)

    def copy(self, source: Path, target: Path) -> Path:
        if not target.is_file() or files.checksum(target) != files.checksum(source):
            with open(source, "rb") as given, self.output.writing(target, durable=True) as file:
                shutil.copyfileobj(given, file)
        return target

    def _update_summary(self) -> None:
        """Its time stays as it was, since that tells which trainer trained last."""
        with suppress(VcprepError, FileNotFoundError):
            status, summary = (path := self.run / "summary.json").stat(), files.read_json(path)
            files.write_json(path, summary | self.summary())
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _check_scores(self) -> None:
        """Forget the scores that were measured in another way, on other clips, or on a file that has since changed."""
        record, found = self.record, self.found()
        record.has_speaker_model = store.find(store.SPEAKERS) is not None
        held_out = [clip.digest for clip in self._held_out]
        basis = fingerprint(f"{_VERSION}{self._data_key}{held_out}{record.has_speaker_model}")
        for entry in record.entries:
            entry.problem = None
            has_changed = (
                entry.scores and entry.step in found and files.checksum(found[entry.step].path) != entry.checksum
            )
            if has_changed or basis != record.basis:
                entry.scores = None
        record.basis = basis
        record.note(list(found))

    @cached_property
    def _scorer(self) -> "Scorer":
        from vcprep.trainers.measures import Scorer

        held_out, reference = (
            list(map(self.dataset.clip_file, each[:50])) for each in (self._held_out, self._reference)
        )
        scorer = Scorer(held_out, reference, self.encoder(), has_speaker_model=self.record.has_speaker_model)
        self._write_sound(self.run / scores.ORIGINAL, scorer.stranger.audio, pitch.RATE_HZ)
        return scorer

    def _write_sound(self, path: Path, audio: np.ndarray, sample_rate: int) -> None:
        with self.output.writing(path) as file:
            wav.pack_pcm16(file, wav.to_pcm16(audio), sample_rate)
