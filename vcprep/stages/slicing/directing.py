"""What `--voice`, `--clean`, `--separate` and `--sentences` add around slicing. Plain slicing imports none of it."""

from collections.abc import Mapping, Sequence
from dataclasses import fields

from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import SliceSettings, Turn
from vcprep.models import store
from vcprep.models.words.source import SENTENCE_MODEL, find_whisper
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.sources.source import Source
from vcprep.stages.cut.turns import HeardSource
from vcprep.stages.diarize.records import own_sounds
from vcprep.stages.enhance.separation import vocals_digest, with_vocals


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
    return with_vocals(context, dataset, todo) if settings.separate else todo


def _with_turns(source: Source, turns: list[Turn]) -> HeardSource:
    return HeardSource(**{each.name: getattr(source, each.name) for each in fields(Source)}, turns=turns)


def remove_unused(dataset: Dataset) -> None:
    """The vocals of recordings that have left the dataset, and the uncleaned copies of clips that have."""
    records = [record for record in dataset.sources.values() if record.stamp and record.content]
    wanted = {vocals_digest(str(record.content), record.file_stamp[1], record.choices) for record in records}
    wanted |= {clip.edited_from or clip.digest for clip in dataset.clips()}
    wanted |= {uncut.clip.digest for record in records for uncut in record.uncut or ()}
    wanted |= {clip.digest for record in records if record.made for clip in record.made.clips}
    for digest, path in (*own_sounds(dataset.root, "vocals"), *own_sounds(dataset.root, "uncleaned")):
        if digest not in wanted:
            path.unlink()
            files.remove_empty_folders(path.parent, dataset.root)
