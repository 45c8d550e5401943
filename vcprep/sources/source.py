"""One recording, as it was found."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from vcprep.errors import ModelError, UnusableAudioError
from vcprep.runtime import files

DEFAULT_SPEAKER = "voice"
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


def content_of(path: str) -> str:
    """What a file is known by: its size, and samples from all along it. Reading it all would be slow."""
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
    except (OSError, ValueError):
        return Source(name, name, path, speaker, 0, 0, problem="missing: there is no such file, or its link is broken")
    problem = None if os.path.isfile(path) else "unreadable: it is not an ordinary file"
    return Source(name, name, path, speaker, stat.st_size, stat.st_mtime_ns, problem=problem)


def blame_file(error: Exception, source: Source) -> str:
    """The reason to record for a file that failed. Trouble with the dataset's own disk is raised instead."""
    if isinstance(error, OSError) and (
        error.errno in files.DISK_FULL or error.filename not in (None, source.path, Path(source.path))
    ):
        raise error
    if isinstance(error, ModelError):
        raise error
    if isinstance(error, UnicodeEncodeError):
        return f"its name or its speaker's cannot be written in this system's {error.encoding}; set PYTHONUTF8=1"
    return str(error) if isinstance(error, UnusableAudioError) else f"unreadable: {type(error).__name__}: {error}"
