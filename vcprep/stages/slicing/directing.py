"""What `--voice`, `--clean`, `--separate` and `--sentences` add around slicing. Plain slicing imports none of it."""

from collections.abc import Mapping, Sequence
from dataclasses import fields

from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import SliceSettings, Turn
from vcprep.models import store
from vcprep.models.words.source import SENTENCE_MODEL, find_whisper
from vcprep.runtime.context import Context
from vcprep.sources.source import Source
from vcprep.stages.cut.turns import HeardSource
from vcprep.stages.enhance.separation import separate_vocals


def fetch_models(context: Context, settings: SliceSettings) -> None:
    """All at once, so that a missing one does not come to light after an hour of listening."""
    store.fetch(context, [*store.FOR_HEARING * settings.listens, *[store.DENOISER] * settings.clean])
    if settings.sentences:
        find_whisper(context, SENTENCE_MODEL)


def directed(
    context: Context, dataset: Dataset, todo: Sequence[Source], turns: Mapping[str, list[Turn]], settings: SliceSettings
) -> Sequence[Source]:
    """The sources with their turns and their vocals, ready to be sliced."""
    if todo and settings.clean:
        store.fetch(context, [store.EVENTS, store.EVENT_STATISTICS, store.DENOISER])
    if todo and settings.sentences:
        find_whisper(context, SENTENCE_MODEL)
    todo = [_with_turns(source, turns[source.key]) if source.key in turns else source for source in todo]
    return separate_vocals(context, dataset, todo) if settings.separate else todo


def _with_turns(source: Source, turns: list[Turn]) -> HeardSource:
    return HeardSource(**{each.name: getattr(source, each.name) for each in fields(Source)}, turns=turns)
