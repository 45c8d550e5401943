"""`features`: pitch and content for every clip that lacks them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from vcprep import console
from vcprep.audio.wav import read_clip
from vcprep.dataset.features import FeatureSet, remember, remembered
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.extraction import pitch
from vcprep.extraction.fill import Rows, encoder_workers, extract, light_workers
from vcprep.extraction.hub import DEFAULT_ENCODER, EncoderSource, find_encoder
from vcprep.machine.devices import Device
from vcprep.parallel.executor import Workers

# Called only when there is work, because it starts torch. None leaves the choice to each worker of a cluster.
PickDevice = Callable[[], Device | None]


@dataclass(frozen=True, kw_only=True)
class FeaturesResult:
    clips: int
    pitch_computed: int
    content_computed: int

    def __str__(self) -> str:
        return (
            f"Features for {console.count(self.clips, 'clip')} are up to date "
            f"(computed now: pitch for {self.pitch_computed:,}, content for {self.content_computed:,})."
        )


def pitch_set(dataset: Dataset) -> FeatureSet:
    return FeatureSet(dataset.root / "features" / remembered(dataset.root).get("pitch_folder", "pitch-swiftf0-1"))


def ensure_pitch(dataset: Dataset, clips: Sequence[Clip], workers: Workers, tracker: str | None = None) -> int:
    """Returns the number of clips that needed work, as do the other `ensure_` functions."""
    tracker = pitch.checked_tracker(tracker or remembered(dataset.root).get("pitch", "swiftf0"))
    remember(dataset.root, pitch=tracker, pitch_folder=f"pitch-{tracker}-1")
    if todo := pitch_set(dataset).missing(clips):
        dataset.changed = True
        with light_workers(dataset, workers) as executor:
            work = partial(_track, tracker)
            extract(dataset, executor, pitch_set(dataset), todo, work, label="Pitch", bytes_per_second=1000)
    return len(todo)


def _track(tracker: str, root: Path, store: FeatureSet, clips: Sequence[Clip]) -> Rows:
    tracks = ((clip, pitch.track(read_clip(root / clip.path, pitch.RATE_HZ), tracker)) for clip in clips)
    return [store.save(clip.digest, f0_hz, **pitch.statistics(f0_hz)) for clip, f0_hz in tracks]


def dataset_encoder(dataset: Dataset, name: str | None) -> EncoderSource:
    """The encoder asked for now, else the one asked for last, else the default."""
    return find_encoder(name or remembered(dataset.root).get("encoder", DEFAULT_ENCODER))


def remember_encoder(dataset: Dataset, source: EncoderSource) -> None:
    remember(dataset.root, encoder=source.name, encoder_dimensions=source.dimensions)


def content_set(dataset: Dataset, source: EncoderSource) -> FeatureSet:
    return FeatureSet(dataset.root / "features" / f"content-{source.key}-1")


def ensure_content(
    dataset: Dataset, clips: Sequence[Clip], workers: Workers, source: EncoderSource, pick_device: PickDevice
) -> int:
    remember_encoder(dataset, source)
    store = content_set(dataset, source)
    if todo := store.missing(clips):
        with encoder_workers(dataset, workers, pick_device(), sum(c.duration for c in todo)) as (executor, device):
            work = partial(encode_clips, source, device)
            extract(dataset, executor, store, todo, work, label="Content", bytes_per_second=100 * source.dimensions)
    return len(todo)


def encode_clips(source: EncoderSource, device: str, root: Path, store: FeatureSet, clips: Sequence[Clip]) -> Rows:
    encoded = encode(source, device, [read_clip(root / clip.path, pitch.RATE_HZ) for clip in clips])
    return [store.save(clip.digest, features) for clip, features in zip(clips, encoded, strict=True)]


def encode(source: EncoderSource, device: str, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
    """In a worker: (samples,) at 16 kHz -> (frames, dimensions) float16, for each clip."""
    import torch

    from vcprep.extraction.encoder import load_encoder

    if not source.folder.is_dir():  # a cluster's worker keeps its downloads elsewhere
        source = replace(source, folder=find_encoder(source.name).folder)
    encoder = load_encoder(source, _own_device(device))
    if encoder.device.type == "cpu":
        # A batch gains nothing on one core, and one clip at a time gives the same bytes for any number of jobs.
        torch.set_num_threads(1)
    else:
        try:
            return encoder.encode(clips)
        except torch.OutOfMemoryError:
            pass
    return [encoder.encode([clip])[0] for clip in clips]


@cache
def _own_device(device: str) -> str:
    if device == "auto":
        from vcprep.machine.devices import choose_device
        from vcprep.machine.probe import probe_machine
        from vcprep.parallel.cluster import place_on_host

        chosen = choose_device(probe_machine())
        return f"{chosen.kind}:{sorted(chosen.gpus)[place_on_host() % len(chosen.gpus)][0]}" if chosen.gpus else "cpu"
    return f"{device}:{os.environ['VCPREP_CARD']}" if "VCPREP_CARD" in os.environ else device
