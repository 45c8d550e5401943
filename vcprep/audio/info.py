"""A recording's format and length, the faults found in decoding it, and the limits that it must keep."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from vcprep.audio.blocks import BlockFormat, Cause
from vcprep.audio.container import Link
from vcprep.errors import UnusableAudioError
from vcprep.runtime import wording

SAMPLE_RATES_HZ = range(4000, 768_001)
MAX_CHANNELS = 64
MAX_HOURS = 100
UNKNOWN_FORMAT = "unreadable: not a known audio format, or its header is damaged; export it again as WAV or FLAC"


@dataclass(frozen=True)
class Faults:
    """The damage and timestamp gaps that a decoder found."""

    damaged_s: float = 0.0
    gaps_s: float = 0.0
    closed_s: float = 0.0  # leaps of the clock that are too long to be gaps
    stopped_early: bool = False
    unread_bytes: int = 0  # of links that could not be opened

    def __add__(self, other: "Faults") -> "Faults":
        return Faults(
            self.damaged_s + other.damaged_s,
            self.gaps_s + other.gaps_s,
            self.closed_s + other.closed_s,
            self.stopped_early or other.stopped_early,
            self.unread_bytes + other.unread_bytes,
        )

    def notes(self) -> list[str]:
        notes = [
            (self.gaps_s, "{} of gaps in its timestamps kept as silence"),
            (self.closed_s, "its clock leaps by {}, which was closed up, so later times are not a player's"),
        ]
        return [text.format(wording.span(seconds)) for seconds, text in notes if seconds >= 0.1]

    @property
    def damage(self) -> str | None:
        is_audible = self.damaged_s > 0.06
        return f"damaged: {self.damaged_s:.2f} s could not be decoded and became silence" if is_audible else None


class Spooled(NamedTuple):
    """A decoded block in a scratch file, one channel after another."""

    first: int
    frames: int
    form: BlockFormat
    cause: Cause | None
    dtype: str
    path: str
    offset: int


@dataclass(frozen=True)
class AudioInfo:
    path: Path
    # pcm and spool: any frame can be read at no cost. flac and mp3: in independent parts. stream: from the start.
    kind: Literal["pcm", "flac", "mp3", "stream", "spool"]
    sample_rate: int  # the highest that is known to be in it
    channels: int  # at its start
    seconds: float  # as the header has it: may be a guess, or 0
    length_is_exact: bool
    cut_short: bool = False
    first_frame_byte: int = 0
    links: tuple[Link, ...] = ()
    track: int = 0  # among its sound tracks, from 0
    track_note: str | None = None  # where there was a choice
    channel: int | None = None  # the only one that is wanted, from 0
    spooled: tuple[Spooled, ...] = ()
    spooled_faults: Faults = Faults()  # those that are about the whole file

    @property
    def is_direct(self) -> bool:
        return self.kind in ("pcm", "spool")

    def shortfall(self, frames: int, faults: Faults) -> str | None:
        """Describe what is missing from a file that decoded to so many frames, or return None if it is whole."""
        seconds = frames / self.sample_rate
        if faults.unread_bytes:
            return f"damaged: it is several files joined, of which {wording.size(faults.unread_bytes)} cannot be read"
        padding_s = 0.3 * max(1, len(self.links))  # encoders add less than this
        if self.length_is_exact and self.seconds - seconds - faults.closed_s > padding_s:
            return f"truncated: it holds {seconds:.1f} s of the {self.seconds:.1f} s that its header declares"
        if self.cut_short or faults.stopped_early:
            return f"truncated: it breaks off {'within its' if self.links[1:] else 'after'} {seconds:.1f} s"
        return faults.damage


def check_limits(sample_rate: int, channels: int, seconds: float) -> None:
    if sample_rate not in SAMPLE_RATES_HZ:
        raise UnusableAudioError(f"a sample rate of {sample_rate} Hz is outside 4 to 768 kHz; export it at 48 kHz")
    if not 1 <= channels <= MAX_CHANNELS:
        raise UnusableAudioError(f"{channels} channels is beyond the limit of {MAX_CHANNELS}; export it as mono")
    if seconds > MAX_HOURS * 3600:
        raise UnusableAudioError(f"longer than the limit of {MAX_HOURS} hours; split it into several files")
