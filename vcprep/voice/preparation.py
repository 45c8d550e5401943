"""What the built-in voice trains on: each clip's vocoder frames, and the content of the clip in disguise.

The network hears the target's words in other voices and must still answer in the target's. It cannot then lean on
whatever the encoder lets through of the speaker, which at conversion is someone else.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.audio.loudness import block_powers, gain_to_reach
from vcprep.audio.wav import read_clip
from vcprep.dataset.features import FeatureSet
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.extraction import pitch
from vcprep.extraction.fill import Rows, extract, light_workers
from vcprep.extraction.hub import EncoderSource
from vcprep.extraction.stage import PickDevice, clip_sound, content_set, ensure_pitch, fill_contents, pitch_set
from vcprep.parallel.executor import Workers
from vcprep.voice import analysis

REFERENCE_LUFS = -23.0


@dataclass(frozen=True)
class Stores:
    frames: FeatureSet
    contents: list[FeatureSet]  # the clips as they are, then each disguise


def stores_for(dataset: Dataset, encoder: EncoderSource, disguises: float) -> Stores:
    features, tracker = dataset.root / "features", pitch_set(dataset).folder.name.removeprefix("pitch-")
    disguised = [FeatureSet(features / f"disguise{n}-{encoder.key}-1") for n in range(1, math.ceil(disguises) + 1)]
    return Stores(FeatureSet(features / f"vocoder-{tracker}-1"), [content_set(dataset, encoder), *disguised])


def copies_of(clip: Clip, disguises: float) -> int:
    """How many content arrays a clip has, its own included."""
    return 1 + int(disguises) + (int(clip.digest[:4], 16) < disguises % 1 * 16**4)


def prepare(
    dataset: Dataset,
    clips: Sequence[Clip],
    encoder: EncoderSource,
    disguises: float,
    workers: Workers,
    pick_device: PickDevice,
) -> Stores:
    ensure_pitch(dataset, clips, workers)
    stores = stores_for(dataset, encoder, disguises)
    if todo := stores.frames.missing(clips):
        with light_workers(dataset, workers) as executor:
            work = partial(_analyse, pitch_set(dataset))
            extract(
                dataset, executor, stores.frames, todo, work, label="Timbre", bytes_per_second=200 * analysis.COLUMNS
            )
    todos = [store.missing(c for c in clips if n < copies_of(c, disguises)) for n, store in enumerate(stores.contents)]
    sound = partial(_sound, dataset.root, stores.frames)
    fill_contents(dataset, encoder, list(zip(stores.contents, todos, strict=True)), sound, workers, pick_device)
    return stores


def _analyse(pitches: FeatureSet, root: Path, store: FeatureSet, clips: Sequence[Clip]) -> Rows:
    rows = []
    for clip in clips:
        audio = read_clip(root / clip.path, analysis.RATE_HZ)
        audio *= np.float32(gain_to_reach(block_powers(audio, analysis.RATE_HZ), REFERENCE_LUFS))
        rows.append(store.save(clip.digest, analysis.analyse(audio, pitches.load(clip.digest)).astype(np.float16)))
    return rows


def _sound(root: Path, frames: FeatureSet, clip: Clip, copy: int) -> np.ndarray:
    return disguise(frames.load(clip.digest), clip.digest, copy) if copy else clip_sound(root, clip)


def disguise(frames: np.ndarray, digest: str, number: int) -> np.ndarray:
    """A clip respoken at 16 kHz by another voice and microphone. The same arguments give the same sound."""
    from vcprep.voice.synthesis import synthesise

    random = np.random.default_rng([int(digest, 16), number])
    frames = frames.astype(np.float32)
    # Anywhere from a deep man's voice to a high woman's. A shorter throat tends to go with a higher pitch.
    shift = random.uniform(math.log(80), math.log(270)) - np.median(frames[:, analysis.LOG_F0])
    frames[:, analysis.LOG_F0] = np.clip(frames[:, analysis.LOG_F0] + shift, math.log(45), math.log(1500))
    formant_ratio = math.exp(np.clip(0.2 * shift, -0.2, 0.2) + random.normal(0, 0.05))
    bands = np.linspace(0, 9, len(analysis.BANDS_HZ))
    frames[:, analysis.ENVELOPE] += np.interp(bands, np.arange(10), random.normal(0, 0.45, 10))
    audio = synthesise(frames, pitch.RATE_HZ, formant_ratio, seed=int(random.integers(2**31)))[:-1]
    audio *= np.float32(gain_to_reach(block_powers(audio, pitch.RATE_HZ), REFERENCE_LUFS))
    size = 2 ** (len(audio) - 1).bit_length()
    slope = (np.fft.rfftfreq(size, 1 / pitch.RATE_HZ) + 50) ** -random.uniform(0, 1)
    noise = np.fft.irfft(np.fft.rfft(random.standard_normal(size)) * slope)[: len(audio)]
    return (audio + noise * audio.std() / noise.std() * 10 ** (-random.uniform(22, 55) / 20)).astype(np.float32)
