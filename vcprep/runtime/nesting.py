"""A limit to how deeply JSON is nested. Python reads more levels than it can pickle, compare or write again."""

import json
from typing import Any

DEEPEST = 100


class TooDeepError(ValueError):
    def __init__(self, limit: int = DEEPEST) -> None:
        super().__init__(f"it is nested over {limit} deep, which is the limit")


def parse_json(data: bytes | str, **options: Any) -> Any:
    """Parse untrusted JSON with a limit on its depth. It fails only with a ValueError."""
    try:
        value = json.loads(data, **options)
    except RecursionError:
        raise TooDeepError from None
    if may_be_too_deep(data):
        check_depth(value)
    return value


def may_be_too_deep(data: bytes | str) -> bool:
    """Count the brackets, which spares most records a walk."""
    return (
        data.count(b"[") + data.count(b"{") if isinstance(data, bytes) else data.count("[") + data.count("{")
    ) > DEEPEST


def check_depth(value: Any, limit: int = DEEPEST) -> None:
    level: list[Any] = [[value]]
    for _ in range(limit + 1):
        inside = (each for outer in level for each in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [each for each in inside if isinstance(each, (dict, list))]):
            return
    raise TooDeepError(limit)
