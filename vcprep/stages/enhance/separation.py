"""`--separate`: each recording's voice as a file of its own, which later steps read in its place."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from vcprep.audio.info import AudioInfo
from vcprep.audio.reader import Mono, Scan, Steps, scan
from vcprep.audio.wav import resample
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.journal import read_record
from vcprep.errors import VcprepError
from vcprep.models import separator
from vcprep.models.separator import RATE_HZ
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.parallel.executor import Task, Watched
from vcprep.runtime.parallel.workers import Workers
from vcprep.sources.source import Source, content_of
from vcprep.stages.enhance.records import vocals_digest, vocals_path
from vcprep.stages.scheduling import Unusable, Work, work_through

PIECE_S, OVERLAP_S = 28, 2
_WORKER_BYTES = 2 * 2**30


@dataclass(frozen=True)
class _Note:
    """Stored beside the vocals: their checksum, and what was noticed in reading the recording."""

    checksum: int | None = None
    shortfall: str | None = None
    notes: list[str] | None = None


def _sound(source: Source) -> str:
    """Return a key that is the same for all table rows of one recording, since they share its vocals."""
    return source.path + source.choices


def separate_vocals(context: Context, dataset: Dataset, sources: Sequence[Source]) -> list[Source]:
    """Separate what is not stored yet, and return copies of the sources that have `vocals`, or else a `problem`."""
    paths, problems, whole = dict[str, Path](), dict[str, str](), dict[Path, Source]()
    for sound, source in {_sound(source): source for source in sources if not source.problem}.items():
        try:
            digest = vocals_digest(content_of(source.path), source.modified_ns, source.choices)
        except OSError as error:
            problems[sound] = f"unreadable: {error.strerror}"
        else:
            paths[sound] = dataset.root / vocals_path(digest)
            whole[paths[sound]] = replace(source, start_s=0.0, end_s=None)
    notes = {path: _note(path) for path in paths.values()}
    if todo := [source for path, source in whole.items() if not notes[path]]:
        problems |= _separate(context, dataset, todo, paths)
        notes = {path: note or _note(path) for path, note in notes.items()}
    return [
        replace(source, vocals=str(path), shortfall=note.shortfall, notes=tuple(note.notes or ()))
        if (path := paths.get(_sound(source))) and (note := notes[path])
        else replace(
            source, problem=source.problem or problems.get(_sound(source), "unreadable: it could not be separated")
        )
        for source in sources
    ]


def _note(path: Path) -> _Note | None:
    """Return the note of these vocals, if they are there as they were written."""
    with suppress(VcprepError, OSError):
        if (note := read_record(path.with_suffix(".json"), _Note)).checksum == files.checksum(path):
            return note
    return None


def _separate(context: Context, dataset: Dataset, todo: Sequence[Source], paths: dict[str, Path]) -> dict[str, str]:
    """Returns the reason for each sound that failed."""
    weights, device, problems = separator.find_weights(context), context.device(), dict[str, str]()
    if device and device.gpu:
        context = replace(context, workers=Workers(1))

    def record(results: list[tuple[Source, object]]) -> None:
        problems.update((_sound(source), result.reason) for source, result in results if isinstance(result, Unusable))

    steps = partial(_separating_steps, weights, device.name if device else "cpu", paths)
    work_through(
        context, dataset.root, Work("Separating", steps, _WORKER_BYTES, 0, 0.01), todo, record, [dataset.root / MARKER]
    )
    return problems


def _separating_steps(
    weights: Path, device: str, paths: dict[str, Path], source: Source, info: AudioInfo, scratch: Path | None
) -> Steps:
    assert scratch
    scanned: Scan = yield from scan(info, scratch)
    files.require_space(
        scratch, 8 * RATE_HZ * scanned.frames / scanned.mono.info.sample_rate, f"Separating {source.name}"
    )
    pieces = yield Watched(piece_tasks(scanned, scratch, weights, device))
    write_vocals(path := paths[_sound(source)], pieces)
    files.write_json(path.with_suffix(".json"), _Note(files.checksum(path), scanned.shortfall, scanned.notes))


def piece_tasks(scanned: Scan, scratch: Path, weights: Path, device: str) -> Iterator[Task]:
    """Yield tasks that each separate half a minute into a scratch file, and return its path."""
    rate = scanned.mono.info.sample_rate
    for first in range(0, max(min(1, scanned.frames), scanned.frames - OVERLAP_S * rate), PIECE_S * rate):
        stop = min(scanned.frames, first + (PIECE_S + OVERLAP_S) * rate)
        yield partial(
            _separate_piece, scanned.mono.only(first, stop), first, stop, weights, device, scratch / f"{first}.vocals"
        )


def _separate_piece(mono: Mono, first: int, stop: int, weights: Path, device: str, path: Path) -> Path:
    mix = resample(mono.read(first, stop), mono.info.sample_rate, RATE_HZ)
    files.write_bytes(path, separator.vocals(mix, weights, device).tobytes() if len(mix) else b"")
    return path


def write_vocals(path: Path, pieces: Iterable[Path], channels: int = 1) -> None:
    """Crossfade the pieces into one file: floats, as vocals can be louder than their mix, in RF64, for any length."""
    with files.atomic_write(path) as file:
        try:
            with soundfile.SoundFile(
                file.fileno(), "w", RATE_HZ, channels, "FLOAT", format="RF64", closefd=False
            ) as out:
                overhang = np.zeros((0, channels), np.float32)
                for piece in pieces:
                    samples = np.fromfile(piece, np.float32).reshape(-1, channels)
                    rising = np.linspace(0, 1, len(overhang), dtype=np.float32)[:, None]
                    samples[: len(overhang)] = rising * samples[: len(overhang)] + (1 - rising) * overhang
                    samples, overhang = np.split(samples, [PIECE_S * RATE_HZ])
                    out.write(samples)
                    piece.unlink()
                out.write(overhang)
        except soundfile.SoundFileError:
            raise VcprepError(f"{path} could not be written. Check that its disk has room.") from None
