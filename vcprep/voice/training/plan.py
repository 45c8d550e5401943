"""Plan a run: its state, checkpoint and validation split, decided once and then sent to every rank."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.models.hub import EncoderSource
from vcprep.runtime.context import Context
from vcprep.sizing.cost import Settings
from vcprep.voice.model.sizes import WINDOW
from vcprep.voice.training.checkpoints import load_checkpoint, newest_valid_checkpoint
from vcprep.voice.training.corpus import Corpus
from vcprep.voice.training.preparation import TrainingFeatures
from vcprep.voice.training.state import State, data_key_of

_MAX_HELD_OUT = 16
_HEAD_START_STEPS = (200, 100)  # at each, a model is saved
_HEAD_START_EPOCHS = 12  # so few that nothing is overfitted yet, and perturbed copies would add nothing


@dataclass(frozen=True)
class TrainingPlan:
    run: Path
    settings: Settings
    state: State
    checkpoint: Path | None
    training: Corpus
    held_out: Corpus
    encoder: str
    dimensions: int  # of the content features
    max_steps: int | None
    max_minutes: float | None
    resumed_from: int | None
    pause_at: int | None = None  # the step at which these clips no longer do

    def copies(self) -> dict[str, int]:
        """Return how many content arrays the run reads of each digest."""
        corpora = (self.held_out, self.training)
        return {d.decode(): int(n) for corpus in corpora for d, n in zip(corpus.digests, corpus.copies, strict=True)}

    def head_start(self) -> "TrainingPlan | None":
        """Return the plan of the first steps, which read only some of each speaker's clips and no perturbed copies."""
        state, whole = self.state, self.training
        if state.step >= state.head_start_steps:
            return None
        share, chosen = _frames_for(state.head_start_steps, state) / whole.lengths.sum(), list[int]()
        for speaker in np.unique(whole.speakers):
            chosen += whole.spread(speaker, share * whole.lengths[whole.speakers == speaker].sum()).tolist()
        some = replace(whole.subset(chosen), copies=np.ones(len(chosen), np.int64))
        return replace(self, training=some, pause_at=state.head_start_steps)


def _frames_for(steps: int, state: State) -> float:
    return steps * state.effective_batch * WINDOW / _HEAD_START_EPOCHS


def plan_training(
    context: Context,
    run: Path,
    clips: Sequence[Clip],
    features: TrainingFeatures,
    encoder: EncoderSource,
    settings: Settings,
    max_steps: int | None,
    max_minutes: float | None,
) -> TrainingPlan:
    configured = [settings.batch_size, settings.precision]
    if checkpoint := newest_valid_checkpoint(context, run):
        state = load_checkpoint(checkpoint, header_only=True)[0]
        check_resumable(state, clips, encoder)
        state.encoder_key = encoder.key
    else:
        speakers = sorted({clip.speaker for clip in clips})
        state = State(
            settings.model_size, speakers, encoder.key, [], 0, settings.batch_size, settings.precision, configured
        )
    if state.configured != configured:  # otherwise, what the run fell back to still holds
        state.micro_batch, state.precision, state.configured = settings.batch_size, settings.precision, configured
    # A smaller batch than before is accumulated up to it, so that the schedule keeps its meaning.
    per_process = max(settings.batch_size, -(-state.effective_batch // settings.processes))
    state.effective_batch = per_process * settings.processes

    present = {clip.digest for clip in clips}
    if not state.held_out or not present.issuperset(state.held_out) or present == set(state.held_out):
        state.held_out = _hold_out(clips)
    if (data_key := data_key_of(present)) != state.data_key:
        if state.data_key:
            context.say("The clips have changed since the last run, so the best model is judged afresh.")
        state.data_key, state.data_since_step, state.best_loss = data_key, state.step, None
    numbers = {name: number for number, name in enumerate(state.speakers)}
    corpus = Corpus(
        features,
        digests=np.array([clip.digest for clip in clips], "S"),
        lengths=np.array([int(clip.duration * 50) + 1 for clip in clips]),
        copies=np.array([features.copies_of(clip) for clip in clips]),
        speakers=np.array([numbers[clip.speaker] for clip in clips], np.int64),
    )
    held = np.isin(corpus.digests, np.array(state.held_out, "S"))
    # If no speaker has a clip to spare, validation has to use the training clips.
    held_out = corpus.subset(np.flatnonzero(held if held.any() else ~held)[:_MAX_HELD_OUT])
    held_out, training = replace(held_out, copies=held_out.copies.clip(max=2)), corpus.subset(~held)
    if settings.processes > 1:  # the other ranks get one plan only
        state.head_start_steps = 0
    elif not checkpoint:
        enough = (steps for steps in _HEAD_START_STEPS if _frames_for(steps, state) <= training.lengths.sum())
        state.head_start_steps = next(enough, 0)
    return TrainingPlan(
        run,
        settings,
        state,
        checkpoint,
        training,
        held_out,
        encoder.name,
        encoder.dimensions,
        max_steps,
        max_minutes,
        resumed_from=state.step or None,
    )


def check_resumable(state: State, clips: Sequence[Clip], encoder: EncoderSource) -> None:
    remedy = "Add --from-scratch to begin a new model; the old one is kept beside it."
    if not encoder.made(state.encoder_key):
        raise VcprepError(f"The model so far was trained on another encoder than {encoder.name}. {remedy}")
    if new := {clip.speaker for clip in clips} - set(state.speakers):
        raise VcprepError(f"The model so far does not have the speaker {min(new)}. {remedy}")


def _hold_out(clips: Sequence[Clip]) -> list[str]:
    """Choose the digests of the validation clips: about one in twenty, and never a speaker's only clip."""
    ranked = sorted(clips, key=lambda clip: clip.digest)
    needed = set({clip.speaker: clip.digest for clip in ranked}.values())
    spare = dict.fromkeys(clip.digest for clip in ranked if clip.digest not in needed)
    return list(spare)[: min(_MAX_HELD_OUT, 1 + len(clips) // 20)]
