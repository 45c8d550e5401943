"""Where a dataset's recordings came from, and whether that can be believed."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vcprep.dataset.folder import Dataset
from vcprep.dataset.identity import place_of
from vcprep.dataset.records import Origin, SourceRecord
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.cache import cache_file
from vcprep.runtime.names import fingerprint
from vcprep.sources.source import Source, content_of


def _permit(dataset: Dataset, raw: Path | str) -> Path:
    return cache_file("sliced", (str(dataset.root), str(raw)))


def _seals(dataset: Dataset, raw: str) -> list[str]:
    """Return the seals of this very folder. The first leaves its path out, and so outlasts renaming."""
    place = place_of(dataset.root)
    return [fingerprint(f"{each}{raw}", 16) for each in (replace(place, path=""), place)]


def note_origin(dataset: Dataset, raw: Path | None, *, finished: bool) -> None:
    """Record that the user named this RAW, so that later commands may read it unasked. None keeps the old one."""
    origin = replace(dataset.origin, finished=finished)
    if raw:
        origin = Origin(name := str(raw.resolve()), finished, _seals(dataset, name)[0])
        with suppress(OSError):  # for disks that number their folders anew each time that they are plugged in
            if not (path := _permit(dataset, name)).exists():
                files.write_bytes(path, b"")
    if origin != dataset.origin:
        files.write_json(dataset.origin_file, origin)


def named_raw(dataset: Dataset) -> Path | None:
    """Return RAW if this user named it, or if nothing is there. A stranger's dataset could name any folder."""
    if not (raw := (origin := dataset.origin).raw):
        return None
    is_own = origin.seal in _seals(dataset, raw) or _permit(dataset, raw).exists()
    return Path(raw) if is_own or not os.path.exists(raw) else None


def own_raw(dataset: Dataset) -> Path | None:
    """Return RAW if it is still there and this user named it."""
    return raw if (raw := named_raw(dataset)) and os.path.exists(raw) else None


def check_raw(dataset: Dataset, raw: Path, listed: Mapping[str, Source], *, may_replace: bool) -> bool:
    """Return whether this RAW lacks the dataset's recordings, and refuse it if those are still where they were."""
    if _has_them(dataset, raw, listed, [record for record in dataset.sources.values() if record.clips]):
        return False
    if not may_replace and (there := still_there(dataset)) and not _has_them(dataset, raw, listed, there):
        raise VcprepError(
            f"{raw} lacks the recordings that {dataset.root} was made from (such as {there[0].source}, in "
            f"{dataset.origin.raw}), so it may be the wrong folder. Nothing was changed. Give the right RAW, or a new "
            "OUT, or add --replace to set the old clips aside."
        )
    return True


def _has_them(dataset: Dataset, raw: Path, listed: Mapping[str, Source], useful: Sequence[SourceRecord]) -> bool:
    """Whether RAW has these recordings: any of them if it is the last RAW, and otherwise half, or one that was gone."""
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
    """Return the records with clips whose recordings are still in the last RAW."""
    if not (home := dataset.origin.raw) or not os.path.exists(home):
        return []
    folder = Path(home) if os.path.isdir(home) else Path(home).parent

    def is_there(record: SourceRecord) -> bool:
        with suppress(OSError, ValueError):
            return (folder / record.source).stat().st_size == record.file_stamp[0]
        return False

    return [record for record in dataset.sources.values() if record.clips and not record.gone and is_there(record)]
