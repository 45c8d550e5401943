"""Which of a dataset's recordings are gone, so that their clips stay, and which the user has taken out."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.dataset.records import SourceRecord
from vcprep.errors import VcprepError
from vcprep.runtime.context import Context
from vcprep.sources.listing import Listing, is_table, list_sources
from vcprep.sources.source import Source

NOT_IN_RAW = "it is not in RAW"
_MAY_PASS = ("unreadable", "missing")  # as when a file is locked, or its drive is away


def list_or_nothing(context: Context, raw: Path) -> Listing:
    """For a dataset that has clips, a RAW that is gone or empty is no error. A table that cannot be read is."""
    try:
        return list_sources(context, raw, is_dataset)
    except VcprepError:
        if raw.is_file() and raw.stat().st_size and is_table(raw):
            raise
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
    """The keys that a table has no row for, though it had one, or though their files are there."""
    if any(source.columns is not None for source in listed.values()):
        for key, record in dataset.sources.items():
            was_a_row = record.columns is not None and record.gone != NOT_IN_RAW
            if key not in listed and (was_a_row or (raw.parent / record.source).is_file()):
                yield key
