"""Check a file that a person wrote against its type, and say what is wrong in their terms."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from vcprep.errors import VcprepError

T = TypeVar("T")
_UNKNOWN_KEY = "unexpected_keyword_argument"


def validated(kind: type[T], value: Any, path: Path | str, section: str = "") -> T:
    """Build the dataclass `kind` from `value`. Unknown keys are refused, or a typo would silently do nothing."""
    try:
        return TypeAdapter(kind).validate_python(value, extra="forbid")
    except ValidationError as error:
        first = min(error.errors(), key=lambda each: each["type"] != _UNKNOWN_KEY)  # it is why another is missing
        key = section + ".".join(map(str, first["loc"]))
        if first["type"] == _UNKNOWN_KEY:
            schema = TypeAdapter(kind).json_schema()
            tables = schema["$defs"].values() if len(first["loc"]) > 1 else [schema]
            hint = _suggestion(str(first["loc"][-1]), (name for table in tables for name in table["properties"]))
            raise VcprepError(f'{path} has an unknown key, "{key}". {hint}') from None
        if first["type"] == "literal_error" and (lowercased := _lowercased(value, first["loc"])) != value:
            return validated(kind, lowercased, path, section)
        if first["type"] == "missing":
            raise VcprepError(f'{path} lacks "{key}". Add it.') from None
        raise VcprepError(f'In {path}, "{key}" cannot be {first["input"]!r}. {first["msg"]}.') from None


def _lowercased(value: Any, place: tuple[int | str, ...]) -> Any:
    """Return a copy in which the string at `place` is stripped and in lower case."""
    if not place:
        return value.strip().lower() if isinstance(value, str) else value
    changed = value.copy()
    changed[place[0]] = _lowercased(value[place[0]], place[1:])
    return changed


def _suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word.lower().strip(), known, 1)
    return f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(known)}."
