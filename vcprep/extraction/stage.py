"""`features`: pitch and content for every clip that lacks them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from vcprep import console, files
from vcprep.audio.wav import read_clip
from vcprep.dataset.features import FeatureSet, remember, remembered
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.records import Clip
from vcprep.extraction import pitch
from vcprep.extraction.encoding import Encoding, encode_all
from vcprep.extraction.fill import Row, Rows, extract, light_workers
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
    before = remembered(dataset.root)
    if before.get("encoder") == source.name and "encoder_key" not in before:
        for folder in (dataset.root / "features").glob(f"*-{source.coarse_key}-1"):  # this encoder made them
            if not (renamed := folder.with_name(folder.name.replace(source.coarse_key, source.key))).exists():
                files.replace(folder, renamed)
    remember(dataset.root, encoder=source.name, encoder_dimensions=source.dimensions, encoder_key=source.key)


def content_set(dataset: Dataset, source: EncoderSource) -> FeatureSet:
    return FeatureSet(dataset.root / "features" / f"content-{source.key}-1")


def ensure_content(
    dataset: Dataset, clips: Sequence[Clip], workers: Workers, source: EncoderSource, pick_device: PickDevice
) -> int:
    remember_encoder(dataset, source)
    todo = (store := content_set(dataset, source)).missing(clips)
    fill_contents(dataset, source, [(store, todo)], partial(clip_sound, dataset.root), workers, pick_device)
    return len(todo)


def clip_sound(root: Path, clip: Clip, copy: int = 0) -> np.ndarray:
    return read_clip(root / clip.path, pitch.RATE_HZ)


def fill_contents(
    dataset: Dataset,
    source: EncoderSource,
    todos: Sequence[tuple[FeatureSet, Sequence[Clip]]],
    sound: Callable[[Clip, int], np.ndarray],
    workers: Workers,
    pick_device: PickDevice,
) -> None:
    """Encode `sound(clip, n)` into the nth set. All sets go in one pass, so that a card never waits between them."""
    if not (items := [(clip, copy) for copy, (_, todo) in enumerate(todos) for clip in todo]):
        return
    stores, seconds = [store for store, _ in todos], {clip.digest: clip.duration for clip, _ in items}
    total_s = sum(clip.duration for clip, _ in items)
    files.require_space(dataset.root, total_s * 100 * source.dimensions, "Content")

    def record(results: list[tuple[int, Row]]) -> None:
        for copy, store in enumerate(stores):
            store.journal.append(row for own, row in results if own == copy)
        bar.update(sum(seconds[row["digest"]] for _, row in results))

    encoding, device = Encoding(source, partial(_load, sound), partial(_store, stores)), pick_device()
    with console.progress("Content", total_s * (1 + 1e-9)) as bar:
        shared = [dataset.root / MARKER]
        encode_all(
            encoding, items, lambda item: item[0].duration, record, workers=workers, device=device, shared=shared
        )
    for store, todo in todos:
        if todo:
            store.tidy(dataset.clips())


def _load(
    sound: Callable[[Clip, int], np.ndarray], item: tuple[Clip, int]
) -> tuple[list[np.ndarray], tuple[Clip, int]]:
    return [sound(*item)], item


def _store(stores: Sequence[FeatureSet], item: tuple[Clip, int], contents: list[np.ndarray]) -> tuple[int, Row]:
    clip, copy = item
    return copy, stores[copy].save(clip.digest, contents[0])
