"""The `Evaluator` of the built-in voice. It scores between training steps, and model.safetensors is its choice."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from vcprep.conversion.converter import Converter
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.models.hub import EncoderSource
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.trainers.base import Checkpoint
from vcprep.trainers.evaluate import Evaluator
from vcprep.trainers.scores import MODELS, Comparison, Entry, kept_models
from vcprep.voice.model.archive import MODEL, MODEL_FILE, DamagedArchiveError, read_archive, read_metadata
from vcprep.voice.training.checkpoints import checkpoint_paths, step_of
from vcprep.voice.training.state import State


class BuiltinEvaluator(Evaluator):
    cost_s = 4.0

    def __init__(
        self,
        context: Context,
        dataset: Dataset,
        clips: Sequence[Clip],
        state: State | None,
        encoder: Callable[[], EncoderSource],
    ) -> None:
        """`state` names the held-out clips. There is none if the checkpoints were deleted."""
        held_out = [clip for clip in clips if state and clip.digest in state.held_out]
        super().__init__(context, dataset, "builtin", clips, sorted(held_out, key=lambda clip: clip.digest))
        self._encoder = encoder
        if state and not self.record.data_key:
            self.record.data_key = state.data_key
        with suppress(VcprepError):  # a model that is not among the others must not be lost to a new choice
            if (model := self.run / MODEL_FILE).exists() and not self._path(step := read_metadata(model).step).exists():
                self.copy(model, self._path(step))
                if not self.record.entries and state and state.best_loss is not None:
                    loss = files.read_json(self.run / "summary.json").get("validation_loss")
                    self.record.entries = [Entry(step, loss)]

    def _path(self, step: int) -> Path:
        return self.run / MODELS / f"step-{step}.safetensors"

    def saved(self) -> list[Checkpoint]:
        return kept_models(self.run)

    def encoder(self) -> EncoderSource:
        return self._encoder()

    def load(self, path: Path) -> Converter:
        import torch

        from vcprep.models.content import load_encoder
        from vcprep.voice.inference import VoiceConverter
        from vcprep.voice.model.voice import Voice

        voice = Voice.load(path, torch.device("cpu"))
        if not (encoder := self.encoder()).made(voice.encoder_key) or self.speaker not in voice.speakers:
            raise VcprepError(f"it was not trained on {self.speaker} with the encoder {encoder.name}")
        return VoiceConverter(voice, voice.speakers.index(self.speaker), load_encoder(encoder, "cpu"))

    def keep(self) -> None:
        for _ in self.record.entries:
            if not (chosen := self.record.chosen):
                return
            try:
                read_archive(self._path(chosen.step), MODEL)  # a damaged file must not replace a sound one
            except VcprepError as error:
                chosen.problem, chosen.scores = str(error), None
                self.record.picked = None if self.record.picked == chosen.step else self.record.picked
            else:
                self.copy(self._path(chosen.step), self.run / MODEL_FILE)
                return

    def compare(self, choose: int | str | None) -> Comparison:
        """The saves that training goes on from compete too."""
        for path in checkpoint_paths(self.run):
            if not self._path(step_of(path)).exists():
                self._make_model_of(path)
        return super().compare(choose)

    def _make_model_of(self, checkpoint: Path) -> None:
        import torch

        from vcprep.voice.model.voice import Voice

        try:
            voice = Voice.load(checkpoint, torch.device("cpu"))
        except DamagedArchiveError as error:
            return self.context.warn(str(error))
        voice.encoder = voice.encoder or self.encoder().name
        self.output.write_bytes(self._path(step_of(checkpoint)), voice.pack(), durable=True)

    # What the training loop calls:

    def add(self, step: int, model: bytes, loss: float) -> None:
        self.output.write_bytes(self._path(step), model, durable=True)
        self.record.note(list(self.found()))
        entry = next(entry for entry in self.record.entries if entry.step == step)
        entry.loss = round(loss, 6) if math.isfinite(loss) else None
        if entry.checksum != files.checksum(self._path(step)):
            entry.scores = entry.problem = None
        self.store()

    def poll(self, *, is_last: bool = False) -> None:
        while not self.context.cancel.is_set() and (entry := self.due(is_last=is_last)):
            self.score(entry)

    @property
    def chosen_step(self) -> int | None:
        return self.record.chosen.step if self.record.chosen else None

    def summary(self) -> files.JsonObject:
        samples = ["samples/before.wav", f"samples/step-{self.chosen_step}.wav"]
        return {"model_step": self.chosen_step, "samples": samples if (self.run / samples[1]).exists() else []}

    def has_stopped_improving(self, state: State) -> bool:
        """The held-out loss decides where the scores show no late gain: a fast card leaves time for few of them."""
        by_loss = state.step >= state.patience_ends and not self.record.has_gained_after(state.step // 2)
        return by_loss or self.record.has_stopped_improving
