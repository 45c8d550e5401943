"""From a public function's arguments to the typed objects that carry them further down."""

from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")


def given_for(kind: type, arguments: Mapping[str, object]) -> dict[str, Any]:
    """The arguments that are fields of the dataclass `kind`. None means not given."""
    return {name: arguments[name] for name in kind.__dataclass_fields__ if arguments.get(name) is not None}  # type: ignore[attr-defined]


def gather(kind: type[T], arguments: Mapping[str, object]) -> T:
    """`arguments` is the function's `locals()`, so that an option is never relayed by hand."""
    return kind(**given_for(kind, arguments))
