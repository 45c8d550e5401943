"""One recording, as it was found."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG

from vcprep.audio.info import UNKNOWN_FORMAT
from vcprep.errors import ModelError, UnusableAudioError
from vcprep.runtime import files
from vcprep.sources.kinds import AUDIO, UNKNOWN, kind_of

DEFAULT_SPEAKER = "voice"
UNCLEAR_CHANNEL = -1
MEDIA_SUFFIXES = {
    ".3g2", ".3ga", ".3gp", ".aac", ".ac3", ".adts", ".afc", ".aif", ".aifc", ".aiff", ".alac", ".amr", ".ape",
    ".asf", ".au", ".avi", ".bwf", ".caf", ".dsf", ".dts", ".eac3", ".flac", ".flv", ".m2ts", ".m4a", ".m4b", ".m4p",
    ".m4r", ".m4v", ".mka", ".mkv", ".mov", ".mp2", ".mp3", ".mp4", ".mpc", ".mpeg", ".mpg", ".mpga", ".mts", ".oga",
    ".ogg", ".ogv", ".opus", ".ra", ".rf64", ".rm", ".snd", ".sph", ".spx", ".tak", ".tta", ".voc", ".w64", ".wav",
    ".wave", ".weba", ".vob", ".webm", ".wma", ".wmv", ".wv",
}  # fmt: skip
_MOST_SAMPLES, _SAMPLE_BYTES = 128, 256


@dataclass(slots=True)
class Source:
    """One recording to slice, or the stretch of one that a table row names."""

    key: str
    name: str  # relative to RAW, with forward slashes
    path: str
    speaker: str
    bytes: int
    modified_ns: int
    start_s: float = 0.0
    end_s: float | None = None
    columns: files.JsonObject | None = None
    problem: str | None = None  # known before any decoding, such as a missing file
    vocals: str | None = None  # the file that --separate made of it, to be read in its place
    shortfall: str | None = None  # what could not be read in making that
    notes: tuple[str, ...] = ()  # and how it was read
    track: int | None = None  # as --track has it
    channel: int | None = None  # a table's, from 0
    longest_s: float | None = None  # a table's duration, where it gives no start: often just the file's, rounded

    @property
    def choices(self) -> str:
        """The track, channel and duration, which decide its sound along with its file and its key."""
        if self.track is self.channel is self.longest_s is None:
            return ""
        given = {"track": self.track, "channel": self.channel, "longest": self.longest_s}
        return "".join(f"\t{name} {value}" for name, value in given.items() if value is not None)


def content_of(path: str) -> str:
    """Fingerprint a file by its size and by samples from all along it. Reading it all would be slow."""
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        known, points = hashlib.blake2b(str(size).encode(), digest_size=10), min(_MOST_SAMPLES, 2 + size // 2**14)
        for point in range(points):
            file.seek(max(0, size - _SAMPLE_BYTES) * point // (points - 1))
            known.update(file.read(_SAMPLE_BYTES))
    return known.hexdigest()


def describe(name: str, path: str, speaker: str) -> Source:
    try:
        stat = os.stat(path)
    except PermissionError as error:
        return Source(name, name, path, speaker, 0, 0, problem=f"unreadable: {error.strerror}, on the way to it")
    except (OSError, ValueError):
        return Source(name, name, path, speaker, 0, 0, problem="missing: there is no such file, or its link is broken")
    problem = None if S_ISREG(stat.st_mode) else "unreadable: it is not an ordinary file"
    return Source(name, name, path, speaker, stat.st_size, stat.st_mtime_ns, problem=problem)


def blame_file(error: Exception, source: Source) -> str:
    """Return the reason to record for a failed file. Trouble with the dataset's own disk is raised instead."""
    if isinstance(error, OSError) and (
        error.errno in files.DISK_FULL or error.filename not in (None, source.path, Path(source.path))
    ):
        raise error
    if isinstance(error, ModelError):
        raise error
    if isinstance(error, UnicodeEncodeError):
        return f"its name or its speaker's cannot be written in this system's {error.encoding}; set PYTHONUTF8=1"
    if str(error) == UNKNOWN_FORMAT and (kind := kind_of(source.path)) not in (AUDIO, UNKNOWN):
        return f"unreadable: it is {kind}"
    return str(error) if isinstance(error, UnusableAudioError) else f"unreadable: {type(error).__name__}: {error}"
