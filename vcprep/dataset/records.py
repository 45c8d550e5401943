"""What the dataset knows of each recording and clip."""

import math
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from vcprep.errors import UsageError
from vcprep.runtime import files

NORMALIZE_MODES = ("clip", "recording", "off")
MODEL_SETTINGS = ("voice", "clean", "separate", "sentences")
OPTIONAL_SETTINGS = (*MODEL_SETTINGS, "track", "best", "min_seconds", "by_folder")  # stored only when they are on
AUTO, MAIN, EACH, ALL = "auto", "main", "each", "all"
USUAL_SHORTEST_S = 0.4  # loudness is not defined for less
Cleaning = Literal["denoised", "dereverberated", "separated"]
LeftOut = Literal["other-speaker", "overlap", "no-voice", "too-short", "duplicate", "not-among-best"]
BY_QUALITY = ("duplicate", "not-among-best")  # the reasons that follow from the flags, and not from slicing
Stretch = tuple[float, float]  # of a recording, in seconds
DIGEST = re.compile("[0-9a-f]{20}")
_CLIP_PATH = re.compile(r"clips/[^/\\:.\0]+/[0-9a-f]{2}/([^/\\:.\0]+)\.wav")
_STAMP = re.compile(r"\d+/-?\d+/\d+(?:\.\d+)?/\d+/[^/]+/")


def track_number(given: int | str | None) -> int | None:
    """Parse --track. None means that vcprep chooses."""
    if given is None or (word := str(given).strip().lower()) == "auto":
        return None
    if not re.fullmatch("0*[1-9][0-9]{0,3}", word):
        raise UsageError(f"--track takes a number from 1, or auto, not {given!r}.")
    return int(word)


@dataclass(frozen=True)
class SliceSettings:
    max_seconds: float = 10.0
    sample_rate: int = 44100
    lufs: float = -23.0
    normalize: str = "clip"
    speaker: str | None = None
    voice: str | None = None  # AUTO, MAIN, EACH, a person's name, or the absolute path of an example
    clean: bool = False
    separate: bool = False
    track: int | None = None  # from 1. It is in each source's stamp, and so not in the recipe.
    sentences: bool = False
    best: float | None = None  # minutes for each speaker. It changes no clip, and so is not in the recipe.
    min_seconds: float | None = None  # None is USUAL_SHORTEST_S
    by_folder: bool = False  # each subfolder is a speaker, even if they sound the same

    def __post_init__(self) -> None:
        for flag, value, low, high in (
            ("--max-seconds", self.max_seconds, 1, 60),
            ("--sample-rate", self.sample_rate, 8000, 192000),
            ("--lufs", self.lufs, -50, -5),
        ):
            if not low <= value <= high:
                raise UsageError(f"{flag} must be from {low} to {high}, not {value}.")
        if self.best is not None and not 0 < self.best < math.inf:
            raise UsageError(f"--best takes a number of minutes, or off, not {self.best}.")
        if not 0 <= (self.min_seconds or 0) <= self.max_seconds:
            raise UsageError(f"--min-seconds must be from 0 to --max-seconds, or off, not {self.min_seconds}.")
        object.__setattr__(self, "track", track_number(self.track))
        if self.normalize not in NORMALIZE_MODES:
            raise UsageError(f"--normalize must be one of {', '.join(NORMALIZE_MODES)}, not {self.normalize!r}.")
        for name in ("max_seconds", "lufs"):  # -23 and -23.0 must be stored as the same bytes
            object.__setattr__(self, name, float(getattr(self, name)))

    @cached_property
    def recipe(self) -> str:
        """All that shapes the samples of a clip. A source that was sliced by another recipe is stale."""
        lufs = "" if self.normalize == "off" else f"{self.lufs:g}"
        extras = "".join(f"+{name}" for name in MODEL_SETTINGS if getattr(self, name))
        extras += f"+min{self.min_seconds:g}" if self.min_seconds else ""
        return f"{self.max_seconds:g}/{self.sample_rate}/{self.normalize}{lufs}{extras}"

    @property
    def shortest_s(self) -> float:
        return self.min_seconds or USUAL_SHORTEST_S

    @property
    def needs_diarization(self) -> bool:
        return bool(self.voice or self.clean)


@dataclass(frozen=True, slots=True)
class Turn:
    """A span of a recording in which one person is heard, and what is to become of it.

    A recording with no voice to be found may have one turn of no length, which says whose it is.
    """

    start: float
    end: float
    speaker: str | None = None  # in place of the recording's
    heard_as: str | None = None  # the person's name, where they have one
    is_wanted: bool = True
    in_doubt: bool = False
    is_overlap: bool = False  # two people at once, a back-channel, or the edge of a turn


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
    edited_from: str | None = None  # the digest that it had before the user changed the file
    piece_of: str | None = None  # the id of the clip that it was cut from, at an excluded span or a split
    cleaned: list[Cleaning] | None = None
    heard_as: str | None = None  # as in `Turn`
    voice_in_doubt: bool | None = None
    left_out_as: LeftOut | None = None  # by vcprep. The user can take it back.

    def __post_init__(self) -> None:
        # Records may be a stranger's, and both the path and the digests become names of files.
        if not (place := _CLIP_PATH.fullmatch(self.path)) or place[1] != self.id:
            raise ValueError(f"{self.path!r} is not the path of the clip {self.id!r}")
        if not (DIGEST.fullmatch(self.digest) and DIGEST.fullmatch(self.edited_from or self.digest)):
            raise ValueError(f"{self.digest!r} is not a digest")
        if not (0 <= self.start < self.end < math.inf and 0 < self.duration < math.inf):
            raise ValueError("its times cannot be")

    @property
    def is_cleaned(self) -> bool:
        """Whether --clean changed its sound."""
        return any(step != "separated" for step in self.cleaned or ())


@dataclass(slots=True)
class Uncut:
    """A clip that excluded spans or splits have divided, and the spans of its pieces."""

    clip: Clip
    pieces: list[Stretch]


@dataclass(slots=True)
class Made:
    """The clips first cut from a recording that is gone, kept while other settings are applied to them."""

    stamp: str
    clips: list[Clip]
    whole: bool
    turns: list[Turn] | None = None

    def __post_init__(self) -> None:
        if not _STAMP.match(self.stamp):
            raise ValueError(f"{self.stamp!r} is not a stamp")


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
    content: str | None = None  # a fingerprint of the file
    sound: str | None = None  # and of its levels, which new tags or a lossless copy leave as they were
    uncut: list[Uncut] | None = None
    turns: list[Turn] | None = None  # that its cuts follow
    track: int | None = None  # the one that was used, from 1, where there was a choice
    gone: str | None = None  # why its clips cannot be made again
    tried: str | None = None  # the size and time of what lay in the recording's place, and was of no use
    made: Made | None = None
    pins: list[Stretch] | None = None  # clips that keep their cuts from before the recording changed
    joins: list[Stretch] | None = None  # the user's, as they were when it was cut

    def __post_init__(self) -> None:
        if (self.stamp or self.clips) and not _STAMP.match(self.stamp):
            raise ValueError(f"{self.stamp!r} is not a stamp")

    @property
    def file_stamp(self) -> tuple[int, int]:
        """The file's size, and its time of change."""
        size, modified_ns, _ = self.stamp.split("/", 2)
        return int(size), int(modified_ns)

    @property
    def recipe(self) -> str:
        return "/".join(self.stamp.split("/")[2:5])

    @property
    def as_made(self) -> "SourceRecord":
        """The record as it was when it was last sliced from the recording itself."""
        if not (made := self.made):
            return self
        return replace(
            self, stamp=made.stamp, clips=made.clips, whole=made.whole, turns=made.turns, uncut=None, made=None
        )

    @property
    def speaker(self) -> str:
        return self.stamp.split("/", 5)[5].removesuffix(self.choices)

    @property
    def max_seconds(self) -> float:
        return float(self.stamp.split("/")[2])

    @property
    def choices(self) -> str:
        """The track, channel and duration options in the stamp, as in `Source.choices`."""
        return "".join(re.findall(r"\t(?:track|channel|longest) [^\t]+", self.stamp))

    @property
    def stretch(self) -> str | None:
        """The part of the key that tells a table's row from other rows of the same recording."""
        return self.key.removeprefix(self.source) or None


@dataclass(frozen=True)
class Origin:
    """Where the recordings were last taken from."""

    raw: str | None = None
    finished: bool = True
    seal: str | None = None  # shows that `raw` was given for this very folder, on this machine


@dataclass(frozen=True)
class Choices:
    """What was last asked for, apart from the slicing settings. Later commands keep to it."""

    pitch: str = "swiftf0"
    encoder: str | None = None
    encoder_dimensions: int | None = None
    encoder_key: str | None = None
    exact_features: bool | None = None  # --precision fp32
    # Whether other people and repeats are left out: "pending" until a trainer is fed, and None after --voice all.
    selection: Literal["pending", "on"] | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+", self.pitch + (self.encoder_key or "")):  # they become names of folders
            raise ValueError("its pitch or encoder_key is not a name")
