"""Extract content features for the clips that lack them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.audio.wav import read_clip
from vcprep.dataset.features import FeatureSet, Stored
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.migration import rename_encoder_features
from vcprep.dataset.records import Clip
from vcprep.models import pitch
from vcprep.models.hub import DEFAULT_ENCODER, PRECISIONS, EncoderSource, filed_as, find_encoder
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.stages.features.encoding import Encoding, encode_all
from vcprep.stages.features.precision import with_precision
from vcprep.stages.features.records import content_set


def dataset_encoder(context: Context, dataset: Dataset, name: str | None) -> EncoderSource:
    """Find the encoder asked for now, else the one asked for last, else the default."""
    return find_encoder(context, name or dataset.choices.encoder or DEFAULT_ENCODER)


def remember_encoder(dataset: Dataset, source: EncoderSource) -> None:
    rename_encoder_features(dataset, source.name, source.coarse_key, source.key)
    dataset.store_choices(
        replace(dataset.choices, encoder=source.name, encoder_dimensions=source.dimensions, encoder_key=source.key)
    )


def in_its_precision(context: Context, dataset: Dataset, source: EncoderSource, asked: str | None) -> EncoderSource:
    """Set the encoder to the precision of the dataset's latest features, if it has any."""
    journals = {each: content_set(dataset, filed_as(source.key, each)).journal.path for each in PRECISIONS}
    existing = sorted(
        (each for each in journals if journals[each].exists()), key=lambda e: -journals[e].stat().st_mtime
    )
    return with_precision(context, dataset, source, asked, existing)


def ensure_content(
    context: Context, dataset: Dataset, clips: Sequence[Clip], source: EncoderSource, precision: str | None = None
) -> int:
    remember_encoder(dataset, source)
    source = in_its_precision(context, dataset, source, precision)
    todo = (store := content_set(dataset, source.filed_as)).missing(clips)
    fill_contents(context, dataset, source, [(store, todo)], partial(clip_sound, dataset.audio_root))
    return len(todo)


def clip_sound(root: Path, clip: Clip, copy: int = 0) -> np.ndarray:
    return read_clip(root / clip.path, pitch.RATE_HZ)


def fill_contents(
    context: Context,
    dataset: Dataset,
    source: EncoderSource,
    todos: Sequence[tuple[FeatureSet[Stored], Sequence[Clip]]],
    sound: Callable[[Clip, int], np.ndarray],
) -> None:
    """Encode `sound(clip, n)` into the nth set. All sets go in one pass, so that a card never waits between them."""
    if not (items := [(clip, copy) for copy, (_, todo) in enumerate(todos) for clip in todo]):
        return
    stores, seconds = [store for store, _ in todos], {clip.digest: clip.duration for clip, _ in items}
    total_s = sum(clip.duration for clip, _ in items)
    files.require_space(dataset.root, total_s * 100 * source.dimensions, "Content")

    made: list[list[Stored]] = [[] for _ in stores]

    def record(results: list[tuple[int, Stored]]) -> None:
        for copy, store in enumerate(stores):
            store.journal.append(records := [row for own, row in results if own == copy])
            made[copy] += records
        meter.advance(sum(seconds[row.digest] for _, row in results))

    encoding = Encoding(source, partial(_load, sound), partial(_store, stores))
    with context.progress("Content", total_s) as meter:
        encode_all(context, encoding, items, lambda item: item[0].duration, record, shared=[dataset.root / MARKER])
    for store, records in zip(stores, made, strict=True):
        if records:
            store.note_written(records)
            store.prune(dataset.clips())


def _load(
    sound: Callable[[Clip, int], np.ndarray], item: tuple[Clip, int]
) -> tuple[list[np.ndarray], tuple[Clip, int]]:
    return [sound(*item)], item


def _store(
    stores: Sequence[FeatureSet[Stored]], item: tuple[Clip, int], contents: list[np.ndarray]
) -> tuple[int, Stored]:
    clip, copy = item
    return copy, stores[copy].save(clip.digest, contents[0])
