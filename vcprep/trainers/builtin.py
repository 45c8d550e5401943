"""The built-in trainer."""

import itertools
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.errors import VcprepError
from vcprep.models.hub import EncoderSource
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.output_folder import set_aside
from vcprep.runtime.shell import shown
from vcprep.sizing.cost import Cost, Settings, Value
from vcprep.stages.features.content import dataset_encoder, in_its_precision, remember_encoder
from vcprep.trainers.base import Checkpoint, TrainOptions, TrainResult
from vcprep.trainers.builtin_evaluator import BuiltinEvaluator
from vcprep.trainers.scores import kept_models, verdict
from vcprep.tuning.config import read_config
from vcprep.tuning.search import RunTrial
from vcprep.voice.model import sizes
from vcprep.voice.model.archive import MODEL_FILE, read_metadata
from vcprep.voice.training.checkpoints import checkpoint_paths, load_checkpoint, newest_valid_checkpoint, step_of
from vcprep.voice.training.plan import TrainingPlan, check_resumable, plan_training
from vcprep.voice.training.preparation import prepare, training_features
from vcprep.voice.training.state import INTERRUPTED, UNFINISHED, State
from vcprep.voice.training.trial import trial_runner
from vcprep.voice.vocoder import NEWEST, VOCODERS

if TYPE_CHECKING:
    from vcprep.voice.training.loop import RunResult

_DEFAULT_DIMENSIONS = 1024  # the default encoder's, for tuning before it has been downloaded


def torchrun_rank_and_size() -> tuple[int, int]:
    """Return this process's rank and the number of processes: (0, 1) outside torchrun."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


class Builtin:
    name = "builtin"

    def __init__(self, context: Context, dataset: Dataset, options: TrainOptions) -> None:
        self.context, self.dataset, self.options, self.clips = context, dataset, options, kept_clips(dataset)

    def python(self, *, required: bool) -> str:
        return sys.executable

    def checkpoints(self) -> list[Checkpoint]:
        paths = reversed(checkpoint_paths(self.dataset.run_folder(self.name)))
        return [Checkpoint(path, step_of(path)) for path in paths]

    def evaluator(self, state: State | None = None) -> BuiltinEvaluator:
        return BuiltinEvaluator(self.context, self.dataset, self.clips, state or self._resumed, lambda: self._encoder)

    @cached_property
    def _encoder(self) -> EncoderSource:
        return dataset_encoder(self.context, self.dataset, self.options.encoder_name)

    @cached_property
    def _resumed(self) -> State | None:
        for checkpoint in [] if self.options.from_scratch else reversed(self.checkpoints()):
            with suppress(VcprepError):
                return load_checkpoint(checkpoint.path, header_only=True)[0]
        return None

    @property
    def _dimensions(self) -> int:
        return self.dataset.choices.encoder_dimensions or _DEFAULT_DIMENSIONS

    @property
    def _seconds(self) -> float:
        return sum(clip.duration for clip in self.clips)

    def cost(self, model_size: str) -> Cost:
        cost = sizes.cost(sizes.SIZES[model_size], self._dimensions, self._seconds)
        if self._resumed and self._resumed.began_in_format_1:
            return cost
        return replace(cost, half_precision_on=(*cost.half_precision_on, "cpu"))

    def resumed_settings(self) -> dict[str, Value]:
        return {"model_size": self._resumed.model_size} if self._resumed else {}

    @contextmanager
    def trials(self, model_size: str) -> Iterator[tuple[RunTrial, str]]:
        with trial_runner(self.context, self._dimensions) as run_trial:
            yield run_trial, f"{sizes.SIZES[model_size]}{self._dimensions}"

    def check(self) -> None:
        self.context.say(
            "The built-in model is for hearing your dataset quickly, with `vcprep convert`. "
            "Voice changers do not load it: "
            "for those, add --trainer rvc, applio, so-vits-svc-fork or ddsp-svc."
        )
        if self._resumed:
            check_resumable(self._resumed, self.clips, self._encoder)
        remember_encoder(self.dataset, self._encoder)

    def prepare(self, settings: Settings) -> None:
        """Choose the features. Training makes those that it needs when it needs them."""
        size = sizes.SIZES[self._resumed.model_size if self._resumed else settings.model_size]
        self._source = in_its_precision(self.context, self.dataset, self._encoder, self.options.precision)
        vocoder = VOCODERS[self._resumed.vocoder] if self._resumed else NEWEST
        self._features = training_features(self.dataset, self._source, size.perturbations(self._seconds), vocoder)
        if self.options.dry_run:
            self._make_features({clip.digest: self._features.copies_of(clip) for clip in self.clips})

    def _make_features(self, copies: Mapping[str, int]) -> None:
        prepare(self.context, self.dataset, self._source, self._features, copies)

    def train(self, settings: Settings) -> TrainResult:
        run = self.dataset.run_folder(self.name)
        processes = torchrun_rank_and_size()[1]
        # The tuned max_steps is only an estimate. One that the user set is a limit.
        max_steps = self.options.max_steps or read_config(self.dataset.root).edits.get(self.name, {}).get("max_steps")
        if self._resumed:
            settings = replace(settings, model_size=self._resumed.model_size)  # type: ignore[arg-type]
        settings = replace(settings, processes=processes) if processes > 1 else settings
        result = TrainResult(trainer=self.name, device=settings.device, folder=str(run))
        plan = (
            f"the {settings.model_size} model on {settings.device} in {settings.precision}, "
            f"{settings.batch_size} items a batch"
        )
        if self.options.dry_run:
            length = f"for up to {max_steps:,} steps" if max_steps else "until it stops improving"
            return replace(result, dry_run=True, next_step=f"It would train {plan}, {length}.")
        self._protect_model(run)
        plan_run = partial(
            plan_training, self.context, run, self.clips, self._features, self._encoder, settings, max_steps
        )
        whole = plan_run(minutes := self.options.max_minutes)
        first, evaluator = whole.head_start() or whole, self.evaluator(whole.state)
        self._make_features(first.copies())
        evaluator.begin_training(whole.state.step)
        self.context.say(f"Training {plan}{f', from step {whole.state.step:,}' if whole.state.step else ''}.")
        if first.pause_at:
            some = wording.span(first.training.lengths.sum() / 50)
            self.context.say(f"For an early sample, the first {first.pause_at} steps use {some} of the clips.")
        if (outcome := self._run(first, evaluator)).stopped == UNFINISHED:
            if outcome.samples:  # the user may have deleted them
                self.context.say(f"Listen to {outcome.samples[-1]} while the rest is prepared. Training then goes on.")
            self._make_features((rest := plan_run(minutes and minutes - outcome.minutes)).copies())
            outcome = self._run(replace(rest, resumed_from=whole.resumed_from), evaluator)
        if outcome.stopped == INTERRUPTED:
            self.context.say(f"Saved at step {outcome.steps:,}.")
            self.context.check()
            raise KeyboardInterrupt
        return replace(
            result,
            steps=outcome.steps,
            resumed_from=whole.resumed_from,
            stopped=outcome.stopped,
            model=str(outcome.model),
            verdict=verdict(evaluator.record),
            samples=list(map(str, outcome.samples)),
            next_step=f"Use it: vcprep convert {shown([self.dataset.root])} RECORDING -o converted.wav",
        )

    def _run(self, plan: TrainingPlan, evaluator: BuiltinEvaluator) -> "RunResult":
        from vcprep.voice.training.distributed import as_main_rank
        from vcprep.voice.training.loop import Run

        with as_main_rank(plan, under_torchrun=torchrun_rank_and_size()[1] > 1) as ranks:
            outcome = Run(self.context, plan, ranks, evaluator).train()
        assert outcome
        return outcome

    def _protect_model(self, run: Path) -> None:
        """Move the existing model aside, unless this run continues from it."""
        model, has_checkpoints = run / MODEL_FILE, bool(checkpoint_paths(run))
        if (self.options.from_scratch and has_checkpoints) or (
            (model.exists() or kept_models(run)) and not has_checkpoints
        ):
            aside = next(path for n in itertools.count(1) if not (path := run.with_name(f"builtin-old-{n}")).exists())
            files.replace(run, aside)
            why = "" if self.options.from_scratch else "There is no checkpoint to go on from, so a new model is begun. "
            self.context.say(f"{why}The earlier run is now in {aside}.")
        elif model.exists() and (checkpoint := newest_valid_checkpoint(self.context, run)):
            with suppress(VcprepError):  # one that cannot be read is not as it was written, and is set aside
                if read_metadata(model).step > read_metadata(checkpoint).step:
                    self.context.warn(
                        f"{model} was further on than {checkpoint.name}, and is now {set_aside(model).name}."
                    )
