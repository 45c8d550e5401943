"""Format numbers and text for people, and parse the times that they write."""

import json
import math
import re
import unicodedata

_NOTES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")
# Thousands are certain where they are parted by spaces, or by the mark that the decimals do not use.
_THOUSANDS = re.compile(
    r"(\d{1,3}(?:[ '\u2019]\d{3})+)([.,]\d+)?|(\d{1,3}(?:,\d{3})+)(\.\d+)|(\d{1,3}(?:\.\d{3})+)(,\d+)"
)


def printable(text: str) -> str:
    """Escape control codes and undecodable bytes, which file names can hold, before they reach the terminal."""
    return "".join(c if c == "\n" or c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def as_cell(cell: object) -> object:
    """Prepare a value for a CSV cell. Text that a spreadsheet would run as a formula gets an apostrophe."""
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False)
    if isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell) and not re.fullmatch(r"-\d+([.,]\d+)?", cell):
        return f"'{cell}"
    return cell


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours."""
    if seconds < 60:
        return f"{seconds:.1f} s"
    if seconds < 3 * 3600:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:.1f} h"


def note(hz: float) -> str:
    """Name the nearest note, such as A4 for 440 Hz."""
    octave, step = divmod(round(12 * math.log2(hz / 440)) + 57, 12)
    return f"{_NOTES[step]}{octave}"


def pitch_span(low_hz: float, high_hz: float) -> str:
    return f"{low_hz:.0f} to {high_hz:.0f} Hz ({note(low_hz)} to {note(high_hz)})"


def size(number_of_bytes: float) -> str:
    """Format a size in bytes, kB, MB, GB or TB."""
    for unit, one in (("TB", 2**40), ("GB", 2**30), ("MB", 2**20), ("kB", 2**10)):
        if (amount := number_of_bytes / one) >= 1:
            return f"{amount:.{2 if amount < 10 else 1 if amount < 100 else 0}f} {unit}"
    return count(round(number_of_bytes), "byte")


def parse_time(cell: str) -> float | None:
    """Parse seconds with a decimal point or comma, or a clock time such as 1:02:03.5. An empty cell gives None."""
    if not cell:
        return None
    plain = unicodedata.normalize("NFKC", cell).removesuffix("s")  # East Asian keyboards type digits full-width
    if grouped := _THOUSANDS.fullmatch(plain):
        whole, decimals = [*filter(None, grouped.groups()), ""][:2]
        plain = re.sub(r"\D", "", whole) + decimals
    try:
        parts = [float(part) for part in plain.replace(",", ".").split(":")]
    except ValueError:
        parts = []
    if not 1 <= len(parts) <= 3 or not all(0 <= part < math.inf for part in parts):
        raise ValueError(f"{cell!r} is not a time; write seconds, such as 1234.5")
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))
