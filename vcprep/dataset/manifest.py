"""The merged views, `manifest.jsonl` and `sources.jsonl`: the clips, joined with whatever each stage knows of them."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any

from vcprep.dataset.decisions import exclusions
from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import Journal
from vcprep.dataset.records import Clip, SourceRecord
from vcprep.runtime import files
from vcprep.runtime.context import Context

VIEWS = ("manifest.jsonl", "sources.jsonl")
_BOOKKEEPING = ("bytes", "checksum")
_OWN_COLUMNS = ("kept", "excluded_because", "whole_source", "file_name", "audio")  # the last two are the exports'
_VARIANT = "(?:raw|normali[sz]ed|norm|original|orig|clean|cleaned|pred|source|target|english|en|tn)?"
_TRANSCRIPT = re.compile(
    f"{_VARIANT}(?:text|transcript|transcription|sentence|lyric|caption|phoneme|phone(?=s)|word(?=s)|translation"
    f"|subtitle|prompt)s?{_VARIANT}"
)


@dataclass(frozen=True)
class Columns:
    """A stage's records as columns. A record belongs to the clips with its `digest`, and its `id` if it has one."""

    kind: type
    journal: Callable[[Dataset], Journal[Any]]
    blank: Mapping[str, object] = field(default_factory=dict)  # for a clip that has no record yet
    shared: tuple[str, ...] = ()  # that a table may have too, and that keep their names there

    def lookup(self, dataset: Dataset, digests: Collection[str] | None) -> Callable[[Clip], files.JsonObject]:
        by_id = any(each.name == "id" for each in fields(self.kind))
        records = self.journal(dataset).about(digests)
        found = {(record.id if by_id else None, record.digest): record for record in records}

        def cells(clip: Clip) -> files.JsonObject:
            record = found.get((clip.id if by_id else None, clip.digest))
            return (
                {name: value for name, value in files.as_row(record).items() if name not in _BOOKKEEPING}
                if record
                else {}
            )

        return cells


@dataclass(frozen=True)
class Manifest:
    stages: Sequence[Columns]

    def rows(self, dataset: Dataset, only: Sequence[SourceRecord] | None = None) -> Iterator[files.JsonObject]:
        digests = dataset.digests if only is None else {clip.digest for record in only for clip in record.clips}
        lookups, out = [stage.lookup(dataset, digests) for stage in self.stages], exclusions(dataset)
        blank = {name: value for stage in self.stages for name, value in stage.blank.items()}
        taken = {
            *_OWN_COLUMNS,
            *(each.name for kind in (Clip, *(s.kind for s in self.stages)) for each in fields(kind)),
        }
        taken -= {"checksum", *(name for stage in self.stages for name in stage.shared)}  # the first is no column
        for record in dataset.sorted_sources() if only is None else only:
            carried = _table_columns(record, taken, is_whole := record.whole and not record.uncut)
            for clip in record.clips:
                row = carried | files.as_row(clip) | blank | {"kept": clip.id not in out, "cleaned": clip.cleaned or []}
                for cells in lookups:
                    if more := cells(clip):
                        row |= more | ({"flags": row["flags"] + more["flags"]} if "flags" in more else {})
                if clip.id in out:
                    row["excluded_because"] = out[clip.id]
                if record.columns is not None:
                    row["whole_source"] = is_whole
                yield row

    def is_current(self, dataset: Dataset) -> bool:
        """Whether both files are as the records would make them. After a killed run, they may not be."""
        return not dataset.added and self._has_all_but_added(dataset)

    def _has_all_but_added(self, dataset: Dataset) -> bool:
        views = [dataset.root / name for name in VIEWS]
        if dataset.changed or not all(view.exists() for view in views):
            return False
        inputs = [*[dataset.slices.path] * (not dataset.added), *(stage.journal(dataset).path for stage in self.stages)]
        inputs += [dataset.decisions_file, dataset.root / "records/choices.json"]
        written_ns = min(view.stat().st_mtime_ns for view in views)
        is_behind = any(path.exists() and path.stat().st_mtime_ns > written_ns for path in inputs)
        return not is_behind and all(map(dataset.output_folder().is_unchanged, views))

    def refresh(self, context: Context, dataset: Dataset) -> None:
        if (has_the_rest := self._has_all_but_added(dataset)) and not dataset.added:
            return
        records, output = dataset.sorted_sources(), dataset.output_folder(context.warn)
        contents = (has_the_rest and self._with_added(dataset, records)) or (
            map(files.json_line, self.rows(dataset)),
            map(files.json_line, map(_source_row, records)),
        )
        for name, lines in zip(VIEWS, contents, strict=True):
            with output.writing(dataset.root / name, durable=True) as file:
                file.writelines(lines)
        dataset.changed, dataset.added = False, set()

    def _with_added(self, dataset: Dataset, records: Sequence[SourceRecord]) -> list[list[bytes]] | None:
        """Return both files' lines, making only the new ones. None if the files do not match the other records."""
        clips, sources = ((dataset.root / name).read_bytes().splitlines(keepends=True) for name in VIEWS)
        old = [record for record in records if record.key not in dataset.added]
        if (len(clips), len(sources)) != (sum(len(record.clips) for record in old), len(old)):
            return None
        # A new copy of a recording can change which of the copies a decision is about.
        marks = {mark for key in dataset.added for mark in _marks(dataset.sources[key]) if mark}
        due = [record for record in records if not marks.isdisjoint(_marks(record))]
        new, due_keys = map(files.json_line, self.rows(dataset, due)), {record.key for record in due}
        old_clips, old_sources, contents = iter(clips), iter(sources), [list[bytes](), list[bytes]()]
        for record in records:
            is_added = record.key in dataset.added
            lines = [] if is_added else list(islice(old_clips, len(record.clips)))
            contents[0] += islice(new, len(record.clips)) if record.key in due_keys else lines
            contents[1].append(files.json_line(_source_row(record)) if is_added else next(old_sources))
        return contents


def _marks(record: SourceRecord) -> tuple[str | None, ...]:
    return record.source, record.content, record.sound


def _table_columns(record: SourceRecord, taken: set[str], is_whole: bool) -> files.JsonObject:
    """Return a table's own columns. A transcript covers its whole recording, so on a part it is named `source_*`."""
    if not (columns := record.columns):
        return {}
    if spelt := next((name for name in columns if name.strip().lower() == "text"), None):
        columns = columns | {"text": columns.get("text", columns[spelt])}
    return {
        f"source_{name}" if name in taken or (not is_whole and _is_transcript(name)) else name: value
        for name, value in columns.items()
    }


def _is_transcript(column: str) -> bool:
    return bool(_TRANSCRIPT.fullmatch(re.sub(r"[\W_]", "", column.lower())))


def _source_row(record: SourceRecord) -> files.JsonObject:
    row: files.JsonObject = {name: getattr(record, name) for name in ("source", "status", "reason", "duration")}
    row |= {"clips": len(record.clips), "kept_seconds": round(sum(clip.duration for clip in record.clips), 3)}
    return row | {name: value for name in ("track", "note", "gone") if (value := getattr(record, name))}
