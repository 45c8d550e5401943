"""One recording from file to clips, as rounds of tasks: a long one spreads over every worker."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.audio.levels import FULL, frame_samples
from vcprep.audio.loudness import GATE_BLOCK_S, gain_to_reach
from vcprep.audio.mixdown import even_weights
from vcprep.audio.probe import AudioInfo, probe
from vcprep.audio.reader import IN_MEMORY_SAMPLES, Scan, Steps, TooLongForMemoryError, run_here, scan
from vcprep.dataset.records import SliceSettings, SourceRecord
from vcprep.errors import UnusableAudioError
from vcprep.runtime.parallel.executor import batches
from vcprep.sources.source import Source, blame_file, content_of
from vcprep.stages.slicing.planner import plan_clips
from vcprep.stages.slicing.render import Renderer, Span
from vcprep.stages.slicing.vad import Activity, Vad, level_vad

VERSION = 1  # raise it when the same recording and settings would give other clips
_RENDERED_S = 90


def warm_up() -> None:
    """A task with no work: receiving it makes a worker import this module."""


def stamp(source: Source, settings: SliceSettings) -> str:
    return f"{source.bytes}/{source.modified_ns}/{settings.recipe}/{source.speaker}"


def is_current(record: SourceRecord, source: Source, settings: SliceSettings) -> bool:
    return (record.stamp, record.version) == (stamp(source, settings), VERSION)


def unusable(source: Source, settings: SliceSettings, reason: str) -> SourceRecord:
    if reason.startswith("empty"):
        return SourceRecord(
            source.key, source.name, stamp(source, settings), "skipped", reason, columns=source.columns, version=VERSION
        )
    # No stamp: the cause may pass (a locked or offline file), so the next run tries again.
    return SourceRecord(source.key, source.name, "", "failed", reason, columns=source.columns)


def slice_short(root: Path, settings: SliceSettings, sources: Sequence[Source]) -> list[SourceRecord | AudioInfo]:
    """Slice the recordings that fit in memory. For a longer one, give its `AudioInfo`."""
    results: list[SourceRecord | AudioInfo] = []
    for source in sources:
        try:
            if source.problem:
                raise UnusableAudioError(source.problem)
            info = probe(Path(source.path))
            if wanted_seconds(source, info) * info.sample_rate > IN_MEMORY_SAMPLES:
                raise TooLongForMemoryError
            results.append(run_here(slice_steps(Renderer(root, settings, source), info, None)))
        except TooLongForMemoryError:
            results.append(info)
        except Exception as error:
            results.append(unusable(source, settings, blame_file(error, source)))
    return results


def wanted_seconds(source: Source, info: AudioInfo) -> float:
    return max(0.0, min(source.end_s or info.seconds, info.seconds) - source.start_s)


def plan_steps(scanned: Scan, vad: Vad, max_seconds: float, shortest_s: float = 2.0) -> Steps:
    """Yields the tasks that judge a scanned recording, and returns the `Span` of each clip."""
    rate = scanned.mono.info.sample_rate
    hop, frames = frame_samples(rate), scanned.track.shape[1]
    activity: Activity = yield from vad(scanned)
    cap_samples = int(max_seconds * rate)
    # The samples after the last whole frame must fit too, or the last clip would end short of the file.
    cap = cap_samples // hop if scanned.frames <= cap_samples else min(cap_samples // hop, frames - 1)
    spans = [
        (start * hop, end * hop) for start, end in plan_clips(activity, frames, cap, round(shortest_s * rate / hop))
    ]
    if spans and spans[-1][1] == frames * hop and scanned.frames - spans[-1][0] <= cap_samples:
        spans[-1] = spans[-1][0], scanned.frames
    return [(scanned.first + start, scanned.first + end) for start, end in spans]


def slice_steps(renderer: Renderer, info: AudioInfo, scratch: Path | None) -> Steps:
    """Yields the tasks that slice a recording, and returns its `SourceRecord`."""
    source, settings, rate = renderer.source, renderer.settings, info.sample_rate
    scanned: Scan = yield from scan(info, scratch, source.start_s, source.end_s)
    spans: list[Span] = yield from plan_steps(scanned, level_vad, settings.max_seconds)
    groups = [
        (scanned.mono.only(group[0][0], group[-1][1]), group)
        for group in batches(spans, lambda span: (span[1] - span[0]) / rate, _RENDERED_S)
    ]
    gain = 1.0 if settings.normalize == "off" else None
    if settings.normalize == "recording" and groups:
        powers = yield [partial(renderer.measure, *group) for group in groups]
        gain = gain_to_reach(np.concatenate(powers), settings.lufs)
    written = yield [partial(renderer.write, *group, gain) for group in groups]

    record = SourceRecord(
        source.key, source.name, stamp(source, settings), "ok", columns=source.columns, version=VERSION
    )
    record.content = content_of(source.path)
    if not record.stretch:
        record.sound = hashlib.blake2b(scanned.track.data, digest_size=10).hexdigest()
    record.duration = round(scanned.frames / rate, 6)
    record.clips = [clip for clips in written for clip in clips]
    record.whole = len(spans) == 1 and not scanned.shortfall
    if (weights := scanned.mono.weights) != even_weights(info.channels) and spans:
        used = [f"{number}{' (inverted)' * (weight < 0)}" for number, weight in enumerate(weights, 1) if weight]
        record.note = f"mixed from channel {' and '.join(used)} of {info.channels}"
    if scanned.shortfall and scanned.frames:
        record.status, record.reason = "partial", scanned.shortfall
        record.reason += "" if spans else f"; {_why_no_clips(scanned, source)}"
    elif not spans:
        record.status, record.reason = "skipped", _why_no_clips(scanned, source)
    return record


def _why_no_clips(scanned: Scan, source: Source) -> str:
    seconds = scanned.frames / scanned.mono.info.sample_rate
    if not scanned.frames:
        return f"empty: it ends before {source.start_s:g} s" if source.start_s else "empty: it holds no samples"
    if seconds < GATE_BLOCK_S + 0.01:
        return f"too short: {seconds:.2f} s, and a clip needs {GATE_BLOCK_S} s"
    if scanned.track[FULL].max() < -8500:
        return "silent: it holds only silence"
    return "silent: it holds only steady noise or clicks, and no voice"
