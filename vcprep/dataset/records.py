"""What the dataset knows of each recording and clip, and the journal that stages append to."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from vcprep import files
from vcprep.errors import UsageError

NORMALIZE_MODES = ("clip", "recording", "off")


@dataclass(frozen=True)
class SliceSettings:
    max_seconds: float = 10.0
    sample_rate: int = 44100
    lufs: float = -23.0
    normalize: str = "clip"
    speaker: str | None = None

    def __post_init__(self) -> None:
        for flag, value, low, high in (
            ("--max-seconds", self.max_seconds, 1, 60),
            ("--sample-rate", self.sample_rate, 8000, 192000),
            ("--lufs", self.lufs, -50, -5),
        ):
            if not low <= value <= high:
                raise UsageError(f"{flag} must be from {low} to {high}, not {value}.")
        if self.normalize not in NORMALIZE_MODES:
            raise UsageError(f"--normalize must be one of {', '.join(NORMALIZE_MODES)}, not {self.normalize!r}.")
        for name in ("max_seconds", "lufs"):  # -23 and -23.0 must be stored as the same bytes
            object.__setattr__(self, name, float(getattr(self, name)))

    @property
    def recipe(self) -> str:
        """All that shapes the samples of a clip. A source that was sliced by another recipe is stale."""
        lufs = "" if self.normalize == "off" else f"{self.lufs:g}"
        return f"{self.max_seconds:g}/{self.sample_rate}/{self.normalize}{lufs}"


@dataclass(slots=True)
class Clip:
    id: str
    path: str
    speaker: str
    source: str
    start: float
    end: float
    duration: float
    lufs: float
    peak_limited: bool
    gain_db: float
    declicked: bool
    clipped_share: float  # of the source's samples, those that sit on a flat top
    digest: str  # of the samples: features are filed under it, so they follow the sound and not the name
    bytes: int

    def as_row(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


@dataclass(slots=True)
class SourceRecord:
    """The outcome for one input file, or for one row of a corpus table."""

    key: str
    source: str
    stamp: str  # the file's size and time, the speaker and the recipe: when one changes, the record is stale
    status: Literal["ok", "partial", "skipped", "failed"]
    reason: str | None = None
    duration: float = 0.0
    clips: list[Clip] = field(default_factory=list)
    note: str | None = None
    columns: dict[str, Any] | None = None  # a corpus table's other columns
    whole: bool = False  # its one clip holds all its speech, so a transcript of the source fits the clip

    def as_row(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {"clips": [c.as_row() for c in self.clips]}

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "SourceRecord":
        fields: dict[str, Any] = row | {"clips": [Clip(**clip) for clip in row["clips"]]}
        return cls(**fields)


class Journal:
    """JSON Lines that grow as work finishes. A line torn by a crash is work that is simply done again."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> Iterator[dict[str, Any]]:
        if not self.path.exists():
            return
        with open(self.path, "rb") as file:
            for line in file:
                try:
                    yield json.loads(line)
                except ValueError:
                    continue

    def append(self, rows: Iterable[dict[str, Any]]) -> None:
        if not (data := b"".join(map(files.json_line, rows))):
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with open(self.path, "a+b") as file:
            if file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                data = data if file.read(1) == b"\n" else b"\n" + data
            file.write(data)

    def rewrite(self, rows: Iterable[dict[str, Any]]) -> None:
        """Replace the history by its outcome, in an order that does not depend on which worker was first."""
        files.write_json_lines(self.path, rows)
