"""Apply new settings to the clips of recordings that are gone. Each original clip stands in for its stretch of one."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from vcprep.audio import wav
from vcprep.audio.levels import LevelMeter, LevelTrack
from vcprep.audio.loudness import block_powers, gain_to_reach
from vcprep.audio.probe import probe
from vcprep.audio.reader import Decoded, Mono, Scan, run_here
from vcprep.dataset import clip_files, originals, staging
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.originals import ORIGINALS, Original
from vcprep.dataset.records import BY_QUALITY, Clip, Made, SliceSettings, SourceRecord, Turn
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.parallel.executor import Job, batches
from vcprep.sources.source import DEFAULT_SPEAKER, Source
from vcprep.stages.cut.spans import Span
from vcprep.stages.cut.stage import cut
from vcprep.stages.render.clips import Renderer, too_short
from vcprep.stages.slicing.recording import fetch_models, stamp
from vcprep.stages.slicing.replacement import RecordUpdater, refiled

_TASK_S = 60
_WORKER_BYTES, _SENTENCE_WORKER_BYTES = 400 * 2**20, 1000 * 2**20
_TOUCHING_S = 0.15  # a turn's edge is no more exact than this
_LEVEL_LU = 0.3


def stand_in(record: SourceRecord, settings: SliceSettings, listed: Source | None) -> Source:
    """Return the `Source` that a gone recording would have. `listed` is its table row, if it still has one."""
    speaker, (folder, is_inside, _) = listed.speaker if listed else record.speaker, record.source.partition("/")
    if record.columns is None and (is_inside or not speaker.startswith(f"{DEFAULT_SPEAKER} (")):
        speaker = folder if is_inside else DEFAULT_SPEAKER  # whatever --speaker once said
    return Source(record.key, record.source, "", settings.speaker or speaker, *record.file_stamp)


def is_due(dataset: Dataset, source: Source, turns: list[Turn] | None) -> bool:
    """Whether a gone recording's clips were made with other settings or turns than these."""
    record = dataset.sources[source.key]
    return (record.stamp, record.turns) != (stamp(source, dataset.settings) + record.choices, turns)


def reslice(
    context: Context, updater: RecordUpdater, stand_ins: Sequence[Source], turns: Mapping[str, list[Turn]]
) -> None:
    """Cut and render these gone recordings from their original clips, and store their records."""
    if not stand_ins:
        return
    dataset, settings = updater.dataset, updater.dataset.settings
    fetch_models(context, settings)
    todo = [dataset.sources[source.key] for source in stand_ins]
    seconds = sum(clip.duration for record in todo for clip in record.clips)
    reshaped_s = sum(c.duration for r in todo if _shaping(r.recipe) != _shaping(settings.recipe) for c in r.clips)
    files.require_space(dataset.root, reshaped_s * settings.sample_rate * 2, "Applying the settings")

    def job(old: SourceRecord, source: Source) -> Job:
        made, own = old.as_made, _usable(updater, old)
        reslicer = _Reslicer(dataset.root, settings, source, made.recipe, 1.0 if settings.normalize == "off" else None)
        groups = [(group, _near(turns.get(old.key), group)) for group in batches(own, _seconds, _TASK_S)]
        if settings.normalize == "recording":
            powers = np.concatenate((yield [partial(reslicer.measure, *group) for group in groups]))
            reslicer = replace(reslicer, gain=gain_to_reach(powers, settings.lufs) if len(powers) else 1.0)
        results = [clips for group in (yield [partial(reslicer.make, *group) for group in groups]) for clips in group]
        new = replace(old, clips=[clip for clips in results for clip in clips], uncut=None, turns=turns.get(old.key))
        new.stamp, new.whole = stamp(source, settings) + old.choices, made.whole and _are_whole(own, results)
        new.made = Made(made.stamp, [each.clip for each in own], made.whole, made.turns)
        if (new.stamp, new.turns) == (made.stamp, made.turns) and new.clips == new.made.clips:
            new.made = None
        _commit(updater, old, new, own, results)
        digests = {(clip.start, clip.end): clip.digest for clip in new.clips}
        updater.same_words.update(
            (c.digest, digests[c.start, c.end]) for c in (*old.clips, *made.clips) if (c.start, c.end) in digests
        )
        meter.advance(sum(clip.duration for clip in old.clips))

    worker_bytes = _SENTENCE_WORKER_BYTES if settings.sentences else _WORKER_BYTES
    with (
        context.pool(worker_bytes=worker_bytes, shared=[dataset.root / MARKER]) as pool,
        context.progress("Applying the settings", seconds) as meter,
    ):
        pool.run_jobs(map(job, todo, stand_ins))
    pairs = [(old, dataset.sources[old.key]) for old in todo]
    if changed := [new for old, new in pairs if (old.stamp, old.clips) != (new.stamp, new.clips)]:
        context.say(_describe(dataset, changed))


def _describe(dataset: Dataset, records: Sequence[SourceRecord]) -> str:
    """Tell the user that these records were made from clips, and which settings that cannot honour."""
    settings, made = dataset.settings, [record.as_made for record in records]
    recipes = [each.recipe.split("/") for each in made]
    cleaned = {how for each in made for clip in each.clips for how in clip.cleaned or ()}
    limits = {
        "make them longer": any(float(seconds) < settings.max_seconds for seconds, _, _ in recipes),
        "add highs": any(int(rate) < settings.sample_rate for _, rate, _ in recipes),
        "undo cleaning": bool(cleaned - {"separated"}) and not settings.clean,
        "undo separation": "separated" in cleaned and not settings.separate,
        "separate the voice": settings.separate and any("+separate" not in rest for _, _, rest in recipes),
    }
    cannot = " or ".join(what for what, holds in limits.items() if holds)
    return (
        f"The new settings were applied to the clips themselves for {wording.count(len(records), 'recording')} that "
        f"cannot be read any more{f', which cannot {cannot}' * bool(cannot)}."
        + f" What they were is kept in {dataset.root / ORIGINALS}."
        * (dataset.root / ORIGINALS).is_dir()
    )


def _seconds(original: Original) -> float:
    return original.clip.duration


def _shaping(recipe: str) -> str:
    """Return the part of a recipe that gives the sample rate and the levelling."""
    return recipe.partition("/")[2].partition("+")[0]


def _usable(updater: RecordUpdater, record: SourceRecord) -> list[Original]:
    """Return the original clips. One that is lost, or of which the user edited a part, gives way to its parts."""
    usable, middles = [], [(clip.start + clip.end) / 2 for clip in record.clips]
    for each in updater.originals(record):
        parts = record.clips[bisect_left(middles, each.clip.start) : bisect_right(middles, each.clip.end)]
        if each.file and not any(part.edited_from for part in parts):
            usable.append(each)
            continue
        updater.retire(record, [each] * (each.clip.digest not in {part.digest for part in parts}))
        for part in parts:
            file = None if part.id in updater.absent else updater.dataset.clip_file(part)
            usable.append(Original(replace(part, piece_of=None), file))
    return usable


def _near(turns: list[Turn] | None, group: Sequence[Original]) -> list[Turn] | None:
    """Return the turns that overlap these clips."""
    if turns is None:
        return None
    first = bisect_right(turns, group[0].clip.start + _TOUCHING_S, key=lambda turn: turn.end)
    return turns[first : bisect_left(turns, group[-1].clip.end - _TOUCHING_S, key=lambda turn: turn.start)]


def _are_whole(own: Sequence[Original], results: Sequence[list[Clip]]) -> bool:
    return [(each.clip.start, each.clip.end) for each in own] == [(c.start, c.end) for cs in results for c in cs]


def _commit(
    updater: RecordUpdater, old: SourceRecord, new: SourceRecord, own: Sequence[Original], results: Sequence[list[Clip]]
) -> None:
    """Store the new record. An original that was replaced is kept, and one that is a clip again is put in place."""
    dataset, current = updater.dataset, {(clip.id, clip.digest): clip for clip in old.clips}
    moved, replaced = [], []
    for original, clips in zip(own, results, strict=True):
        if clips[0].digest != original.clip.digest:
            replaced.append(original)
        elif (now := current.get((clips[0].id, clips[0].digest))) and original.file in (None, dataset.clip_file(now)):
            moved.append((current.pop((now.id, now.digest)), clips[0]))
        elif original.file:
            clip_files.note_pending(dataset.root, [original.clip.digest])
            files.write_bytes(staging.staged_file(dataset.root, clips[0]), original.file.read_bytes(), durable=True)
    originals.store(dataset, replaced)
    updater.move_files(moved)
    updater.release(list(current.values()))
    updater.commit([new])


@dataclass(frozen=True)
class _Reslicer:
    """The part that runs in the workers, for one recording."""

    root: Path
    settings: SliceSettings
    source: Source
    recipe: str  # that made the originals
    gain: float | None  # as for `Renderer.write`

    def measure(self, group: Sequence[Original], turns: list[Turn] | None) -> np.ndarray:
        """Return the loudness blocks of the voice that is kept, as it was recorded."""
        wanted = [each for each in group if turns is None or any(t.is_wanted for t in _near(turns, [each]) or ())]
        return np.concatenate([np.zeros(0), *(block_powers(*_read(clip, file)) for clip, file in wanted if file)])

    def make(self, group: Sequence[Original], turns: list[Turn] | None) -> list[list[Clip]]:
        """Return the clips that each original becomes. No file is written for one whose sound stays as it is."""
        return [self._make_one(each, _near(turns, [each])) for each in group]

    def _make_one(self, original: Original, turns: list[Turn] | None) -> list[Clip]:
        clip, file = original
        main = max(turns or (), key=lambda turn: min(turn.end, clip.end) - max(turn.start, clip.start), default=None)
        was_cleaned = clip.is_cleaned or ("+clean" in self.recipe and clip.left_out_as in (None, *BY_QUALITY))
        renderer = Renderer(self.root, self.settings, self.source, (0, 0), is_staged=True, was_cleaned=was_cleaned)
        as_it_is = replace(
            clip,
            speaker=(main and main.speaker) or self.source.speaker,
            heard_as=main.heard_as if main else None,
            voice_in_doubt=(main and main.in_doubt) or None,
            left_out_as=renderer.left_out_as(Span(0, 0, main)) or too_short(clip.duration, self.settings),
        )
        as_it_is = refiled(as_it_is, self.source.key, self.source.name)
        if not file or clip.edited_from:
            return [as_it_is]
        samples, rate = _read(clip, file)
        first = round(clip.start * rate)
        mono = Mono(probe(file), {}, (Decoded(first, len(samples), samples),))
        whole = Span(first, first + len(samples), main)
        spans, renderer = self._plan(clip, mono, whole, turns), replace(renderer, limits=whole[:2])
        is_shaped = spans == [whole] and rate == self.settings.sample_rate and self._has_its_level(clip)
        if is_shaped and (was_cleaned or not self.settings.clean):
            return [as_it_is]
        made = renderer.write(mono, spans, self.gain)
        if is_shaped and not made[0].cleaned:
            staging.staged_file(self.root, made[0]).unlink()
            return [as_it_is]
        for each in made:
            each.clipped_share, each.declicked = clip.clipped_share, clip.declicked or each.declicked
            each.cleaned = [*(clip.cleaned or ()), *(each.cleaned or ())] or None
        if spans == [whole]:
            made[0].start, made[0].end = clip.start, clip.end
        return made

    def _has_its_level(self, clip: Clip) -> bool:
        is_off = self.settings.normalize == "clip" and abs(clip.lufs - self.settings.lufs) > _LEVEL_LU
        return _shaping(self.recipe) == _shaping(self.settings.recipe) and (clip.peak_limited or not is_off)

    def _plan(self, clip: Clip, mono: Mono, whole: Span, turns: list[Turn] | None) -> list[Span]:
        """Cut a clip only if it is too long, or holds more than one speaker's turn."""
        longest_s, kinds = self.settings.max_seconds, {replace(turn, start=0, end=0) for turn in turns or ()}
        may_stay = clip.duration <= longest_s and len(kinds) <= 1
        if may_stay and (not turns or "+voice" in self.recipe or "+clean" in self.recipe):
            return [whole]
        (meter := LevelMeter(mono.info.sample_rate)).add(mono.read(whole.start, whole.end))
        levels = meter.finish()
        scanned = Scan(mono, whole.start, whole.end - whole.start, LevelTrack(levels.shape[1], levels), None, [])
        spans: list[Span] = run_here(cut(scanned, self.settings, turns))
        if may_stay and len(spans) <= 1:
            return [whole]
        return spans or list(_evenly(whole, math.ceil(clip.duration / longest_s)))


def _evenly(whole: Span, parts: int) -> Iterator[Span]:
    """Cut into equal parts: a steady note with no pause beside it is taken for noise, and gets no spans."""
    edges = np.linspace(whole.start, whole.end, parts + 1).round().astype(int).tolist()
    return (Span(start, end, whole.turn) for start, end in pairwise(edges))


def _read(clip: Clip, file: Path) -> tuple[np.ndarray, int]:
    """Return a clip's samples at the level that they were recorded at, and their rate."""
    samples, rate = wav.read_mono(file)
    return samples * np.float32(10 ** (-clip.gain_db / 20)), rate
