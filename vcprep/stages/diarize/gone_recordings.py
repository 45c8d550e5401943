"""Find the segments of recordings that are gone: those stored while they were there, or else those of their clips."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np

from vcprep.audio import wav
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.originals import Original, originals
from vcprep.models import speaker, store
from vcprep.models.filterbank import RATE_HZ
from vcprep.runtime.context import Context
from vcprep.runtime.parallel.executor import Job, batches
from vcprep.sources.source import Source
from vcprep.stages.diarize.analysis import segments_digest
from vcprep.stages.diarize.records import missing_segments, segment_set
from vcprep.stages.diarize.segmentation import NO_SEGMENTS, WORKER_BYTES, segment_audio, shifted

_TASK_S = 60


def analyze_gone(context: Context, dataset: Dataset, keys: Sequence[str], absent: Collection[str]) -> dict[str, str]:
    """Return the digest of each recording's segments, by its key. Their times count from the start of the file."""
    digests = {}
    for record in map(dataset.sources.__getitem__, keys):
        if record.content and not record.stretch:
            source = Source(record.key, record.source, "", "", *record.file_stamp, track=dataset.settings.track)
            digests[record.key] = segments_digest(record.content, source, "+separate" in record.as_made.recipe)
    lacking, clips = missing_segments(dataset.root, digests.values()), {}
    for key in keys:
        if key not in digests or digests[key] in lacking:
            own = [each for each in originals(dataset, dataset.sources[key], absent) if each.file]
            about = [(each.clip.digest, each.clip.start) for each in own]
            digests[key] = hashlib.blake2b(repr(about).encode(), digest_size=10).hexdigest()
            clips[digests[key]] = own
    if lacking := missing_segments(dataset.root, clips):
        _analyze(context, dataset, {digest: own for digest, own in clips.items() if digest in lacking})
    return digests


def _analyze(context: Context, dataset: Dataset, todo: Mapping[str, list[Original]]) -> None:
    store.fetch(context, store.FOR_DIARIZATION)
    speaker.unpack()
    stored = segment_set(dataset.root)

    def job(digest: str) -> Job:
        groups = batches(todo[digest], lambda each: each.clip.duration, _TASK_S)
        pieces = yield [partial(_analyze_clips, group) for group in groups]
        stored.journal.append([stored.save(digest, np.concatenate([NO_SEGMENTS, *pieces]))])
        meter.advance(len(todo[digest]))

    with (
        context.pool(worker_bytes=WORKER_BYTES, shared=[dataset.root / MARKER]) as pool,
        context.progress("Listening", sum(map(len, todo.values()))) as meter,
    ):
        pool.run_jobs(map(job, todo))


def _analyze_clips(group: Sequence[Original]) -> np.ndarray:
    found = [NO_SEGMENTS]
    for clip, file in group:
        assert file
        recorded = wav.read_clip(file, RATE_HZ) * np.float32(10 ** (-clip.gain_db / 20))
        segments = segment_audio(recorded[: round((clip.end - clip.start) * RATE_HZ)]).embedded()
        found.append(shifted(segments, round(100 * clip.start)))
    return np.concatenate(found)
