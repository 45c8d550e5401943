"""The columns of a list that has no header, as text-to-speech trainers keep them. The first is always the audio."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path
from statistics import fmean

from vcprep.errors import VcprepError
from vcprep.sources.kinds import TABLE_EXAMPLE

Column = Sequence[str]


def name_columns(table: Path, rows: Sequence[list[str]], delimiter: str) -> list[str]:
    """Name the columns from a sample of rows. An unknown layout is refused: a number in it might be a time."""
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if cell), default=1)
    columns = [[row[index] if index < len(row) else "" for row in rows] for index in range(1, width)]
    names = _known(columns) if delimiter in "|\t" or not columns else None
    if names is None:
        raise VcprepError(f"{table} has no header, and its columns cannot be told. Add one, such as: {TABLE_EXAMPLE}")
    return ["path", *names]


def _known(columns: list[list[str]]) -> list[str] | None:
    numeric = [any(column) and all(re.fullmatch(r"[\d.,:]*", cell) for cell in column) for column in columns]
    # Speakers may be numbered. Anything else in figures is not known.
    if sum(numeric) > 1 or any(is_so and not "".join(c).isdigit() for is_so, c in zip(numeric, columns, strict=True)):
        return None
    match columns:
        case []:
            return []
        case [_] if not numeric[0]:  # Piper
            return ["text"]
        case [first, _] if not any(first):  # LJ Speech's layout, with only the normalised text
            return ["", "text"]
        case [first, second]:
            if (
                fmean(
                    SequenceMatcher(None, a[:200], b[:200] or a[:200]).ratio()
                    for a, b in zip(first, second, strict=True)
                )
                > 0.6
            ):
                return ["text", "normalized_text"]  # LJ Speech
            if _are_names(first) and not (_are_names(second) and _variety(second) < _variety(first)):
                return ["speaker", "text"]  # Piper, VITS
            return ["text", "speaker" if _are_names(second) else "normalized_text"]  # StyleTTS 2
        case [speakers, languages, _] if _are_names(speakers):  # GPT-SoVITS
            are_codes = all(re.fullmatch(r"(?i)[a-z]{2,3}(?:[-_]\w+)?", cell) for cell in languages)
            return ["speaker", "language", "text"] if are_codes else None
    return None


def _are_names(column: Column) -> bool:
    if len(column) > 20 and len(set(column)) == len(column) and not "".join(column).isascii():
        return False  # lines of Chinese or Japanese have no spaces either
    plain = (
        0 < len(cell) <= 128 and cell.count(" ") < 3 and cell[-1] not in ".!?,\u3002\uff01\uff1f" for cell in column
    )
    return 2 * sum(plain) > len(column)  # one "Sammy Davis Jr." must not turn the speakers into the text


def _variety(column: Column) -> tuple[int, int]:
    return len(set(column)), sum(map(len, column))
