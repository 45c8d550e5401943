"""What cutting hands to rendering."""

from typing import NamedTuple

from vcprep.dataset.records import Turn


class Span(NamedTuple):
    """The part of a recording that becomes one clip."""

    start: int  # in samples of the source
    end: int
    turn: Turn | None = None
