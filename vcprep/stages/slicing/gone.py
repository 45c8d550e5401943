"""How RAW stands to the records: which hold, which recordings are gone, and which the user has taken out."""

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
from vcprep.stages.slicing.recording import is_current

NOT_IN_RAW = "it is not in RAW"
_MAY_PASS = ("unreadable", "missing")  # as when a file is locked, or its drive is away


def list_or_nothing(context: Context, dataset: Dataset, raw: Path, *, says_why: bool = False) -> Listing:
    """For a dataset that has clips, a RAW that is gone or empty is no error.

    A table that cannot be read is one, unless its files are all gone: one with no header is known by them alone.
    """
    try:
        return list_sources(context, raw, is_dataset, may_be_gone=True)
    except VcprepError as error:
        if os.path.isfile(raw) and raw.stat().st_size and is_table(raw) and still_there(dataset):
            raise
        if says_why and os.path.exists(raw):
            context.say(str(error))
        return Listing([], [], [])


def file_stamp(source: Source) -> str:
    return f"{source.bytes}/{source.modified_ns}"


def why_gone(record: SourceRecord, source: Source | None, *, retries: bool) -> str | None:
    """As far as that is known without reading the file."""
    if source is None:
        return NOT_IN_RAW
    if not source.bytes:
        return source.problem or "empty: it holds no samples"
    is_worth_a_try = retries and str(record.gone).startswith(_MAY_PASS)
    return record.gone if record.tried == file_stamp(source) and not is_worth_a_try else None


def taken_out(dataset: Dataset, raw: Path, listed: Mapping[str, Source]) -> Iterator[str]:
    """The keys that a table has no row for, though it had one, and those whose files are now divided otherwise."""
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
    for source in listing.sources:
        source.speaker, source.track = settings.speaker or source.speaker, settings.track
    if lost := [s for s in listing.sources if s.columns is not None and not s.bytes and s.key not in dataset.sources]:
        _name_as_before(dataset, lost, {source.key for source in listing.sources})
    return {source.key: source for source in listing.sources}


def _name_as_before(dataset: Dataset, lost: Sequence[Source], listed: Collection[str]) -> None:
    """A row such as `LJ001` was known as `wavs/LJ001.wav`, which cannot be found out again once the files are gone."""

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


def holds(record: SourceRecord, source: Source, settings: SliceSettings) -> bool:
    """Whether slicing it again would give the same clips."""
    return is_current(record, source, settings) and not record.made and not pins.are_due(record)


def mark_gone(
    dataset: Dataset, listed: Mapping[str, Source], removed: Collection[str], settings: SliceSettings, *, is_other: bool
) -> tuple[set[str], bool]:
    """(the keys of the recordings that are known to be gone, whether any record has changed)."""
    away, has_changed = set(), False
    for key, record in dataset.sources.items():
        if record.clips and key not in removed:
            source, was = listed.get(key), (record.gone, record.tried)
            if why := why_gone(record, source, retries=True):
                away.add(key)
                record.gone, record.tried = why, file_stamp(source) if source else None
            elif source and holds(record, source, settings):
                record.gone = record.tried = None
            elif is_other:  # in another RAW, a file of the same name did not overwrite it
                record.gone = NOT_IN_RAW
            has_changed |= was != (record.gone, record.tried)
    if has_changed:
        hold_captions(dataset)
    return away, has_changed


def survey_raw(context: Context, dataset: Dataset, raw: Path) -> tuple[int, set[str]]:
    """(how many recordings are new, changed or taken out, the keys of those that are gone)."""
    known = dataset.sources
    try:
        listed = by_key(dataset, list_or_nothing(context, dataset, raw), dataset.settings)
    except VcprepError:
        return len(known), set()
    removed = set(taken_out(dataset, raw, listed))
    away = {key for key, r in known.items() if r.clips and why_gone(r, listed.get(key), retries=False)} - removed
    stale = [
        key
        for key, source in listed.items()
        if key not in known
        or (known[key].stamp and key not in away and not holds(known[key], source, dataset.settings))
    ]
    return len(stale) + len(removed), away
