"""Cut and render recordings, each as rounds of tasks, so that a long one spreads over every worker."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path

from vcprep.audio.info import AudioInfo
from vcprep.audio.levels import FULL
from vcprep.audio.reader import Scan, Steps, scan
from vcprep.dataset.inspection import note_written
from vcprep.dataset.records import USUAL_SHORTEST_S, SliceSettings, SourceRecord, Stretch, Turn
from vcprep.runtime.context import Context
from vcprep.sources.source import Source, content_of
from vcprep.stages.cut.pins import met, wanted_joins
from vcprep.stages.cut.stage import cut
from vcprep.stages.render.stage import render
from vcprep.stages.scheduling import Unusable, Work, work_through
from vcprep.stages.slicing.replacement import RecordUpdater

VERSION = 3  # raise it when stored clips are wrong and must be sliced again; better cuts alone are no reason
ROUTINE_NOTE = "mixed from channel"  # which is not worth a line on screen


@dataclass(slots=True)
class _WithTurns(Source):
    """A source that carries its own turns, so that a worker is not sent those of every recording."""

    turns: list[Turn] = field(default_factory=list)


def stamp(source: Source, settings: SliceSettings) -> str:
    """Return all that a record's clips depend on, as it is stored with the record."""
    return f"{source.bytes}/{source.modified_ns}/{settings.recipe}/{source.speaker}{source.choices}"


def fetch_models(context: Context, settings: SliceSettings, *, to_diarize: bool = False) -> None:
    """Download the models for cutting and rendering at once, so that a missing one does not show after an hour."""
    if settings.clean or (to_diarize and settings.voice):
        from vcprep.models import store

        needed = store.FOR_DIARIZATION if to_diarize else (store.EVENTS, store.EVENT_STATISTICS)
        store.fetch(context, [*needed, *[store.DENOISER] * settings.clean])
    if settings.sentences:
        from vcprep.models.words.source import SENTENCE_MODEL, find_whisper

        find_whisper(context, SENTENCE_MODEL)


def cut_and_render(
    context: Context, updater: RecordUpdater, raw: Path, sources: Sequence[Source], turns: Mapping[str, list[Turn]]
) -> None:
    """Slice these recordings and store their records. Both steps run together, so that each is decoded only once."""
    dataset, settings, known = updater.dataset, updater.dataset.settings, updater.dataset.sources
    old = [(source, known[source.key]) for source in sources if source.key in known and known[source.key].clips]
    same = [record for source, record in old if record.file_stamp == (source.bytes, source.modified_ns)]
    pins = {r.key: r.pins for r in same if r.pins and r.max_seconds == settings.max_seconds}
    wanted = wanted_joins(dataset) if same else {}
    joins = {r.key: wanted[r.key] for r in same if wanted.get(r.key)}
    steps = partial(_slice_steps, dataset.root, settings, pins, joins, bool(old))
    if settings.sentences:
        work = Work("Finding sentences", steps, 1000 * 2**20, 3 * 2**20, 0.3)
    elif settings.clean:
        work = Work("Cleaning", steps, 400 * 2**20, 3 * 2**20, 0.03)
    else:
        work = Work("Slicing", steps, 150 * 2**20, 12 * 2**20, 0.45)

    def store(results: Sequence[tuple[Source, SourceRecord | Unusable]]) -> None:
        updater.add([(s, _unusable(s, settings, r.reason) if isinstance(r, Unusable) else r) for s, r in results])

    todo = [_with_turns(source, turns[source.key]) if source.key in turns else source for source in sources]
    work_through(context, dataset.root, work, todo, store, [raw.resolve(), dataset.origin_file])
    note_written(
        dataset, (clip for source in sources if not known[source.key].gone for clip in known[source.key].clips)
    )


def _with_turns(source: Source, turns: list[Turn]) -> _WithTurns:
    return _WithTurns(**{each.name: getattr(source, each.name) for each in fields(Source)}, turns=turns)


def _unusable(source: Source, settings: SliceSettings, reason: str) -> SourceRecord:
    if reason.startswith("empty"):
        return SourceRecord(
            source.key, source.name, stamp(source, settings), "skipped", reason, columns=source.columns, version=VERSION
        )
    # No stamp: the cause may pass (a locked or offline file), so the next run tries again.
    return SourceRecord(source.key, source.name, "", "failed", reason, columns=source.columns)


def _slice_steps(
    root: Path,
    settings: SliceSettings,
    pins: Mapping[str, list[Stretch]],
    joins: Mapping[str, list[Stretch]],
    is_staged: bool,
    source: Source,
    info: AudioInfo,
    scratch: Path | None,
) -> Steps:
    """Yield the tasks that slice a recording, and return its `SourceRecord`."""
    turns, own_pins, filed_as = None, pins.get(source.key, []), source
    if isinstance(source, _WithTurns):  # sound that is nobody's is filed with the first person, and makes no speaker
        turns = source.turns
        filed_as = replace(source, turns=[], speaker=(turns and turns[0].speaker) or source.speaker)
    scanned: Scan = yield from scan(info, scratch, source.start_s, source.end_s)
    spans = yield from cut(scanned, settings, turns, own_pins, joins.get(source.key, ()))
    clips = yield from render(root, settings, filed_as, scanned, spans, is_staged=is_staged)

    shortfall = scanned.shortfall or source.shortfall
    record = SourceRecord(source.key, source.name, stamp(source, settings), "ok", clips=clips, version=VERSION)
    record.columns, record.content, record.turns = source.columns, content_of(source.path), turns
    if not record.stretch and not source.vocals:
        record.sound = scanned.track.fingerprint()
    record.duration = round(scanned.frames / scanned.mono.info.sample_rate, 6)
    record.joins = joins.get(source.key)
    record.pins = met(record, own_pins) if own_pins else None
    record.whole = len(clips) == 1 and not shortfall
    record.note = "; ".join(_notes(scanned, source, has_clips=bool(clips))) or None
    record.track = info.track + 1 if info.track_note else None
    if shortfall and scanned.frames:
        record.status, record.reason = (
            "partial",
            shortfall + ("" if clips else f"; {_why_no_clips(scanned, source, settings)}"),
        )
    elif not clips:
        record.status, record.reason = "skipped", _why_no_clips(scanned, source, settings)
    return record


def _notes(scanned: Scan, source: Source, *, has_clips: bool) -> Iterator[str]:
    yield from (*source.notes, *scanned.notes)
    for weights in sorted(set(scanned.mono.weights.values()))[:3] if has_clips else ():
        used = [f"{number}{' (inverted)' * (weight < 0)}" for number, weight in enumerate(weights, 1) if weight]
        yield f"{ROUTINE_NOTE} {' and '.join(used)} of {len(weights)}"
    ends_s = (scanned.first + scanned.frames) / scanned.mono.info.sample_rate
    if has_clips and source.end_s and source.end_s > ends_s + 1:
        yield f"its row ends at {source.end_s:g} s, but the file at {ends_s:.1f} s"


def _why_no_clips(scanned: Scan, source: Source, settings: SliceSettings) -> str:
    seconds = scanned.frames / scanned.mono.info.sample_rate
    if not scanned.frames:
        return f"empty: it ends before {source.start_s:g} s" if source.start_s else "empty: it holds no samples"
    if seconds < (least_s := min(settings.shortest_s, USUAL_SHORTEST_S)) + 0.01:
        return f"too short: {seconds:.2f} s, and a clip needs {least_s:g} s unless --min-seconds is lower"
    if scanned.track.row(FULL).max() < -8500:
        return "silent: it holds only silence"
    return "silent: it holds only steady noise or clicks, and no voice"
