"""Check a file that a person wrote against its type, and say what is wrong in their terms."""

import dataclasses
import difflib
import typing
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from vcprep.errors import VcprepError

T = TypeVar("T")


def validated(kind: type[T], value: Any, path: Path | str, section: str = "") -> T:
    """`kind` is a dataclass. Unknown keys are refused: a mistyped one would otherwise do nothing, silently."""
    for problem in _unknown_keys(kind, value, section):
        raise VcprepError(f"{path} has {problem}")
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        key = section + ".".join(map(str, first["loc"]))
        if first["type"] == "literal_error" and (respelt := _respelt(value, first["loc"])) != value:
            return validated(kind, respelt, path, section)
        if first["type"] == "missing":
            raise VcprepError(f'{path} lacks "{key}". Add it.') from None
        raise VcprepError(f'In {path}, "{key}" cannot be {first["input"]!r}. {first["msg"]}.') from None


def _respelt(value: Any, place: tuple[int | str, ...]) -> Any:
    """A copy in which the keyword at `place` has lost its capitals and the spaces round it."""
    if not place:
        return value.strip().lower() if isinstance(value, str) else value
    changed = value.copy()
    changed[place[0]] = _respelt(value[place[0]], place[1:])
    return changed


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word.lower().strip(), known, 1)
    return f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(known)}."


def _unknown_keys(kind: Any, value: Any, section: str) -> Iterator[str]:
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        fields = typing.get_type_hints(kind)
        for key, inner in value.items():
            if key not in fields:
                yield f'an unknown key, "{section}{key}". {suggestion(key, fields)}'
            else:
                yield from _unknown_keys(fields[key], inner, f"{section}{key}.")
    else:
        for argument in typing.get_args(kind):
            for inner in value if isinstance(value, list) else [value]:
                yield from _unknown_keys(argument, inner, section)
