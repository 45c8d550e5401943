"""What the dataset knows of each recording and clip."""

from dataclasses import dataclass, field
from typing import Literal

from vcprep.errors import UsageError
from vcprep.runtime import files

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
    columns: files.JsonObject | None = None  # a corpus table's other columns
    whole: bool = False  # its one clip holds all its speech, so a transcript of the source fits the clip
    version: int = 1  # of the slicing algorithm


@dataclass(frozen=True)
class Origin:
    """Where the recordings were last taken from."""

    raw: str | None = None
    finished: bool = True


@dataclass(frozen=True)
class Choices:
    """The pitch tracker and encoder last asked for, which later commands keep to."""

    pitch: str = "swiftf0"
    encoder: str | None = None
    encoder_dimensions: int | None = None
    encoder_key: str | None = None
