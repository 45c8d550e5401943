"""Hear whole recordings, once each: what is heard does not depend on which voice is wanted."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vcprep.audio.info import AudioInfo
from vcprep.audio.reader import Mono, Scan, Steps, scan
from vcprep.audio.wav import resample
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.models import speaker, store
from vcprep.models.filterbank import HOP, RATE_HZ
from vcprep.runtime.context import Context
from vcprep.runtime.parallel.executor import Watched
from vcprep.sources.source import Source, content_of
from vcprep.stages.diarize.records import recording_set, vocals_path
from vcprep.stages.diarize.segmentation import NO_STRETCHES, SHORTEST_FRAMES, WORKER_BYTES, Hearing, hear
from vcprep.stages.enhance.separation import vocals_digest, with_vocals
from vcprep.stages.slicing.rounds import Unusable, Work, work_through

_PIECE_S, _CONTEXT_S = 40, 2
_BATCH_BYTES = 3 * 2**20
_WORTH_A_GPU_BYTES = 100 * 2**20  # finding a card and starting torch take as long as hearing a few minutes


class Heard(NamedTuple):
    digest: str  # of all that decides what is heard
    source: Source


def hear_sources(context: Context, dataset: Dataset, sources: Sequence[Source], *, separate: bool) -> dict[str, str]:
    """The digest of each source's stretches, by its key. One that cannot be read gets a `problem` instead."""
    stretches = recording_set(dataset.root)
    wanted = [Heard(digest, source) for source in sources if (digest := heard_digest(dataset, source, separate))]
    failed: dict[str, str] = {}
    if missing := stretches.missing(wanted):
        store.fetch(context, store.FOR_HEARING)
        speaker.unpack()
        todo = [each.source for each in missing]
        todo = with_vocals(context, dataset, todo) if separate else todo
        failed = _hear(context, dataset, todo, {each.source.key: each.digest for each in missing})
    for digest, source in wanted:
        source.problem = source.problem or failed.get(digest)
    return {source.key: digest for digest, source in wanted if digest not in failed}


def forget_heard(dataset: Dataset, sources: Sequence[Source]) -> None:
    """Their stretches and their vocals. Each has a record, and is still the file that it was made from."""
    for source in sources:
        for digest in filter(None, (heard_digest(dataset, source, separate) for separate in (False, True))):
            recording_set(dataset.root).path(digest).unlink(missing_ok=True)
        vocals = vocals_digest(str(dataset.sources[source.key].content), source.modified_ns, source.choices)
        (dataset.root / vocals_path(vocals)).with_suffix(".json").unlink(missing_ok=True)  # which vouches for them


def heard_digest(dataset: Dataset, source: Source, separate: bool) -> str | None:
    """A file that is out of reach for now is known by its record."""
    record = dataset.sources.get(source.key)
    if (
        record
        and record.content
        and record.stamp
        and (record.file_stamp == (source.bytes, source.modified_ns) or (source.problem and not source.bytes))
    ):
        content, modified_ns = record.content, record.file_stamp[1]
    elif source.problem:
        return None
    else:
        try:
            content, modified_ns = content_of(source.path), source.modified_ns
        except OSError as error:
            source.problem = f"unreadable: {error.strerror}"
            return None
    about = content, modified_ns, source.start_s, source.end_s, source.choices, separate
    return hashlib.blake2b(repr(about).encode(), digest_size=10).hexdigest()


def _hear(context: Context, dataset: Dataset, todo: Sequence[Source], digests: Mapping[str, str]) -> dict[str, str]:
    """Returns the reason for each digest that failed."""
    stretches, failed, made = recording_set(dataset.root), {}, []
    device = context.device() if sum(source.bytes for source in todo) > _WORTH_A_GPU_BYTES else None
    card = device.name if device and device.gpu else None

    def record(results: list[tuple[Source, np.ndarray | Unusable]]) -> None:
        for source, result in results:
            if isinstance(result, Unusable):
                failed[digests[source.key]] = result.reason
            else:
                made.append(stretches.save(digests[source.key], result))
                stretches.journal.append(made[-1:])

    work = Work("Listening", partial(hearing_steps, card), WORKER_BYTES, 0 if card else _BATCH_BYTES, 0.03)
    shared = [dataset.root / MARKER, *(Path(source.path).resolve() for source in todo[:1] if not source.problem)]
    work_through(context, dataset.root, work, todo, record, shared)
    stretches.vouch_for(made)
    return failed


def hearing_steps(card: str | None, source: Source, info: AudioInfo, scratch: Path | None) -> Steps:
    """Returns the recording's stretches. With a `card`, the workers only feed it, and this process drives it."""
    scanned: Scan = yield from scan(info, scratch, source.start_s, source.end_s)
    rate, end = scanned.mono.info.sample_rate, scanned.first + scanned.frames
    tasks = []
    for at_s in range(0, -(-scanned.frames // rate), _PIECE_S):
        from_s = max(0, at_s - _CONTEXT_S)
        first, stop = scanned.first + from_s * rate, min(end, scanned.first + (at_s + _PIECE_S + _CONTEXT_S) * rate)
        tasks.append(partial(_hear_piece, scanned.mono.only(first, stop), first, stop, from_s, at_s, not card))
    pieces = yield Watched(tasks, lambda piece: piece.embedded(card) if isinstance(piece, Hearing) else piece)
    return np.concatenate([NO_STRETCHES, *pieces])


def _hear_piece(mono: Mono, first: int, stop: int, from_s: int, at_s: int, embeds: bool) -> Hearing | np.ndarray:
    samples = resample(mono.read(first, stop), mono.info.sample_rate, RATE_HZ)
    if len(samples) < SHORTEST_FRAMES * HOP:
        return NO_STRETCHES
    heard = hear(samples, 100 * (at_s - from_s), 100 * (at_s + _PIECE_S - from_s))
    for edge in ("start", "end"):
        heard.stretches[edge] += 100 * from_s
    return heard.embedded() if embeds else heard
