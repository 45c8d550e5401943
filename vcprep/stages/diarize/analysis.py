"""Segment and embed whole recordings, once each: the result does not depend on which speaker is wanted."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.audio.info import AudioInfo
from vcprep.audio.reader import Mono, Scan, Steps, scan
from vcprep.audio.wav import resample
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.errors import DamagedFileError
from vcprep.models import speaker, store
from vcprep.models.filterbank import HOP, RATE_HZ
from vcprep.runtime.context import Context
from vcprep.runtime.parallel.executor import Watched
from vcprep.sources.source import Source, content_of
from vcprep.stages.diarize.records import missing_segments, segment_set
from vcprep.stages.diarize.segmentation import (
    NO_SEGMENTS,
    SEGMENT,
    SHORTEST_FRAMES,
    STEP_FRAMES,
    WORKER_BYTES,
    Segmentation,
    segment_audio,
    shifted,
)
from vcprep.stages.enhance.stage import enhance
from vcprep.stages.scheduling import Unusable, Work, work_through

_PIECE_S, _CONTEXT_S = 60, STEP_FRAMES // 100  # so that all pieces share one grid of windows
_BATCH_BYTES = 3 * 2**20
_WORTH_A_GPU_BYTES = 100 * 2**20  # finding a card and starting torch take as long as hearing a few minutes


def analyze_recordings(
    context: Context, dataset: Dataset, sources: Sequence[Source], *, separate: bool
) -> dict[str, str]:
    """Return the digest of each source's segments, by its key. One that cannot be read gets a `problem` instead."""
    digests = {source.key: digest for source in sources if (digest := _digest(dataset, source, separate))}
    failed: dict[str, str] = {}
    if missing := missing_segments(dataset.root, digests.values()):
        store.fetch(context, store.FOR_DIARIZATION)
        speaker.unpack()
        todo = list({digests[s.key]: s for s in sources if digests.get(s.key) in missing}.values())
        failed = _analyze(context, dataset, enhance(context, dataset, todo, separate=separate), digests)
    for source in sources:
        source.problem = source.problem or failed.get(digests.get(source.key, ""))
    return {key: digest for key, digest in digests.items() if digest not in failed}


def segments_digest(content: str, source: Source, separate: bool) -> str:
    """Return the name that a recording's segments are stored under: a hash of all that decides them."""
    about = content, source.modified_ns, source.start_s, source.end_s, source.choices, separate
    return hashlib.blake2b(repr(about).encode(), digest_size=10).hexdigest()


def forget_segments(dataset: Dataset, source: Source, *, only_outdated: bool = False) -> None:
    """Delete the segments of a recording, so that it is analysed again."""
    stored = segment_set(dataset.root)
    for digest in filter(None, (_digest(dataset, source, separate) for separate in (False, True))):
        with suppress(DamagedFileError):
            if not only_outdated or stored.load(digest).dtype != SEGMENT:
                stored.path(digest).unlink(missing_ok=True)


def _digest(dataset: Dataset, source: Source, separate: bool) -> str | None:
    """A file that is unchanged, or out of reach for now, is known by its record and is not read."""
    if (record := dataset.sources.get(source.key)) and record.content and record.stamp:
        if record.file_stamp == (source.bytes, source.modified_ns):
            return segments_digest(record.content, source, separate)
        if source.problem and not source.bytes:
            return segments_digest(record.content, replace(source, modified_ns=record.file_stamp[1]), separate)
    try:
        return None if source.problem else segments_digest(content_of(source.path), source, separate)
    except OSError as error:
        source.problem = f"unreadable: {error.strerror}"
        return None


def _analyze(context: Context, dataset: Dataset, todo: Sequence[Source], digests: Mapping[str, str]) -> dict[str, str]:
    """Store the segments of these sources, and return the reason for each digest that failed."""
    stored, failed, made = segment_set(dataset.root), {}, []
    device = context.device() if sum(source.bytes for source in todo) > _WORTH_A_GPU_BYTES else None
    gpu = device.name if device and device.gpu else None

    def record(results: list[tuple[Source, np.ndarray | Unusable]]) -> None:
        for source, result in results:
            if isinstance(result, Unusable):
                failed[digests[source.key]] = result.reason
            else:
                made.append(stored.save(digests[source.key], result))
                stored.journal.append(made[-1:])

    work = Work("Listening", partial(_steps, gpu), WORKER_BYTES, 0 if gpu else _BATCH_BYTES, 0.03)
    shared = [dataset.root / MARKER, *(Path(source.path).resolve() for source in todo[:1] if not source.problem)]
    work_through(context, dataset.root, work, todo, record, shared)
    stored.note_written(made)
    return failed


def _steps(gpu: str | None, source: Source, info: AudioInfo, scratch: Path | None) -> Steps:
    """Return the recording's segments. With a `gpu`, the workers only feed it, and this process drives it."""
    scanned: Scan = yield from scan(info, scratch, source.start_s, source.end_s)
    rate, end = scanned.mono.info.sample_rate, scanned.first + scanned.frames
    tasks = []
    for at_s in range(0, -(-scanned.frames // rate), _PIECE_S):
        from_s = max(0, at_s - _CONTEXT_S)
        first, stop = scanned.first + from_s * rate, min(end, scanned.first + (at_s + _PIECE_S + _CONTEXT_S) * rate)
        tasks.append(partial(_analyze_piece, scanned.mono.only(first, stop), first, stop, from_s, at_s, not gpu))
    pieces = yield Watched(tasks, lambda piece: piece.embedded(gpu) if isinstance(piece, Segmentation) else piece)
    return np.concatenate([NO_SEGMENTS, *pieces])


def _analyze_piece(
    mono: Mono, first: int, stop: int, from_s: int, at_s: int, embeds: bool
) -> Segmentation | np.ndarray:
    samples = resample(mono.read(first, stop), mono.info.sample_rate, RATE_HZ)
    if len(samples) < SHORTEST_FRAMES * HOP:
        return NO_SEGMENTS
    found = segment_audio(samples, 100 * (at_s - from_s), 100 * (at_s + _PIECE_S - from_s))
    shifted(found.segments, 100 * from_s)
    return found.embedded() if embeds else found
