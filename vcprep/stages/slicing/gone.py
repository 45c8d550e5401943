"""Match the recordings in RAW to the records: which are current, which are gone, and which the user took out."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import eq
from pathlib import Path

from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.dataset.records import SliceSettings, SourceRecord
from vcprep.errors import VcprepError
from vcprep.runtime.context import Context
from vcprep.sources.listing import Listing, is_table, list_sources
from vcprep.sources.source import MEDIA_SUFFIXES, Source
from vcprep.stages.cut import pins
from vcprep.stages.slicing.captions import hold_captions
from vcprep.stages.slicing.origin import still_there
from vcprep.stages.slicing.recording import stamp
from vcprep.stages.slicing.replacement import NOT_IN_RAW, size_and_time

_MAY_PASS = ("unreadable", "missing")  # as when a file is locked, or its drive is away


def list_or_nothing(context: Context, dataset: Dataset, raw: Path, *, says_why: bool = False) -> Listing:
    """List RAW for a dataset that has clips, and so can go on if RAW is gone or empty.

    An unreadable table is still an error, unless its files are all gone: one with no header is recognised by them.
    """
    try:
        return list_sources(context, raw, is_dataset, may_be_gone=True)
    except VcprepError as error:
        if os.path.isfile(raw) and raw.stat().st_size and is_table(raw) and still_there(dataset):
            raise
        if says_why and os.path.exists(raw):
            context.say(str(error))
        return Listing([], [], [])


def _why_gone(record: SourceRecord, source: Source | None, *, retries: bool) -> str | None:
    """Return why the recording cannot be sliced, as far as that is known without reading it."""
    if source is None:
        return NOT_IN_RAW
    if not source.bytes:
        return source.problem or "empty: it holds no samples"
    is_worth_a_try = retries and str(record.gone).startswith(_MAY_PASS)
    return record.gone if record.tried == size_and_time(source) and not is_worth_a_try else None


def taken_out(dataset: Dataset, raw: Path, listed: Mapping[str, Source]) -> Iterator[str]:
    """Yield the keys of records whose table row was deleted, or whose file is now divided into other rows."""
    if not (unlisted := [record for key, record in dataset.sources.items() if record.clips and key not in listed]):
        return
    has_rows = any(source.columns is not None for source in listed.values())
    is_divided = {(each.bytes, each.modified_ns): each.key != each.name for each in listed.values()}
    for record in unlisted:
        was_a_row = record.columns is not None and record.gone != NOT_IN_RAW
        is_redivided = record.file_stamp in is_divided and (record.stretch or is_divided[record.file_stamp])
        if is_redivided or (has_rows and (was_a_row or os.path.isfile(raw.parent / record.source))):
            yield record.key


def by_key(dataset: Dataset, listing: Listing, settings: SliceSettings) -> dict[str, Source]:
    """Return the listed sources by key, with the speaker and track that the settings give them."""
    for source in listing.sources:
        source.speaker, source.track = settings.speaker or source.speaker, settings.track
    if lost := [s for s in listing.sources if s.columns is not None and not s.bytes and s.key not in dataset.sources]:
        _name_as_before(dataset, lost, {source.key for source in listing.sources})
    return {source.key: source for source in listing.sources}


def _name_as_before(dataset: Dataset, lost: Sequence[Source], listed: Collection[str]) -> None:
    """Give rows whose files are gone the keys that they had: a row `LJ001` was stored as `wavs/LJ001.wav`."""

    def parts(name: str) -> list[str]:
        stem, suffix = posixpath.splitext(name)
        return (stem if suffix.lower() in MEDIA_SUFFIXES else name).split("/")[::-1]

    earlier: dict[tuple[str, str], list[SourceRecord]] = defaultdict(list)
    for record in dataset.sources.values():
        if record.clips and record.columns is not None and record.key not in listed:
            earlier[parts(record.source)[0], record.stretch or ""].append(record)
    for source in lost:
        own = parts(source.name)
        if namesakes := earlier[own[0], source.key.removeprefix(source.name)]:
            record = max(namesakes, key=lambda record: sum(map(eq, own, parts(record.source))))
            source.key, source.name = record.key, record.source
            namesakes.remove(record)


def is_current(record: SourceRecord | None, source: Source, settings: SliceSettings) -> bool:
    """Whether slicing the source again would give the clips of this record."""
    return bool(record and record.stamp == stamp(source, settings) and not record.made and not pins.are_due(record))


def mark_gone(
    dataset: Dataset, listed: Mapping[str, Source], removed: Collection[str], settings: SliceSettings, *, is_other: bool
) -> tuple[set[str], bool]:
    """Note in each record whether its recording is gone. Return the keys of those, and whether a record changed."""
    away, has_changed = set(), False
    for key, record in dataset.sources.items():
        if record.clips and key not in removed:
            source, was = listed.get(key), (record.gone, record.tried)
            if why := _why_gone(record, source, retries=True):
                away.add(key)
                record.gone, record.tried = why, size_and_time(source) if source else None
            elif source and is_current(record, source, settings):
                record.gone = record.tried = None
            elif is_other:  # in another RAW, a file of the same name did not overwrite it
                record.gone = NOT_IN_RAW
            has_changed |= was != (record.gone, record.tried)
    if has_changed:
        hold_captions(dataset)
    return away, has_changed


def survey_raw(context: Context, dataset: Dataset, raw: Path) -> tuple[int, set[str]]:
    """Return how many recordings are new, changed or taken out, and the keys of the gone ones. Change nothing."""
    known = dataset.sources
    try:
        listed = by_key(dataset, list_or_nothing(context, dataset, raw), dataset.settings)
    except VcprepError:
        return len(known), set()
    removed = set(taken_out(dataset, raw, listed))
    away = {key for key, r in known.items() if r.clips and _why_gone(r, listed.get(key), retries=False)} - removed
    stale = [
        key
        for key, source in listed.items()
        if key not in known
        or (known[key].stamp and key not in away and not is_current(known[key], source, dataset.settings))
    ]
    return len(stale) + len(removed), away
