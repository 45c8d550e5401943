"""Where a dataset's recordings came from, and whether that can be believed."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from vcprep.audio.probe import probe
from vcprep.dataset.folder import Dataset
from vcprep.dataset.identity import place_of
from vcprep.dataset.migration import RawFile, identify_recordings
from vcprep.dataset.records import Origin, SourceRecord
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.cache import cache_file
from vcprep.runtime.names import fingerprint
from vcprep.sources.source import Source, content_of
from vcprep.stages.slicing.recording import VERSION


def _permit(dataset: Dataset, raw: Path | str) -> Path:
    return cache_file("sliced", (str(dataset.root), str(raw)))


def _seal(dataset: Dataset, raw: str) -> str:
    return fingerprint(f"{place_of(dataset.root)}{raw}", 16)


def note_origin(dataset: Dataset, raw: Path | None, *, finished: bool) -> None:
    """The user has named this RAW for this dataset, so vcprep may go back to it unasked. None leaves it as it was."""
    origin = replace(dataset.origin, finished=finished)
    if raw:
        origin = Origin(name := str(raw.resolve()), finished, _seal(dataset, name))
        with suppress(OSError):  # for disks that number their folders anew each time that they are plugged in
            if not (path := _permit(dataset, name)).exists():
                files.write_bytes(path, b"")
    if origin != dataset.origin:
        files.write_json(dataset.origin_file, origin)


def named_raw(dataset: Dataset) -> Path | None:
    """RAW, if this user named it, or if nothing is there. A stranger's dataset could name any folder."""
    if not (raw := (origin := dataset.origin).raw):
        return None
    is_own = origin.seal == _seal(dataset, raw) or _permit(dataset, raw).exists()
    return Path(raw) if is_own or not os.path.exists(raw) else None


def own_raw(dataset: Dataset) -> Path | None:
    """RAW, if it is still there and this user named it."""
    return raw if (raw := named_raw(dataset)) and os.path.exists(raw) else None


def identify_old_records(dataset: Dataset, listed: Mapping[str, Source]) -> None:
    readable = (RawFile(s.key, s.name, s.path, s.bytes, s.modified_ns) for s in listed.values() if not s.problem)
    identify_recordings(dataset, readable, content_of)


def review_old_versions(dataset: Dataset, unchanged: Iterable[Source]) -> tuple[int, set[str]]:
    """(how many records of an earlier algorithm hold as they are, the keys of those to slice again).

    Version 1 misread joined files, gaps and tracks, none of which a plain WAV or FLAC has. Version 2 erased whispers
    and held notes in cleaning, and missed noise behind a gate. `remixing` finds the channels that either mixed wrongly.
    """
    confirmed, outdated, is_plain = 0, set(), cache(_is_plain)
    for source in unchanged:
        if (record := dataset.sources[source.key]).version != VERSION and not source.problem:
            was_read_well = record.version == 2 or (
                record.version == 1 and record.status == "ok" and _lies_within(source, record) and is_plain(source.path)
            )
            if was_read_well and not dataset.settings.clean:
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


def is_other_raw(dataset: Dataset, raw: Path, listed: Mapping[str, Source]) -> bool:
    """Whether it lacks the recordings that the dataset was made from."""
    useful = [record for record in dataset.sources.values() if record.clips]
    return not _has_them(dataset, raw, listed, useful)


def _has_them(dataset: Dataset, raw: Path, listed: Mapping[str, Source], useful: Sequence[SourceRecord]) -> bool:
    present = [record for record in useful if record.key in listed]
    sizes = {source.bytes for source in listed.values()}
    alike = [record for record in useful if record.file_stamp[0] in sizes]  # a renamed recording keeps its size
    if dataset.origin.raw == str(raw.resolve()):  # files come and go in the same folder
        return bool(present or alike or not useful)
    expected = sum(not record.gone for record in useful) or len(useful)
    same = [record for record in present if record.file_stamp[0] == listed[record.key].bytes]
    if 2 * len(same) < expected:
        wanted = {record.file_stamp[0] for record in alike}
        contents = {_content(each) for each in listed.values() if each.bytes in wanted and not each.problem}
        same = [record for record in alike if record.content in contents or not record.content]
    return 2 * len(same) >= expected or any(record.gone for record in same)


def _content(source: Source) -> str:
    with suppress(OSError):
        return content_of(source.path)
    return ""


def still_there(dataset: Dataset) -> list[SourceRecord]:
    """The records with clips whose files lie where they were last taken from."""
    if not (home := dataset.origin.raw) or not os.path.exists(home):
        return []
    folder = Path(home) if os.path.isdir(home) else Path(home).parent

    def is_there(record: SourceRecord) -> bool:
        with suppress(OSError, ValueError):
            return (folder / record.source).stat().st_size == record.file_stamp[0]
        return False

    return [record for record in dataset.sources.values() if record.clips and not record.gone and is_there(record)]


def refuse_wrong_raw(dataset: Dataset, raw: Path, listed: Mapping[str, Source]) -> None:
    """Where the recordings are gone, the dataset takes new ones from anywhere."""
    there, home = still_there(dataset), dataset.origin.raw
    if there and not _has_them(dataset, raw, listed, there):
        raise VcprepError(
            f"{raw} lacks the recordings that {dataset.root} was made from (such as {there[0].source}, in {home}), "
            "so it may be the wrong folder. Nothing was changed. Give the right RAW, or a new OUT, "
            "or add --replace to set the old clips aside."
        )
