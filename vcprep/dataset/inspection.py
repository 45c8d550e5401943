"""Check the clip files against the records. Only those whose size or times have changed are read."""

import hashlib
import math
import os
import re
import time
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np

from vcprep.audio import headers, wav
from vcprep.dataset import names
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.runtime import files, temporary
from vcprep.runtime.output_folder import OutputFolder

_SHORTEST_EDIT_S = 0.1  # less cannot be measured
_BLOCK_BYTES = 4096


def digest_of(samples: np.ndarray, sample_rate: int) -> str:
    """Hash every 32nd sample of (frames,) int16, and the sum of all. Hashing every byte costs a fifth of slicing."""
    whole = len(samples) // 4 * 4
    total = int(samples[:whole].view(np.uint64).sum())
    summary = f"{sample_rate} {len(samples)} {total}".encode()
    return hashlib.blake2b(summary + samples[::32].tobytes() + samples[whole:].tobytes(), digest_size=10).hexdigest()


def read_whole(path: Path) -> tuple[np.ndarray, int] | None:
    """Return (frames,) int16 and its rate, or None for a file that is cut short, zeroed or not audio."""
    try:
        with open(path, "rb") as file:
            if headers.wav_data_size(file, os.fstat(file.fileno()).st_size) == "too large":
                return None
        mono, rate = wav.read_mono(path)
    except VcprepError:
        return None
    samples = wav.to_pcm16(np.nan_to_num(mono))
    return (samples, rate) if samples.any() else None


def file_digest(path: Path) -> str | None:
    return digest_of(*read) if (read := read_whole(path)) else None


def is_as_made(path: Path, digest: str | None) -> bool:
    """Whether the file holds these samples, and nothing that an editor has added."""
    read = read_whole(path) if path.is_file() else None
    return bool(read and digest_of(*read) == digest and path.stat().st_size == wav.HEADER_BYTES + read[0].nbytes)


@dataclass
class Inspection:
    gone: list[Clip] = field(default_factory=list)
    damaged: list[Clip] = field(default_factory=list)
    edited: list[Clip] = field(default_factory=list)  # since the records were written
    strays: list[str] = field(default_factory=list)  # paths with a name of vcprep's and no record, and temporary files
    times: list[int] = field(default_factory=list)  # of the clips that are sound, for `note_times`

    @property
    def absent(self) -> set[str]:
        return {clip.id for clip in (*self.gone, *self.damaged)}


def _expected(clip: Clip) -> tuple[int, int, float]:
    return int(clip.digest, 16), clip.bytes, clip.duration


def inspect_clips(dataset: Dataset, read_until: float = math.inf) -> Inspection:
    """Find gone, damaged, edited and stray clips. After the monotonic time `read_until`, only sizes are compared."""
    entries = dict(files.list_files(dataset.audio_root / "clips", "clips/"))
    output, found, sound_times = OutputFolder(dataset.audio_root), Inspection(), cache(partial(_read_times, dataset))
    for clip in (clips := dataset.clips()):
        try:  # the listing misses a file whose name the file system spells with another case or other accents
            status = entry.stat() if (entry := entries.pop(clip.path, None)) else dataset.clip_file(clip).stat()
        except OSError:
            found.gone.append(clip)
            continue
        if not entry:
            path = dataset.clip_file(clip)
            entries = {name: other for name, other in entries.items() if not _is_same(other, clip, path)}
        if output.matches(_expected(clip), status):
            found.times.append(_time_mark(clip, status))
            continue
        if status.st_size == clip.bytes and time.monotonic() > read_until:
            continue
        read = read_whole(path := dataset.clip_file(clip))
        if output.matches(_expected(clip), status, partial(_matches, clip, status, read)):
            found.times.append(_time_mark(clip, status))
        elif not read or len(read[0]) < _SHORTEST_EDIT_S * read[1] or path.is_symlink():
            found.damaged.append(clip)
        else:
            is_damage = _time_mark(clip, status) in sound_times() or (status.st_size == clip.bytes and _has_hole(path))
            (found.damaged if is_damage else found.edited).append(clip)
    output.save_verified(len(clips))
    found.strays = [name for name in entries if name.endswith(temporary.SUFFIX) or names.is_own_clip(name)]
    return found


def _matches(clip: Clip, status: os.stat_result, read: tuple[np.ndarray, int] | None) -> bool:
    if not read or status.st_size != clip.bytes:
        return False
    return digest_of(*read) == clip.digest and abs(len(read[0]) / read[1] - clip.duration) < 1e-4


def _is_same(entry: os.DirEntry[str], clip: Clip, path: Path) -> bool:
    return entry.name[-23:] == clip.path[-23:] and os.path.samefile(entry, path)  # the end of a name is plain ASCII


def _has_hole(path: Path) -> bool:
    """Whether whole blocks are zeros, as a failing disk or an unfinished copy leaves them, and no editor does."""
    data = path.read_bytes()
    return any(
        -hole.start() % _BLOCK_BYTES < 4 and (hole.end() % _BLOCK_BYTES < 4 or hole.end() == len(data))
        for hole in re.finditer(rb"\0+", data)
        if hole.end() - hole.start() >= _BLOCK_BYTES
    )


def _time_mark(clip: Clip, status: os.stat_result) -> int:
    """Hash a clip's size and time, to the 100 ns that Windows keeps. A change that leaves both is damage."""
    return hash((int(clip.digest, 16), status.st_size, status.st_mtime_ns // 100))


def _times_file(dataset: Dataset) -> Path:
    return dataset.root / "records" / "clip-times"


def _read_times(dataset: Dataset) -> set[int]:
    with suppress(OSError, ValueError):
        return set(array("q", _times_file(dataset).read_bytes()))
    return set()


def note_times(dataset: Dataset, marks: Sequence[int], *, are_all: bool = True) -> None:
    """Store time marks in the dataset, to tell damage from an edit. Old ones stay until they are the great majority."""
    if not (known := _read_times(dataset)).issuperset(marks):
        kept = set(marks) if are_all and len(known) > 4 * len(marks) + 1000 else known.union(marks)
        files.write_bytes(_times_file(dataset), array("q", kept).tobytes())


def note_written(dataset: Dataset, clips: Iterable[Clip]) -> None:
    """Note that these were just written, and need not be read back."""
    output, marks = OutputFolder(dataset.audio_root), []
    for clip in clips:
        output.note_verified(_expected(clip), status := os.stat(f"{dataset.audio_root}/{clip.path}"))
        marks.append(_time_mark(clip, status))
    output.save_verified()
    note_times(dataset, marks, are_all=False)
