"""A table as RAW: one row per recording, or per stretch of one."""

import os
import random
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.sources import audio_paths
from vcprep.sources.columns import channel_number, roles_of, take_stretch
from vcprep.sources.rows import Row, read_limited, rows_of
from vcprep.sources.source import DEFAULT_SPEAKER, UNCLEAR_CHANNEL, Source, describe

_LOOKED_FOR = 1000


def read_table(context: Context, table: Path, *, may_be_gone: bool = False) -> list[Source]:
    text, encoding = files.decode(read_limited(table))
    if not encoding.lower().startswith(("ascii", "utf")) and (example := re.search(r"\w{0,20}[^\0-\x7f]+\w*", text)):
        context.warn(
            f'{table} is not UTF-8, and was read as {encoding}. If "{example[0][:40]}" is not what it says, '
            'save it as "CSV UTF-8" and run this again.'
        )
    return sources_in(context, table, text, may_be_gone=may_be_gone)


def sources_in(context: Context, table: Path, text: str, *, may_be_gone: bool = False) -> list[Source]:
    folder = os.path.abspath(table.parent)
    rows = list(rows_of(table, files.unfenced(table, text), partial(audio_paths.names_audio, folder)))
    if not rows:
        raise VcprepError(f"{table} has no rows under its header. Add one row for each recording.")
    if not any(roles_of(tuple(cells)).path for _, cells in rows):
        raise VcprepError(
            f'{table} has no key called "path", only {", ".join(list(rows[0][1])[:8]) or "empty rows"}. '
            'Write each row as {"path": ..., "speaker": ..., "start": ..., "end": ...}.'
        )
    names = [audio_paths.tidy(_text(cells.get(roles_of(tuple(cells)).path or ""), "path")) for _, cells in rows]
    rule = audio_paths.find_rule(folder, names)
    if not may_be_gone:
        _refuse_if_mostly_missing(table, folder, names, rule)
    if rule and rule.dropped:
        example = next(filter(None, names))
        context.say(f"The paths in {table} are another folder's, so {example} is taken to be {rule.apply(example)}.")
    sources: dict[str, Source] = {}
    repeats: Counter[str] = Counter()
    for (line, cells), name, channel in zip(rows, names, _channels(rows), strict=True):
        source = _source(folder, line, _located(folder, name, rule), cells, channel)
        repeats[source.key] += 1
        if repeats[source.key] > 1:
            source.key += f"#{repeats[source.key]}"
            source.problem = f"line {line} repeats an earlier row; remove one of the two"
        sources[source.key] = source
    return list(sources.values())


def _located(folder: str, name: str, rule: audio_paths.Rule | None) -> str:
    return rule.apply(name) if rule and name and not os.path.isfile(os.path.join(folder, name)) else name


def _refuse_if_mostly_missing(table: Path, folder: str, names: Sequence[str], rule: audio_paths.Rule | None) -> None:
    """Refuse a long table whose files are mostly missing. In a short one, each row gets its own reason."""
    if len(distinct := list(dict.fromkeys(filter(None, names)))) <= _LOOKED_FOR:
        return
    paths = (
        os.path.join(folder, _located(folder, name, rule)) for name in random.Random(0).sample(distinct, _LOOKED_FOR)
    )
    if 2 * len(missing := [path for path in paths if not os.path.isfile(path)]) > _LOOKED_FOR:
        raise VcprepError(
            f"Most of the {len(distinct):,} files that {table} names are not there: {len(missing):,} of the "
            f"{_LOOKED_FOR:,} that were looked for, such as {missing[0]} ({describe('', missing[0], '').problem}). "
            "Put the table beside its recordings, connect their drive, or remove those rows."
        )


def _text(cell: Any, key: str) -> str:
    """Return a cell as text. Hugging Face puts a path in an object, and spreadsheets write speaker 7 as 7.0."""
    cell = cell.get(key) if isinstance(cell, dict) else cell
    cell = int(cell) if isinstance(cell, float) and cell.is_integer() else cell
    return "" if cell is None else str(cell).strip()


def _channels(rows: Sequence[Row]) -> list[int | None]:
    """Return each row's channel, from 0. Tables count from 0 or 1, which only a 0 or a 2 among them shows."""
    given = [channel_number(cells[name]) if (name := roles_of(tuple(cells)).channel) else None for _, cells in rows]
    numbers = {each for each in given if isinstance(each, int)}
    meant: dict[Any, int] = {
        number: UNCLEAR_CHANNEL if numbers == {1} else number - (0 not in numbers) for number in numbers
    }
    return list(map((meant | {"left": 0, "right": 1}).get, given))


def _source(folder: str, line: int, name: str, cells: files.JsonObject, channel: int | None) -> Source:
    roles = roles_of(tuple(cells))
    speaker = _text(cells.get(roles.speaker or ""), "name") or DEFAULT_SPEAKER
    source = describe(name or f"line {line}", os.path.join(folder, name), speaker)
    source.columns, source.channel = cells, channel
    for column in filter(None, (roles.path, roles.speaker, None if channel is None else roles.channel)):
        del cells[column]
    try:
        source.start_s, source.end_s, source.longest_s = take_stretch(cells, roles)
        if not name:
            raise ValueError("its path is empty")
        if source.start_s or source.end_s:
            source.key += f"#{source.start_s:.3f}-{source.end_s or 0:.3f}"
        if channel and channel > 0:
            source.key += f"#channel{channel}"
    except ValueError as error:
        source.key += f"#line{line}"
        source.problem = f"line {line}: {error}"
    return source
