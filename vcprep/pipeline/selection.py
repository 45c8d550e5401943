"""Find the clips, recordings and times that the user has named."""

import math
import os
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip, SourceRecord
from vcprep.errors import UsageError, VcprepError
from vcprep.runtime import StrPath, files, wording
from vcprep.sources.source import content_of

_LIST_SUFFIXES = ("", ".txt", ".csv", ".tsv", ".lst", ".list")


@dataclass
class Selection:
    clips: list[Clip] = field(default_factory=list)
    records: list[SourceRecord] = field(default_factory=list)  # whole recordings

    @property
    def all_clips(self) -> list[Clip]:
        return [*self.clips, *(clip for record in self.records for clip in record.clips)]


def as_list(values: Sequence[StrPath] | StrPath) -> list[str]:
    return [str(values)] if isinstance(values, str | os.PathLike) else [str(value) for value in values]


def span_between(start: float | str | None, end: float | str | None, *, has_flags: bool) -> tuple[float, float] | None:
    if start is None and end is None:
        return None
    try:
        first, last = (None if time is None else wording.parse_time(str(time).strip()) for time in (start, end))
    except ValueError as error:
        raise UsageError(
            f"--from and --to take a time such as 62.5 or 1:02.5, and {str(error).partition(';')[0]}."
        ) from None
    if has_flags:
        raise UsageError("--from and --to are times in one recording, and cannot go with --flag.")
    if last is not None and last - (first or 0) < 0.01:
        raise UsageError(f"--to ({end}) must come after --from ({start or 0}).")
    return first or 0.0, math.inf if last is None else last


def select(dataset: Dataset, items: Sequence[StrPath]) -> Selection:
    """Look up every item, and fail on one that names nothing, before anything is changed."""
    chosen, index = Selection(), _Index(dataset)
    for item in as_list(items):
        for name, where in [(item, "")] if index.find(item) else _listed(item):
            if found := index.find(name):
                chosen.clips += found.clips
                chosen.records += found.records
            elif not _is_comment(name):
                raise VcprepError(
                    f"{name!r}{where} is no clip or recording of {dataset.root}. Nothing was changed. "
                    "Use the names or ids in report.html."
                )
    return chosen


def select_clip(dataset: Dataset, item: StrPath) -> tuple[SourceRecord, Clip]:
    if len(clips := select(dataset, [item]).all_clips) != 1:
        raise UsageError(f"{item} is {wording.count(len(clips), 'clip')}. Name one, by its id or its file.")
    return next(record for record in dataset.sources.values() if clips[0] in record.clips), clips[0]


class _Index:
    def __init__(self, dataset: Dataset) -> None:
        self._clips = {spelling(clip.id): clip for clip in dataset.clips()}
        self._named: dict[str, list[SourceRecord]] = defaultdict(list)
        self._records = [record for record in dataset.sorted_sources() if record.clips]
        for record in self._records:
            for depth in range(record.source.count("/") + 1):
                self._named[spelling(record.source.rsplit("/", depth)[0])].append(record)
        raw = spelling(dataset.origin.raw or "")
        self._homes = [raw, raw.rpartition("/")[0]] if os.path.splitext(raw)[1] and not os.path.isdir(raw) else [raw]

    def find(self, item: str) -> Selection | None:
        if not (name := spelling(item)):
            return None
        if name in self._named:
            return Selection(records=self._named[name])
        if clip := self._clips.get(clip_id_in(name)):  # an id is like no other name
            return Selection([clip])
        # Its own name may be a link that leads nowhere, in a folder that another link leads to.
        places = (
            name,
            os.path.join(os.path.realpath(os.path.dirname(name)), os.path.basename(name)),
            os.path.realpath(name),
        )
        found = (self._by_path(spelling(place)) for place in places)
        records = next(filter(None, found), None) or self._by_content(item.strip())
        return Selection(records=records) if records else None

    def _by_path(self, path: str) -> list[SourceRecord]:
        """Find a recording by a path that leads through RAW: elsewhere/a.wav is not a.wav."""
        parts = path.split("/")
        for depth in range(1, len(parts)):
            before, name = "/".join(parts[:depth]), "/".join(parts[depth:])
            if name in self._named and any(home == before or home.endswith(f"/{before}") for home in self._homes):
                return self._named[name]
        return []

    def _by_content(self, path: str) -> list[SourceRecord]:
        """Find a recording by its content, since it may have been moved or renamed."""
        if not os.path.isfile(path):
            return []
        content = content_of(path)
        same = [record for record in self._records if record.content == content]
        if len({record.source for record in same}) > 1:  # identical copies
            return [record for record in same if f"/{spelling(path)}".endswith(f"/{spelling(record.source)}")]
        return same


def spelling(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().strip("\"'")).replace("\\", "/").removeprefix("./").rstrip("/")


def clip_id_in(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(".wav")


def _is_comment(line: str) -> bool:
    """Whether a line that names nothing is a comment. One that looks like a file's name is a mistake."""
    return line.lstrip().startswith("#") and not re.fullmatch(r"#\S.*\.\w{2,4}", line.strip())


def _listed(item: str) -> Iterator[tuple[str, str]]:
    """Yield the lines of a list, each with where it stands."""
    if item == "-":
        lines = files.decode(sys.stdin.buffer.read())[0].splitlines()
    elif os.path.isfile(item) and Path(item).suffix.lower() in _LIST_SUFFIXES:
        lines = files.read_text(Path(item)).splitlines()
    elif "\n" in item:
        lines, item = item.splitlines(), ""  # pasted from the page as one argument
    else:
        raise VcprepError(
            f"{item!r} is no clip or recording of this dataset, nor a list of them. Nothing was changed. "
            "Use the names or ids in report.html."
        )
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield line, f" (line {number} of {item})" if item else ""
