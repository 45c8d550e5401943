"""The user's corrections of text. Like a decision, a correction is about a span of a recording."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from vcprep.dataset.decisions import Decision, Recordings
from vcprep.dataset.editable_lines import EditableLines
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import SourceRecord

_TOUCHING_S = 0.35  # other cuts put the edge elsewhere in the same pause


@dataclass(frozen=True, kw_only=True)
class Correction:
    """A line of corrections.jsonl."""

    source: str
    start: float
    end: float
    text: str | None  # None takes an earlier correction back
    content: str | None = None
    sound: str | None = None
    stretch: str | None = None

    def __post_init__(self) -> None:
        if not self.source:
            raise ValueError("it names no recording")
        if not 0 <= self.start < self.end < math.inf:
            raise ValueError("its end is not after its start")
        object.__setattr__(self, "text", self.text and " ".join(self.text.split()))  # a list has one line for it

    def overlaps(self, start: float, end: float) -> bool:
        return min(end, self.end) - max(start, self.start) > _TOUCHING_S

    def is_about(self, start: float, end: float) -> bool:
        return max(abs(start - self.start), abs(end - self.end)) <= _TOUCHING_S


def corrections_journal(dataset: Dataset) -> EditableLines[Correction]:
    return EditableLines(dataset.root / "corrections.jsonl", Correction, "correction")


def correction(record: SourceRecord, start: float, end: float, text: str | None) -> Correction:
    marks = {name: getattr(record, name) for name in ("source", "content", "sound", "stretch")}
    return Correction(start=start, end=end, text=text, **marks)


def add_corrections(dataset: Dataset, new: Sequence[Correction]) -> None:
    if new:
        corrections_journal(dataset).add(new)


def corrections_by_record(dataset: Dataset) -> dict[str, list[Correction]]:
    """Return the corrections in force, by each record's key. A later one replaces any that it overlaps."""
    found: dict[str, list[Correction]] = defaultdict(list)
    if made := corrections_journal(dataset).read():
        recordings = Recordings(dataset, made)
        for new in made:
            about = Decision(source=new.source, kept=True, content=new.content, sound=new.sound, stretch=new.stretch)
            for record in recordings.about(about):
                others = [old for old in found[record.key] if not old.overlaps(new.start, new.end)]
                found[record.key] = others + [new] * (new.text is not None)
    return found
