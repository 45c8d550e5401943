"""The `Model` for another trainer's file, and the card that says what that file does not."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from vcprep.conversion.converter import Converter
from vcprep.conversion.melody import PitchRange
from vcprep.conversion.survey import conversion_threads
from vcprep.exports.pieces import PieceData
from vcprep.models.hub import EncoderSource
from vcprep.runtime.context import Context
from vcprep.runtime.machine.devices import CPU
from vcprep.runtime.machine.drivers import find_gpus
from vcprep.trainers.inference.converter import ExternalConverter
from vcprep.trainers.inference.synthesiser import Synthesiser
from vcprep.trainers.locate import Install
from vcprep.trainers.model_files import Generator, ModelFormat


@dataclass(frozen=True)
class Speaker:
    number: int
    minutes: float | None = None  # of training audio
    median_hz: float | None = None
    spread_semitones: float | None = None
    low_hz: float | None = None  # nine tenths of the voiced frames lie between these two
    high_hz: float | None = None

    @property
    def pitch_range(self) -> PitchRange | None:
        if not (self.median_hz and self.spread_semitones and 20 < self.median_hz < 4000 and self.spread_semitones > 0):
            return None
        return PitchRange(math.log(self.median_hz), self.spread_semitones * math.log(2) / 12)


@dataclass(frozen=True, kw_only=True)
class Card:
    trainer: str
    speakers: dict[str, Speaker] = field(default_factory=dict)
    fills_gaps: bool = False  # whether an RVC model was trained with a pitch in its unvoiced frames


@dataclass(frozen=True, kw_only=True)
class ExternalModel:
    file: Path
    kind: ModelFormat
    generator: Generator
    card: Card
    index: Path | None
    install: Install
    find_encoder: Callable[[Context, str | None], EncoderSource]
    device: str | None

    @property
    def speakers(self) -> list[str]:
        return list(self.card.speakers)

    def load(self, context: Context, speaker: str, encoder: str | None) -> Converter:
        from vcprep.models.content import load_encoder

        source, who = self.find_encoder(context, encoder), self.card.speakers[speaker]
        job = {"trainer": self.card.trainer, "speaker": who.number, "fills_gaps": self.card.fills_gaps}
        job |= {"index": self.index and str(self.index.resolve()), "device": self.device}
        synthesiser = Synthesiser(context, self.install, self.generator, job | {"threads": conversion_threads()})
        chosen = context.device() if self.device != "cpu" and (self.device or find_gpus()) else CPU
        assert chosen
        loaded = load_encoder(source, chosen.name)
        synthesiser.wait()
        features, shape = self.kind.features, replace(self.generator, weights={})

        def synthesise(data: PieceData) -> np.ndarray:
            return synthesiser.synthesise(features(shape, data))

        return ExternalConverter(loaded, synthesise, shape.sample_rate, who.pitch_range)
