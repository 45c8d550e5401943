"""One recording from file to clips, as rounds of tasks: a long one spreads over every worker."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.audio.info import AudioInfo
from vcprep.audio.levels import FULL, frame_samples
from vcprep.audio.loudness import GATE_BLOCK_S, gain_to_reach
from vcprep.audio.reader import Scan, Steps, scan
from vcprep.dataset.records import SliceSettings, SourceRecord, Stretch, Turn
from vcprep.runtime.parallel.executor import Watched, batches
from vcprep.sources.source import Source, content_of
from vcprep.stages.cut.pins import met, with_pins
from vcprep.stages.cut.planner import Stop, plan_clips
from vcprep.stages.cut.turns import HeardSource, plan_turns
from vcprep.stages.cut.vad import Activity, Vad, level_vad
from vcprep.stages.render.clips import CONTEXT_S, Renderer, Span

VERSION = 3  # raise it when the same recording and settings would give other clips
ROUTINE_NOTE = "mixed from channel"  # which is not worth a line on screen
_RENDERED_S, _CLEANED_S = 90, 30  # for each task


def stamp(source: Source, settings: SliceSettings) -> str:
    return f"{source.bytes}/{source.modified_ns}/{settings.recipe}/{source.speaker}{source.choices}"


def is_current(record: SourceRecord, source: Source, settings: SliceSettings) -> bool:
    return record.stamp == stamp(source, settings)


def unusable(source: Source, settings: SliceSettings, reason: str) -> SourceRecord:
    if reason.startswith("empty"):
        return SourceRecord(
            source.key, source.name, stamp(source, settings), "skipped", reason, columns=source.columns, version=VERSION
        )
    # No stamp: the cause may pass (a locked or offline file), so the next run tries again.
    return SourceRecord(source.key, source.name, "", "failed", reason, columns=source.columns)


def plan_steps(
    scanned: Scan,
    vad: Vad,
    max_seconds: float,
    shortest_s: float = 2.0,
    turns: Sequence[Turn] | None = None,
    *,
    sentences: bool = False,
    pins: Sequence[Stretch] = (),
) -> Steps:
    """Yields the tasks that judge a scanned recording, and returns the `Span` of each clip. None crosses a turn."""
    rate = scanned.mono.info.sample_rate
    hop, frames = frame_samples(rate), scanned.track.shape[1]
    activity: Activity = yield from vad(scanned)
    cap_samples, shortest = int(max_seconds * rate), round(shortest_s * rate / hop)
    # The samples after the last whole frame must fit too, or the last clip would end short of the file.
    cap = cap_samples // hop if scanned.frames <= cap_samples else min(cap_samples // hop, frames - 1)

    def plan(cap: int, stops: Sequence[Stop] = ()) -> Iterable[tuple[int, int, Turn | None]]:
        if turns is None:
            return ((*each, None) for each in plan_clips(activity, frames, cap, shortest, stops=stops))
        return plan_turns(scanned, activity, turns, cap, shortest, stops)

    stops: list[Stop] = []
    if sentences and frames > cap:
        from vcprep.stages.cut.sentences import PASSAGE_FRAMES, stop_steps

        passages = [(a, b) for a, b, turn in plan(PASSAGE_FRAMES) if turns is None or (turn and turn.is_wanted)]
        stops = yield from stop_steps(scanned, passages)
    planned = plan(cap, stops)
    spans = [Span(scanned.first + start * hop, scanned.first + end * hop, turn) for start, end, turn in planned]
    last = scanned.first + scanned.frames
    if spans and spans[-1].end == scanned.first + frames * hop and last - spans[-1].start <= cap_samples:
        spans[-1] = spans[-1]._replace(end=last)
    return with_pins(spans, pins, scanned, activity) if pins else spans


def slice_steps(
    root: Path,
    settings: SliceSettings,
    source: Source,
    info: AudioInfo,
    scratch: Path | None,
    *,
    is_staged: bool = False,
    pins: Mapping[str, list[Stretch]] | None = None,
) -> Steps:
    """Yields the tasks that slice a recording, and returns its `SourceRecord`."""
    scanned: Scan = yield from scan(info, scratch, source.start_s, source.end_s)
    rate, turns = scanned.mono.info.sample_rate, source.turns if isinstance(source, HeardSource) else None
    scanned.shortfall = scanned.shortfall or source.shortfall
    own_pins = (pins or {}).get(source.key, [])
    spans: list[Span] = yield from plan_steps(
        scanned, level_vad, settings.max_seconds, turns=turns, sentences=settings.sentences, pins=own_pins
    )
    bare = source
    if isinstance(source, HeardSource):  # sound that is nobody's is filed with the first person, and makes no speaker
        bare = replace(source, turns=[], speaker=(turns and turns[0].speaker) or source.speaker)
    renderer = Renderer(root, settings, bare, (scanned.first, scanned.first + scanned.frames), is_staged)
    reach, task_s = (CONTEXT_S * rate, _CLEANED_S) if settings.clean else (0, _RENDERED_S)
    groups = [
        (scanned.mono.only(group[0].start - reach, group[-1].end + reach), group)
        for group in batches(spans, lambda span: (span.end - span.start) / rate, task_s)
    ]
    gain = 1.0 if settings.normalize == "off" else None
    if settings.normalize == "recording" and groups:
        # The level is that of the voice that is kept.
        wanted = [(mono, own) for mono, group in groups if (own := [s for s in group if not renderer.left_out_as(s)])]
        powers = yield [partial(renderer.measure, *group) for group in wanted or groups]
        gain = gain_to_reach(np.concatenate(powers), settings.lufs)
    written = yield Watched(partial(renderer.write, *group, gain) for group in groups)

    record = SourceRecord(
        source.key, source.name, stamp(source, settings), "ok", columns=source.columns, version=VERSION
    )
    record.content, record.turns = content_of(source.path), turns
    if not record.stretch and not source.vocals:
        record.sound = hashlib.blake2b(scanned.track.data, digest_size=10).hexdigest()
    record.duration = round(scanned.frames / rate, 6)
    record.clips = [clip for clips in written for clip in clips]
    record.pins = met(record, own_pins) if own_pins else None
    record.whole = len(spans) == 1 and not scanned.shortfall
    record.note = "; ".join(_notes(scanned, source, has_clips=bool(spans))) or None
    record.track = info.track + 1 if info.track_note else None
    if scanned.shortfall and scanned.frames:
        record.status, record.reason = "partial", scanned.shortfall
        record.reason += "" if spans else f"; {_why_no_clips(scanned, source)}"
    elif not spans:
        record.status, record.reason = "skipped", _why_no_clips(scanned, source)
    return record


def _notes(scanned: Scan, source: Source, *, has_clips: bool) -> Iterator[str]:
    yield from (*source.notes, *scanned.notes)
    for weights in sorted(set(scanned.mono.weights.values()))[:3] if has_clips else ():
        used = [f"{number}{' (inverted)' * (weight < 0)}" for number, weight in enumerate(weights, 1) if weight]
        yield f"{ROUTINE_NOTE} {' and '.join(used)} of {len(weights)}"
    ends_s = (scanned.first + scanned.frames) / scanned.mono.info.sample_rate
    if has_clips and source.end_s and source.end_s > ends_s + 1:
        yield f"its row ends at {source.end_s:g} s, but the file at {ends_s:.1f} s"


def _why_no_clips(scanned: Scan, source: Source) -> str:
    seconds = scanned.frames / scanned.mono.info.sample_rate
    if not scanned.frames:
        return f"empty: it ends before {source.start_s:g} s" if source.start_s else "empty: it holds no samples"
    if seconds < GATE_BLOCK_S + 0.01:
        return f"too short: {seconds:.2f} s, and a clip needs {GATE_BLOCK_S} s"
    if scanned.track[FULL].max() < -8500:
        return "silent: it holds only silence"
    return "silent: it holds only steady noise or clicks, and no voice"
