"""A few records of a large dataset, found by skimming the rest."""

from collections.abc import Collection
from pathlib import Path
from typing import NoReturn

import msgspec

from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import parse
from vcprep.dataset.manifest import VIEWS, Manifest
from vcprep.dataset.records import SourceRecord
from vcprep.runtime import files
from vcprep.runtime.context import Context


class _Clip(msgspec.Struct, gc=False):
    id: str


class _Record(msgspec.Struct, gc=False):
    source: str
    clips: list[_Clip] = []
    content: str | None = None
    sound: str | None = None


class Row(msgspec.Struct, gc=False):
    """Of the manifest."""

    id: str
    path: str
    digest: str
    duration: float
    kept: bool
    duplicate_of: str | None = None


class Excerpt(Dataset):
    """The records with these clip ids or names, and their identical copies. Only decisions and views may be written.

    Raises a ValueError if any line cannot be skimmed.
    """

    def __init__(self, root: Path, names: Collection[str]) -> None:
        super().__init__(root)
        lines = self.slices.path.read_bytes().splitlines()
        skimmed = list(map(msgspec.json.Decoder(_Record).decode, lines))
        named = [each for each in skimmed if each.source in names]
        named += [each for each in skimmed for clip in each.clips if clip.id in names]
        marks = {mark for each in named for mark in (each.source, each.content, each.sound) if mark}
        records = (
            parse(line, SourceRecord)
            for line, each in zip(lines, skimmed, strict=True)
            if each.source in marks or each.content in marks or each.sound in marks
        )
        self._sources = {record.key: record for record in records}
        self.digests: set[str] = {clip.digest for clip in self.clips()}
        self._lines = (self.root / VIEWS[0]).read_bytes().splitlines(keepends=True)
        self.rows = list(map(msgspec.json.Decoder(Row).decode, self._lines))  # of the whole dataset

    def rewrite_records(self) -> NoReturn:
        raise AssertionError("the other records would be lost")

    def update_rows(self, manifest: Manifest) -> None:
        new = {row["id"]: files.json_line(row) for row in manifest.rows(self)}
        for index, row in enumerate(self.rows):
            if line := new.get(row.id):
                self._lines[index], self.rows[index] = line, msgspec.json.decode(line, type=Row)

    def write_views(self, context: Context) -> None:
        self.output_folder(context.warn).write_bytes(self.root / VIEWS[0], b"".join(self._lines), durable=True)
        (self.root / VIEWS[1]).touch()  # no edit changes it
