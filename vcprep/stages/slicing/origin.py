"""Where a dataset's recordings came from, and whether that can be believed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from vcprep.audio.probe import probe
from vcprep.dataset import decisions
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import SourceRecord
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.cache import cache_file
from vcprep.sources.source import Source, content_of
from vcprep.stages.slicing.recording import VERSION


def _permit(dataset: Dataset, raw: Path | str) -> Path:
    return cache_file("sliced", (str(dataset.root), str(raw)))


def permit(dataset: Dataset, raw: Path) -> None:
    """The user has named this RAW for this dataset, so vcprep may go back to it unasked."""
    with suppress(OSError):
        if not (path := _permit(dataset, raw.resolve())).exists():
            files.write_bytes(path, b"")


def own_raw(dataset: Dataset) -> Path | None:
    """RAW, if it is still there and this user named it. A stranger's dataset could name any folder on this machine."""
    raw = dataset.origin.raw
    return Path(raw) if raw and _permit(dataset, raw).exists() and Path(raw).exists() else None


def identify_old_records(dataset: Dataset, listed: Mapping[str, Source]) -> None:
    """Format 1 did not note a recording's content. Each is found by its size and its name or time, while it can be."""
    if not (old := [record for record in dataset.sources.values() if record.clips and not record.content]):
        return
    by_size: dict[int, list[Source]] = defaultdict(list)
    for source in listed.values():
        by_size[source.bytes].append(source)
    for record in old:
        size, modified_ns = record.file_stamp
        same = [source for source in by_size[size] if not source.problem]
        found = (
            [source for source in same if (source.name, source.modified_ns) == (record.source, modified_ns)]
            or [source for source in same if source.modified_ns == modified_ns]
            or [source for source in same if source.name == record.source]
            or [source for source in same if source.key not in dataset.sources]
        )
        if len({source.path for source in found}) == 1:
            with suppress(OSError):
                record.content = content_of(found[0].path)
        elif record.key in listed and not listed[record.key].problem:
            record.content = f"replaced-{size}"  # another recording has its name now, and must not get its decisions
    if any(record.content for record in old):
        decisions.bind_to_content(dataset)
        dataset.rewrite_records()


def review_old_versions(dataset: Dataset, unchanged: Iterable[Source]) -> tuple[int, set[str]]:
    """(how many records of an earlier algorithm hold as they are, the keys of those to slice again).

    Version 1 misread joined files, gaps and tracks, none of which a plain WAV or FLAC has.
    """
    confirmed, outdated, is_plain = 0, set(), cache(_is_plain)
    for source in unchanged:
        if (record := dataset.sources[source.key]).version != VERSION and not source.problem:
            if record.version == 1 and record.status == "ok" and _lies_within(source, record) and is_plain(source.path):
                record.version, confirmed = VERSION, confirmed + 1
            else:
                outdated.add(source.key)
    return confirmed, outdated


def _lies_within(source: Source, record: SourceRecord) -> bool:
    """A row that overshot its file may have been in milliseconds."""
    return not source.end_s or source.end_s - source.start_s < record.duration + 1


def _is_plain(path: str) -> bool:
    with suppress(VcprepError):
        return probe(Path(path)).kind in ("pcm", "flac")
    return False


def refuse_wrong_raw(dataset: Dataset, raw: Path, listed: Mapping[str, Source]) -> None:
    useful = [record for record in dataset.sources.values() if record.clips]
    present = [record for record in useful if record.key in listed]
    origin, sizes = dataset.origin.raw, {source.bytes for source in listed.values()}
    alike = [record for record in useful if record.file_stamp[0] in sizes]  # a renamed recording keeps its size
    if origin == str(raw.resolve()):  # files come and go in the same folder
        plausible = bool(present or alike)
    else:
        same = [record for record in present if record.file_stamp[0] == listed[record.key].bytes]
        if 2 * len(same) < len(useful):
            wanted = {record.file_stamp[0] for record in alike}
            contents = {content_of(each.path) for each in listed.values() if each.bytes in wanted and not each.problem}
            same = [record for record in alike if record.content in contents or not record.content]
        plausible = 2 * len(same) >= len(useful)
    if useful and not plausible:
        raise VcprepError(
            f"{raw} lacks the recordings that {dataset.root} was made from (such as {useful[0].source}, in {origin}), "
            "so it may be the wrong folder. Nothing was changed. Give the right RAW, or a new OUT, "
            "or add --replace to drop the old clips."
        )
