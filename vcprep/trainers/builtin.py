"""The built-in trainer."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from vcprep import console, files
from vcprep.dataset.features import remembered
from vcprep.errors import VcprepError
from vcprep.extraction.hub import EncoderSource
from vcprep.extraction.stage import PickDevice, dataset_encoder, remember_encoder
from vcprep.parallel.executor import Workers
from vcprep.shell import shown
from vcprep.trainers.base import Trainer, TrainResult
from vcprep.tuning.cost import Cost, Settings
from vcprep.tuning.search import RunTrial
from vcprep.voice import sizes
from vcprep.voice.checkpoints import checkpoint_paths, load_checkpoint
from vcprep.voice.job import check_resumable, plan_job
from vcprep.voice.preparation import prepare
from vcprep.voice.state import State
from vcprep.voice.trial import trial_runner

_DEFAULT_DIMENSIONS = 1024  # the default encoder's, for tuning before it has been downloaded


def torchrun_place() -> tuple[int, int]:
    """(this process's rank, the number of processes)."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


class Builtin(Trainer):
    name = "builtin"
    unused_options = ("trainer_path", "trainer_python", "name", "model_rate", "pretrained", "epochs", "save_every")

    @cached_property
    def _encoder(self) -> EncoderSource:
        return dataset_encoder(self.dataset, self.options.encoder)

    @cached_property
    def _under_way(self) -> State | None:
        for path in [] if self.options.from_scratch else checkpoint_paths(self.dataset.run_folder(self.name)):
            with suppress(VcprepError):
                return load_checkpoint(path, header_only=True)[0]
        return None

    @property
    def _dimensions(self) -> int:
        return int(remembered(self.dataset.root).get("encoder_dimensions", _DEFAULT_DIMENSIONS))

    @property
    def _seconds(self) -> float:
        return sum(clip.duration for clip in self.clips)

    def cost(self, model_size: str) -> Cost:
        return sizes.cost(sizes.SIZES[model_size], self._dimensions, self._seconds)

    def settled(self) -> dict[str, Any]:
        return {"model_size": self._under_way.model_size} if self._under_way else {}

    @contextmanager
    def trials(self, model_size: str) -> Iterator[tuple[RunTrial, str]]:
        with trial_runner(self._dimensions) as run_trial:
            yield run_trial, f"{sizes.SIZES[model_size]}{self._dimensions}"

    def check(self) -> None:
        console.say(
            "The built-in model is for hearing your dataset quickly, with `vcprep convert`. "
            "Voice changers do not load it: "
            "for those, add --trainer rvc, applio, so-vits-svc-fork or ddsp-svc."
        )
        if self._under_way:
            check_resumable(self._under_way, self.clips, self._encoder)
        remember_encoder(self.dataset, self._encoder)

    def prepare(self, settings: Settings, workers: Workers, pick_device: PickDevice) -> None:
        self._disguises = sizes.SIZES[self.settled().get("model_size", settings.model_size)].disguises(self._seconds)
        self._stores = prepare(self.dataset, self.clips, self._encoder, self._disguises, workers, pick_device)

    def train(self, settings: Settings) -> TrainResult:
        run = self.dataset.run_folder(self.name)
        processes = torchrun_place()[1]
        settings = replace(settings, max_steps=self.options.max_steps or settings.max_steps, **self.settled())
        settings = replace(settings, processes=processes) if processes > 1 else settings
        result = TrainResult(trainer=self.name, device=settings.device, folder=str(run))
        plan = (
            f"the {settings.model_size} model on {settings.device} in {settings.precision}, "
            f"{settings.batch_size} items a batch"
        )
        if self.options.dry_run:
            return replace(
                result, dry_run=True, next_step=f"It would train {plan}, for up to {settings.max_steps:,} steps."
            )
        if self.options.from_scratch and checkpoint_paths(run):
            aside = next(path for n in itertools.count(1) if not (path := run.with_name(f"builtin-old-{n}")).exists())
            files.replace(run, aside)
            console.say(f"The earlier run is now in {aside}.")

        from vcprep.voice.loop import INTERRUPTED, Run
        from vcprep.voice.team import leading

        job = plan_job(
            run, self.clips, self._stores, self._disguises, self._encoder, settings, self.options.max_minutes
        )
        console.say(f"Training {plan}{f', from step {job.state.step:,}' if job.state.step else ''}.")
        with leading(job, under_torchrun=processes > 1) as team:
            summary = Run(job, team).train()
        if summary["stopped"] == INTERRUPTED:
            console.say(f"Saved at step {summary['steps']:,}.")
            raise KeyboardInterrupt
        return replace(
            result,
            steps=summary["steps"],
            resumed_from=summary["resumed_from"],
            stopped=summary["stopped"],
            model=str(run / summary["model"]),
            samples=[str(run / sample) for sample in summary["samples"]],
            next_step=f"Use it: vcprep convert {shown([self.dataset.root])} RECORDING -o converted.wav",
        )
