"""Who speaks in recordings that are gone: as they were heard while they were there, or else as their clips are."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from vcprep.audio import wav
from vcprep.dataset.features import Stored
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.originals import Original, originals
from vcprep.models import speaker, store
from vcprep.models.filterbank import RATE_HZ
from vcprep.runtime.context import Context
from vcprep.runtime.parallel.executor import Job, batches
from vcprep.sources.source import Source
from vcprep.stages.diarize.analysis import heard_digest
from vcprep.stages.diarize.records import recording_set
from vcprep.stages.diarize.segmentation import NO_STRETCHES, WORKER_BYTES, hear

_TASK_S = 60


def hear_gone(
    context: Context, dataset: Dataset, stand_ins: Sequence[Source], absent: Collection[str]
) -> dict[str, str]:
    """The digest of each one's stretches, by its key. Their times count from the start of the file."""
    heard, digests = recording_set(dataset.root), {}
    for source in stand_ins:
        record = dataset.sources[source.key]
        if not record.stretch:
            out_of_reach = replace(source, bytes=0, problem=record.gone or "gone", track=dataset.settings.track)
            was_separated = "+separate" in record.as_made.recipe
            digests[source.key] = heard_digest(dataset, out_of_reach, was_separated) or ""
    lacking = {each.digest for each in heard.missing([Stored(digest, 0) for digest in digests.values()])} | {""}
    unheard = [dataset.sources[source.key] for source in stand_ins if digests.get(source.key, "") in lacking]
    own = {record.key: [each for each in originals(dataset, record, absent) if each.file] for record in unheard}
    digests |= {record.key: _clips_digest(own[record.key]) for record in unheard}
    by_digest = {digests[key]: clips for key, clips in own.items()}
    if todo := heard.missing([Stored(digest, 0) for digest in by_digest]):
        _hear_all(context, dataset, {each.digest: by_digest[each.digest] for each in todo})
    return digests


def _clips_digest(own: Sequence[Original]) -> str:
    about = [(each.clip.digest, each.clip.start) for each in own]
    return hashlib.blake2b(repr(about).encode(), digest_size=10).hexdigest()


def _hear_all(context: Context, dataset: Dataset, todo: Mapping[str, list[Original]]) -> None:
    store.fetch(context, store.FOR_HEARING)
    speaker.unpack()
    heard = recording_set(dataset.root)

    def job(digest: str) -> Job:
        groups = batches(todo[digest], lambda each: each.clip.duration, _TASK_S)
        pieces = yield [partial(_hear_clips, group) for group in groups]
        heard.journal.append([heard.save(digest, np.concatenate([NO_STRETCHES, *pieces]))])
        meter.advance(len(todo[digest]))

    with (
        context.pool(worker_bytes=WORKER_BYTES, shared=[dataset.root / MARKER]) as pool,
        context.progress("Listening", sum(map(len, todo.values()))) as meter,
    ):
        pool.run_jobs(map(job, todo))


def _hear_clips(group: Sequence[Original]) -> np.ndarray:
    found = [NO_STRETCHES]
    for clip, file in group:
        assert file
        recorded = wav.read_clip(file, RATE_HZ) * np.float32(10 ** (-clip.gain_db / 20))
        stretches = hear(recorded[: round((clip.end - clip.start) * RATE_HZ)]).embedded()
        for edge in ("start", "end"):
            stretches[edge] += round(100 * clip.start)
        found.append(stretches)
    return np.concatenate(found)
