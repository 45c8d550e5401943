"""Plan a run: its state, checkpoint and validation split, decided once and then sent to every rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.models.hub import EncoderSource
from vcprep.runtime.context import Context
from vcprep.sizing.cost import Settings
from vcprep.voice.training.checkpoints import load_checkpoint, newest_valid_checkpoint
from vcprep.voice.training.corpus import Corpus
from vcprep.voice.training.preparation import TrainingFeatures
from vcprep.voice.training.state import State, data_key_of

_MAX_HELD_OUT = 16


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
    training = corpus.subset(~held)
    return TrainingPlan(
        run, settings, state, checkpoint, training, held_out, encoder.name, encoder.dimensions, max_steps, max_minutes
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
