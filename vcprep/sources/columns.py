"""What a table's columns mean. One that says where the voice is in the file is obeyed or refused, never carried."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from vcprep.runtime import files, wording

# Each role's names, best first, without case, spaces or punctuation.
PATH_NAMES = (
    *("path", "filepath", "audiofilepath", "audiopath", "wavpath", "filename", "file", "audio", "wav", "audiofile"),
    *("audiofilename", "wavfilename", "wavfile", "wavfilepath", "wavname", "vocalpath", "relativepath", "recording"),
)
_SPEAKER_NAMES = ("speaker", "speakerid", "speakername", "spk", "spkid", "singer", "clientid")
_CHANNEL_NAMES = ("channel", "audiochannel", "channelid", "channelindex")
_SPAN_NAMES = (
    "timestamp",
    "timestamps",
    "span",
    "range",
    "timerange",
    "time",
    "times",
    "interval",
    "segment",
    "segments",
)
_SECONDS_BY_UNIT = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "millisec", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "usec", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("sample", "samples", "frame", "frames"), 0.0),  # these are refused
}
_UNIT = "|".join(sorted(_SECONDS_BY_UNIT, key=len, reverse=True))
_TIME_NAME = re.compile(
    rf"(?:segment|seg|clip|utterance|utt|audio|speech|voice|time|t|(?P<lead>sample|frame|ms))?"
    rf"(?P<word>start|beginning|begin|onset|offset|from|end|stop|finish|to|until|duration|dur|length|len)"
    rf"(?:timestamp|timecode|time|ts|at|position|pos|offset|point)?(?:in)?(?P<unit>{_UNIT})"
)
_ROLE_BY_WORD = {
    **dict.fromkeys(("start", "beginning", "begin", "onset", "offset", "from"), "start"),
    **dict.fromkeys(("end", "stop", "finish", "to", "until"), "end"),
    **dict.fromkeys(("duration", "dur", "length", "len"), "duration"),
}
_MAY_BE_NOTES = ("from", "to", "until", "length", "len")  # they are times only where their cells are
_EMPTY = ("", "nan", "null", "none", "na", "n/a", "#n/a", "-")
_AGREEMENT_S = 0.11


class TimeColumn(NamedTuple):
    name: str
    role: str
    unit_s: float
    may_be_note: bool


@dataclass
class Roles:
    path: str | None = None
    speaker: str | None = None
    channel: str | None = None
    times: list[TimeColumn] = field(default_factory=list)
    spans: list[str] = field(default_factory=list)  # that may hold both ends


def plain(column: str) -> str:
    return re.sub(r"[\W_]", "", column.lower())


@lru_cache(64)
def roles_of(header: tuple[str, ...]) -> Roles:
    by_name = {plain(column): column for column in reversed(header)}

    def first(names: Sequence[str]) -> str | None:
        return next((by_name[name] for name in names if name in by_name), None)

    found = [(column, match) for column in header if (match := _TIME_NAME.fullmatch(plain(column)))]
    words = {match["word"] for _, match in found}
    # Beside an onset, an offset is where the sound ends.
    role_by_word = _ROLE_BY_WORD | ({"offset": "end"} if "onset" in words else {})
    has_start = any(role_by_word[word] == "start" for word in words)
    times = [
        TimeColumn(column, role, unit_s, match["word"] in _MAY_BE_NOTES)
        for column, match in found
        for role, unit_s in [(role_by_word[match["word"]], _SECONDS_BY_UNIT[match["unit"] or match["lead"] or ""])]
        # With no start, a bare length or a count of samples is as likely to be the text's or the whole file's.
        if has_start or role != "duration" or (unit_s and match["word"].startswith("dur"))
    ]
    spans = [by_name[name] for name in _SPAN_NAMES if name in by_name]
    return Roles(first(PATH_NAMES), first(_SPEAKER_NAMES), first(_CHANNEL_NAMES), times, spans)


class Stretch(NamedTuple):
    start_s: float
    end_s: float | None
    longest_s: float | None  # a duration that comes with no start


def take_stretch(cells: files.JsonObject, roles: Roles) -> Stretch:
    """Read a row's start and end, and remove those cells. Raises ValueError, with the cause and the remedy."""
    given: dict[str, list[tuple[str, float]]] = {"start": [], "end": [], "duration": []}
    in_samples, unknown_start = [], None
    for name, role, unit_s, may_be_note in roles.times:
        try:
            value = _time(cells[name], unit_s)
        except ValueError as error:
            if may_be_note:
                continue
            raise ValueError(f"in {name}, {error}") from None
        if value is None and role == "start" and str(cells[name] or "").strip():
            unknown_start = f"its {name} is {cells[name]!r}; write seconds, or leave it empty to start at 0"
        del cells[name]
        if value is not None and unit_s:
            given[role].append((name, value))
        elif value is not None:
            in_samples.append((name, role))
    for name, role in in_samples:
        if not (given[role] or (role != "start" and (given["end"] or given["duration"]))):
            raise ValueError(f"{name} counts samples or frames, at a rate that is not known; give seconds in its place")
    for name in () if given["start"] or given["end"] else roles.spans:
        if span := _span(name, cells[name]):
            del cells[name]
            given["start"], given["end"] = [(name, span[0])], [(name, span[1])]
    start_s, durations = _agreed(given["start"]), [each for each in given["duration"] if each[1]]  # NeMo's 0 means all
    if start_s is None and not given["end"]:
        return Stretch(0.0, None, _agreed(durations))
    if start_s is None and unknown_start:
        raise ValueError(unknown_start)
    start_s = start_s or 0.0
    slack_s = 1 if durations and durations[0][1].is_integer() else _AGREEMENT_S
    end_s = _agreed([*given["end"], *((name, round(start_s + value, 6)) for name, value in durations)], slack_s)
    if end_s is not None and end_s <= start_s:
        raise ValueError(f"its end ({end_s:g}) is not after its start ({start_s:g})")
    return Stretch(start_s, end_s, None)


def _time(cell: Any, unit_s: float = 1) -> float | None:
    if (text := "" if cell is None else str(cell).strip()).lower() in _EMPTY:
        return None
    if own := re.fullmatch(r"(.*\d)\s*(ms|sec|secs|seconds|s)", text, re.DOTALL):
        text, unit_s = own[1], _SECONDS_BY_UNIT[own[2]]
    elif ":" in text:
        unit_s = 1
    if unit_s < 1 and re.fullmatch(r"\d{1,3}(?:[, \xa0\u202f'\u2019]\d{3})+", text):  # nobody means 5.140 ms by 5,140
        text = re.sub(r"\D", "", text)
    return round((wording.parse_time(text) or 0) * unit_s, 9)


def _span(name: str, cell: Any) -> tuple[float, float] | None:
    if isinstance(cell, list) and cell and all(isinstance(each, list | dict) for each in cell):
        if plain(name) != "timestamps" and len(cell) > 1:  # those are the words'
            raise ValueError(f"{name} holds several stretches; give each a row of its own, with start and end")
        cell = cell[0] if len(cell) == 1 else None
    if isinstance(cell, dict) and "start" in cell and "end" in cell:
        cell = [cell["start"], cell["end"]]
    if isinstance(cell, str) and (
        pair := re.fullmatch(r"[\[(]?([\d:.,]+?)\s*(?:-->|[-\u2013]|, )\s*([\d:.,]+)[\])]?", cell)
    ):
        cell = [pair[1], pair[2]]
    if not isinstance(cell, list) or len(cell) != 2:
        return None
    start_s, end_s = map(_time, cell)
    return (start_s or 0.0, end_s) if end_s else None


def _agreed(values: Sequence[tuple[str, float]], slack_s: float = _AGREEMENT_S) -> float | None:
    for name, value in values[1:]:
        if abs(value - values[0][1]) > slack_s:
            raise ValueError(
                f"{values[0][0]} and {name} disagree ({values[0][1]:g} s, {value:g} s); remove or rename one"
            )
    return values[0][1] if values else None


def channel_number(cell: Any) -> int | str | None:
    """Return a number as it is written; "left" or "right"; or None for another sense, such as a TV channel."""
    word = str(cell[0] if isinstance(cell, list) and len(cell) == 1 else cell).strip().lower()
    if re.fullmatch(r"[0-9]{1,2}", word):
        return int(word)
    return {"l": "left", "a": "left", "left": "left", "r": "right", "b": "right", "right": "right"}.get(word)
