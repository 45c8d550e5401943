"""What the built-in voice trains on: each clip's vocoder frames, and the content of it and its perturbed copies."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.audio.loudness import block_powers, gain_to_reach
from vcprep.audio.wav import read_clip
from vcprep.dataset.features import FeatureSet, Stored
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.models.hub import EncoderSource
from vcprep.runtime.context import Context
from vcprep.stages.features.content import clip_sound, fill_contents
from vcprep.stages.features.fill import fill
from vcprep.stages.features.records import PitchRecord, content_set, pitch_set
from vcprep.voice.training.perturbation import perturb
from vcprep.voice.vocoder import NEWEST
from vcprep.voice.vocoder.frames import RATE_HZ, REFERENCE_LUFS
from vcprep.voice.vocoder.synthesis import Vocoder


@dataclass(frozen=True)
class TrainingFeatures:
    frames: FeatureSet[Stored]
    contents: list[FeatureSet[Stored]]  # the clips as they are, then each perturbation
    vocoder: Vocoder = NEWEST
    perturbations: float = 0  # copies per clip; a fraction is the share of the clips that get one more

    def copies_of(self, clip: Clip) -> int:
        """Return how many content arrays a clip has, its own included."""
        return 1 + int(self.perturbations) + (int(clip.digest[:4], 16) < self.perturbations % 1 * 16**4)


def training_features(
    dataset: Dataset, encoder: EncoderSource, perturbations: float, vocoder: Vocoder
) -> TrainingFeatures:
    store = partial(FeatureSet.made_by, dataset.root, version=vocoder.version, kind=Stored)
    perturbed = [store(f"disguise{n}", encoder.filed_as) for n in range(1, math.ceil(perturbations) + 1)]
    frames = store("vocoder", pitch_set(dataset).folder.name.removeprefix("pitch-"))
    return TrainingFeatures(frames, [content_set(dataset, encoder.filed_as), *perturbed], vocoder, perturbations)


def prepare(
    context: Context, dataset: Dataset, encoder: EncoderSource, features: TrainingFeatures, copies: Mapping[str, int]
) -> None:
    """Compute what is missing, given the number of content arrays that each digest needs. Its pitch must be stored."""
    clips = [clip for clip in dataset.clips() if clip.digest in copies]
    make = partial(_analyse, dataset.audio_root, pitch_set(dataset), features)
    bytes_per_second = 200 * features.vocoder.columns
    fill(context, dataset, features.frames, clips, make, label="Timbre", bytes_per_second=bytes_per_second)
    todos = [
        (content, content.missing(clip for clip in clips if copy < copies[clip.digest]))
        for copy, content in enumerate(features.contents)
    ]
    fill_contents(context, dataset, encoder, todos, partial(_sound, dataset.audio_root, features))


def _analyse(root: Path, pitches: FeatureSet[PitchRecord], features: TrainingFeatures, clip: Clip) -> Stored:
    audio = read_clip(root / clip.path, RATE_HZ)
    audio *= np.float32(gain_to_reach(block_powers(audio, RATE_HZ), REFERENCE_LUFS))
    frames = features.vocoder.analyse(audio, pitches.load(clip.digest))
    return features.frames.save(clip.digest, frames.astype(np.float16))


def _sound(root: Path, features: TrainingFeatures, clip: Clip, copy: int) -> np.ndarray:
    if not copy:
        return clip_sound(root, clip)
    return perturb(features.vocoder, features.frames.load(clip.digest), clip.digest, copy)
