"""A table as RAW: one row per recording, or per stretch of one."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from vcprep.errors import VcprepError
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.sources.source import DEFAULT_SPEAKER, Source, describe

# Each role's names, best first, without case, spaces or punctuation.
_ROLES = {
    "path": ("path", "filepath", "audiofilepath", "audiopath", "wavpath", "filename", "file", "audio", "wav"),
    "speaker": ("speaker", "speakerid", "speakername", "spk", "spkid", "singer", "clientid"),
    "start": ("start", "starts", "startsec", "startseconds", "starttime", "begin"),
    "end": ("end", "ends", "endsec", "endseconds", "endtime", "stop"),
}
_DELIMITERS = ",\t;|"
_TITLE_ROWS = 20
Row = tuple[int, files.JsonObject]  # line number and cells


def read_table(context: Context, table: Path) -> list[Source]:
    if table.suffix.lower() in (".xlsx", ".xls"):
        raise VcprepError(f"{table} is an Excel workbook. Save it as CSV (File, Save As), and give that file.")
    text, encoding = files.decode(files.read_bytes(table))
    if not encoding.lower().startswith(("ascii", "utf")) and (example := re.search(r"\w*[^\0-\x7f]+\w*", text)):
        context.warn(
            f'{table} is not UTF-8, and was read as {encoding}. If "{example[0][:40]}" is not what it says, '
            'save it as "CSV UTF-8" and run this again.'
        )
    folder = os.path.abspath(table.parent)
    sources: dict[str, Source] = {}
    repeats: Counter[str] = Counter()
    roles_by_header: dict[tuple[str, ...], dict[str, str]] = {}
    for line, cells in _json_rows(table, text) if text.lstrip()[:1] == "{" else _delimited_rows(table, text):
        if (header := tuple(cells)) not in roles_by_header:
            roles_by_header[header] = _find_roles(header)
        given = {role: cells.pop(column) for role, column in roles_by_header[header].items()}
        source = _source(
            folder, line, {role: "" if value is None else str(value).strip() for role, value in given.items()}
        )
        source.columns = cells
        repeats[source.key] += 1
        if repeats[source.key] > 1:
            source.key += f"#{repeats[source.key]}"
            source.problem = f"line {line} repeats an earlier row; remove one of the two"
        sources[source.key] = source
    if not sources:
        raise VcprepError(f"{table} has no rows under its header. Add one row for each recording.")
    return list(sources.values())


def _plain(column: str) -> str:
    return re.sub(r"[\W_]", "", column.lower())


def _find_roles(header: tuple[str, ...]) -> dict[str, str]:
    plain = {_plain(column): column for column in reversed(header)}
    return {role: plain[found[0]] for role, names in _ROLES.items() if (found := [n for n in names if n in plain])}


def _source(folder: str, line: int, given: dict[str, str]) -> Source:
    name = given.get("path", "").replace("\\", "/").removeprefix("./")
    source = describe(name or f"line {line}", os.path.join(folder, name), given.get("speaker") or DEFAULT_SPEAKER)
    try:
        if not name:
            raise ValueError("its path is empty")
        source.start_s, source.end_s = (
            wording.parse_time(given.get("start", "")) or 0.0,
            wording.parse_time(given.get("end", "")),
        )
        if source.end_s is not None and source.end_s <= source.start_s:
            raise ValueError(f"its end ({source.end_s:g}) is not after its start ({source.start_s:g})")
        if source.start_s or source.end_s:
            source.key += f"#{source.start_s:.3f}-{source.end_s or 0:.3f}"
    except ValueError as error:
        source.key += f"#line{line}"
        source.problem = f"line {line}: {error}"
    return source


def _json_rows(table: Path, text: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            try:
                cells = json.loads(line, parse_constant=lambda _: None)
            except ValueError:
                cells = None
            if not isinstance(cells, dict):
                raise VcprepError(
                    f"Line {number} of {table} is not a JSON object. JSON Lines has one {{...}} per line."
                )
            yield number, cells


def _delimited_rows(table: Path, text: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None)
    skipped, delimiter, header = _find_header(table, lines)
    if twice := [name for name, count in Counter(map(_plain, header)).items() if name and count > 1]:
        raise VcprepError(f'{table} has two columns called "{twice[0]}". Rename or remove one.')
    for cells, line in _records(table, lines, delimiter, skipped):
        if not any(cells) or cells == header or (cells[0].startswith("#") and not any(cells[1:]) and len(header) > 1):
            continue
        if any(cells[len(header) :]):
            raise VcprepError(
                f"Line {line} of {table} has more cells than the header. "
                f"Put quotes round any cell that holds {delimiter!r}, decimal commas included."
            )
        yield line, {name: cell for name, cell in zip(header, chain(cells, [""] * len(header)), strict=False) if name}


def _records(table: Path, lines: io.StringIO, delimiter: str, skipped: int) -> Iterator[tuple[list[str], int]]:
    def read(quoting: Any) -> Iterator[tuple[list[str], int]]:
        lines.seek(first)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True, quoting=quoting)
        return (([cell.strip() for cell in cells], skipped + reader.line_num) for cells in reader)

    first = lines.tell()
    line = skipped
    try:
        for cells, line in read(csv.QUOTE_MINIMAL):  # noqa: B007
            # Corpora with tabs or bars leave quotes in transcripts bare, and a bare quote swallows the rows after it.
            if delimiter in "\t|" and any("\n" in cell and delimiter in cell for cell in cells):
                raise csv.Error
    except csv.Error:
        if delimiter not in "\t|":
            raise VcprepError(
                f"{table} has a stray quote on or after line {line + 1}. Close it, or remove it."
            ) from None
        return read(csv.QUOTE_NONE)
    return read(csv.QUOTE_MINIMAL)


def _find_header(table: Path, lines: io.StringIO) -> tuple[int, str, list[str]]:
    """Reads up to the first line that names a path column: (its number, the delimiter, the column names)."""
    sniffer = csv.Sniffer()
    for number, line in enumerate(islice(iter(lines.readline, ""), _TITLE_ROWS), 1):
        sniffer.preferred = sorted(_DELIMITERS, key=line.count, reverse=True)  # a name may hold a comma
        delimiter = "\t"  # for a lone column, in which paths may hold any of the others
        with suppress(csv.Error):
            delimiter = sniffer.sniff(line, _DELIMITERS).delimiter
        header = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
        if "path" in _find_roles(tuple(header)):
            return number, delimiter, header
    raise VcprepError(f'{table} has no column called "path". Add a header row, such as: path,speaker,start,end')
