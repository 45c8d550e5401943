"""A table's text as rows of named cells: delimited, JSON Lines, or a JSON array."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from vcprep.errors import VcprepError
from vcprep.runtime import files, wording
from vcprep.runtime.nesting import TooDeepError, check_depth
from vcprep.sources.columns import plain, roles_of
from vcprep.sources.headerless import name_columns
from vcprep.sources.kinds import TABLE_EXAMPLE

MOST_BYTES, LONGEST_LINE_BYTES = 2**31, 2**21
MOST_COLUMNS = 1000
DEEPEST_ROW = 64  # below the limit for other JSON, since a dataset's records hold the rows
_DELIMITERS = ",\t;|"
_TITLE_ROWS = 20
_SAMPLED_ROWS = 200
Row = tuple[int, files.JsonObject]  # line number and cells
NamesAudio = Callable[[str], bool]


def read_limited(table: Path) -> bytes:
    if (size := table.stat().st_size) > MOST_BYTES:
        raise VcprepError(
            f"{table} is {wording.size(size)}, and a table may be {wording.size(MOST_BYTES)} at most. Split it, or "
            "remove columns that are not needed."
        )
    data, at = files.read_bytes(table), 0
    # Programs write an array on one line, bare or as {"data": [...]}. Its rows are measured when they have been read.
    is_array = re.match(rb'[^!-~]*(?:\[[^!-~]*[{"]|\{[^\[\n]*\[[^!-~]*\{)', data[:1000])
    while not is_array and len(data) - at > LONGEST_LINE_BYTES:
        if not (next_at := 1 + max(data.rfind(end, at, at + LONGEST_LINE_BYTES + 1) for end in (b"\n", b"\r"))):
            raise _too_long(table, "line", 1 + (data.count(b"\n", 0, at) or data.count(b"\r", 0, at)))
        at = next_at
    return data


def _too_long(table: Path, what: str, number: int) -> VcprepError:
    return VcprepError(
        f"{table} has a {what} of over {wording.size(LONGEST_LINE_BYTES)}, which is the limit ({what} {number}). "
        "Give each recording a row of its own, and keep audio in files."
    )


def _too_deep(table: Path, line: int) -> VcprepError:
    return VcprepError(
        f"Line {line} of {table} cannot be used: {TooDeepError(DEEPEST_ROW)}. Flatten or remove that value."
    )


def rows_of(table: Path, text: str, names_audio: NamesAudio) -> Iterator[Row]:
    # Above the rows there may be comments. A title in brackets is no JSON.
    opening = re.match(r'(?:\s*(?:#|//)[^\n\r]*[\n\r])*\s*(?=\{\s*[\'"}\u201c\w]|\[\s*[\[\]{"])', text[:10_000])
    columns = set[str]()
    for row in _json_rows(table, text, opening.end()) if opening else _delimited_rows(table, text, names_audio):
        columns.update(row[1])
        if len(columns) > MOST_COLUMNS:
            raise VcprepError(
                f"{table} has {len(columns):,} columns by line {row[0]}, and the limit is {MOST_COLUMNS:,}. "
                "Remove those that are not needed."
            )
        yield row


def _json_rows(table: Path, text: str, at: int) -> Iterator[Row]:
    """Read JSON objects in sequence, numbered by line, or an array of them, numbered by item."""
    decoder = json.JSONDecoder(
        parse_constant={"Infinity": "inf"}.get, object_pairs_hook=lambda pairs: _object(table, pairs)
    )
    between, line, counted = re.compile(r"(?:[\s,\ufeff\x1a\x1e]|(?:#|//)[^\n\r]*)*+"), 1, 0
    while at < len(text):
        line, counted = line + (text.count("\n", counted, at) or text.count("\r", counted, at)), at
        try:
            value, at = decoder.raw_decode(text, at)
        except RecursionError:
            raise _too_deep(table, line) from None
        except ValueError as error:
            where = f"Line {max(line, getattr(error, 'lineno', 0))} of {table}"
            raise VcprepError(
                f"{where} is not a JSON object ({getattr(error, 'msg', 'a number in it is too long')}). "
                "Look there for a missing or extra comma, or a quote that is not a straight double one."
            ) from None
        if isinstance(value, dict) and not roles_of(tuple(value)).path:  # wrapped, as {"train": [...], "test": [...]}
            value = [row for each in value.values() if _are_rows(each) for row in each] or value
        may_be_deep = text.count("[", counted, at) + text.count("{", counted, at) > DEEPEST_ROW
        for number, cells in enumerate(value, 1) if isinstance(value, list) else [(line, value)]:
            if not isinstance(cells, dict | str):
                raise VcprepError(f'Line {line} of {table} holds other than objects. Write each as {{"path": ...}}.')
            try:
                if may_be_deep:
                    check_depth(cells, DEEPEST_ROW)
            except TooDeepError:
                raise _too_deep(table, number) from None
            if at - counted > LONGEST_LINE_BYTES and len(files.json_line(cells)) > LONGEST_LINE_BYTES:
                raise _too_long(table, "row", number)
            yield number, {"path": cells} if isinstance(cells, str) else cells
        at = found.end() if (found := between.match(text, at)) else at


def _object(table: Path, pairs: list[tuple[str, Any]]) -> files.JsonObject:
    if len(cells := dict(pairs)) < len(pairs) and (twice := [key for key, value in pairs if cells[key] != value]):
        raise VcprepError(f'A row of {table} gives "{twice[0]}" twice, with different values. Remove one.')
    return cells


def _are_rows(value: Any) -> bool:
    return bool(isinstance(value, list) and value and isinstance(value[0], dict) and roles_of(tuple(value[0])).path)


def _delimited_rows(table: Path, text: str, names_audio: NamesAudio) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)  # its error would not tell a long row from a quote that is never closed
    lines = io.StringIO(text, newline=None)
    skipped, delimiter, header = _find_header(table, lines, names_audio)
    if twice := [name for name, count in Counter(map(plain, header)).items() if name and count > 1]:
        raise VcprepError(f'{table} has two columns called "{twice[0]}". Rename or remove one.')
    records = _records(table, lines, delimiter, skipped)
    if not header:
        first = list(islice(records, _SAMPLED_ROWS))
        header = name_columns(table, [cells for cells, _ in first if _is_row(cells)], delimiter)
        records = chain(first, records)
    for cells, line in records:
        if cells == header or not (_is_row(cells) or (len(header) == 1 and any(cells))):
            continue
        if any(cells[len(header) :]):
            raise VcprepError(
                f"Line {line} of {table} has more cells than the first. "
                f"Put quotes round any cell that holds {delimiter!r}, decimal commas included."
            )
        yield line, {name: cell for name, cell in zip(header, chain(cells, [""] * len(header)), strict=False) if name}


def _is_row(cells: list[str]) -> bool:
    return any(cells[1:]) or (any(cells) and not cells[0].startswith("#"))


def _records(table: Path, lines: io.StringIO, delimiter: str, skipped: int) -> Iterator[tuple[list[str], int]]:
    def read(quoting: Any) -> Iterator[tuple[list[str], int]]:
        lines.seek(first)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True, quoting=quoting)
        return (([cell.strip() for cell in cells], skipped + reader.line_num) for cells in reader)

    first = lines.tell()
    line = skipped
    try:
        for cells, last_line in read(csv.QUOTE_MINIMAL):
            # Corpora with tabs or bars leave quotes in transcripts bare, and a bare quote swallows the rows after it.
            if delimiter in "\t|" and any("\n" in cell and delimiter in cell for cell in cells):
                raise csv.Error
            if last_line > line + 1 and len(files.encode("".join(cells))) > LONGEST_LINE_BYTES:
                raise _too_long(table, "row", line + 1)
            line = last_line
    except csv.Error:
        if delimiter not in "\t|":
            raise VcprepError(
                f"{table} has a stray quote on or after line {line + 1}. Close it, or remove it."
            ) from None
        return read(csv.QUOTE_NONE)
    return read(csv.QUOTE_MINIMAL)


def _find_header(table: Path, lines: io.StringIO, names_audio: NamesAudio) -> tuple[int, str, list[str]]:
    """Read up to the first row, and return (lines read, delimiter, column names). A bare list has no names."""
    starts, titles = list[int](), list[tuple[str, list[str]]]()
    while len(titles) < _TITLE_ROWS:
        starts.append(lines.tell())
        if not (line := lines.readline()):
            break
        delimiter, cells = _split(line.lstrip("\ufeff"))
        if (path := roles_of(tuple(cells)).path) and not (path != cells[0] and names_audio(cells[0])):
            return len(starts), delimiter, cells
        titles.append((delimiter, cells))
    for number, (delimiter, cells) in enumerate(titles):
        if cells and names_audio(cells[0]):
            while number and _is_like(titles[number - 1][1], cells):  # a row whose file is missing is no title
                number -= 1
            lines.seek(starts[number])
            above = titles[number - 1][1] if number else []
            # A header may have any name, such as "id", over cells that are plainly the recordings.
            is_header = len(above) == len(cells) > 1 and plain(above[0]).endswith(("id", "name", "key", "clip"))
            return number, delimiter, ["path", *above[1:]] if is_header else []
    raise VcprepError(
        f'{table} is text, not audio, and has no column called "path". Give the recordings, '
        f"or if it is a table of them, add a header row such as: {TABLE_EXAMPLE}"
    )


def _is_like(cells: list[str], row: list[str]) -> bool:
    """Whether a line has the shape of a row, and begins as recordings' names do: with one word that has a number."""
    is_name = bool(cells and re.search(r"\d", cells[0]) and " " not in cells[0] and not cells[0].startswith("#"))
    return is_name and len(cells) == len(row) and bool(cells[-1]) == bool(row[-1])


def _split(line: str) -> tuple[str, list[str]]:
    if re.match(r'[^,;\t"|]*\|', line):  # the text in such a list is full of commas
        delimiter = "|"
    elif re.match(r'[^,;"]*\t', line):
        delimiter = "\t"
    else:
        sniffer, delimiter = csv.Sniffer(), "\t"  # for a lone column, in which paths may hold any of the others
        sniffer.preferred = sorted(_DELIMITERS, key=line.count, reverse=True)  # a name may hold a comma
        with suppress(csv.Error):
            delimiter = sniffer.sniff(line[:500], _DELIMITERS).delimiter
    return delimiter, [
        cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]
