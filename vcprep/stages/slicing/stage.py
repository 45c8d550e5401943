"""`slice`: bring the dataset's clips in line with RAW, doing only what is missing or stale."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from vcprep.dataset import clip_files, decisions, originals, staging
from vcprep.dataset.features import all_feature_sets
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import Inspection, inspect_clips, vouch_for
from vcprep.dataset.records import Origin, SliceSettings, SourceRecord, Turn
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.output_folder import SET_ASIDE, vacant
from vcprep.sources.listing import Listing
from vcprep.sources.source import Source
from vcprep.stages.cut import pins
from vcprep.stages.cut.splitting import apply_cuts
from vcprep.stages.enhance.records import remove_unused
from vcprep.stages.scheduling import Work, work_through
from vcprep.stages.slicing import gone, origin, remixing, reslicing
from vcprep.stages.slicing.gone import by_key, holds
from vcprep.stages.slicing.missing import to_rebuild
from vcprep.stages.slicing.recording import slice_steps
from vcprep.stages.slicing.replacement import Succession
from vcprep.stages.slicing.space import require_space
from vcprep.stages.transcripts.records import HeardWords


@dataclass(frozen=True, kw_only=True)
class SliceOptions:
    """What holds for one call. The dataset keeps its `SliceSettings`."""

    rebuild_missing: bool = False
    replace: bool = False
    example: Path | None = None  # of the wanted voice. A path that only the dataset names is never read.


def slice_dataset(
    context: Context, dataset: Dataset, raw: Path, listing: Listing, settings: SliceSettings, options: SliceOptions
) -> int:
    """Returns how many sources had to be sliced."""
    known, listed, before = dataset.sources, by_key(dataset, listing, settings), (dataset.origin, dataset.settings)
    for folder in listing.unreadable_folders:
        context.warn(f"The folder {raw / folder} could not be read. Check its permissions.")
    is_other = origin.is_other_raw(dataset, raw, listed)
    if is_other and not options.replace:
        origin.refuse_wrong_raw(dataset, raw, listed)
    if damaged := bool(dataset.damaged_lines):
        clip_files.keep_copy(dataset, dataset.slices.path, copy := vacant(dataset.root / SET_ASIDE / "slices.jsonl"))
        context.warn(f"{describe_damage(dataset)} That recording is sliced again, and the line is kept in {copy}.")
    aside = staging.recover(dataset)
    origin.identify_old_records(dataset, listed)
    clip_files.restore_edits(dataset)
    found = inspect_clips(dataset)
    clip_files.adopt_edits(context, dataset, found)

    replaces = is_other and options.replace
    removed = {key for key, record in known.items() if key not in listed and (replaces or not record.clips)}
    removed |= set(() if is_other else gone.taken_out(dataset, raw, listed))
    away, marked = gone.mark_gone(dataset, listed, removed, settings, is_other=is_other and not replaces)
    present = {key: source for key, source in listed.items() if key not in away}
    stale = {key for key, source in present.items() if key not in known or not holds(known[key], source, settings)}
    stale |= remixing.forget_wrong_mixes(context, dataset, present.values())
    confirmed, outdated = origin.review_old_versions(dataset, [s for key, s in present.items() if key not in stale])
    stale |= outdated
    rebuilt = to_rebuild(context, dataset, found, away, {*stale, *removed}, options.rebuild_missing)
    stale |= rebuilt & present.keys()
    relabelled = [key for key in listed if key in known and known[key].columns != listed[key].columns]
    for key in relabelled:
        known[key].columns = listed[key].columns
    is_behind = bool(removed or marked or relabelled or confirmed or damaged or not dataset.origin.finished)

    def heard() -> dict[str, list[Turn]]:
        from vcprep.stages.diarize.stage import diarize

        present = [source for key, source in listed.items() if key not in away]
        with_clips = [r for key, r in known.items() if r.clips and (key in away or key in listed)]
        stand_ins = [reslicing.stand_in(record, settings, listed.get(record.key)) for record in with_clips]
        turns = diarize(
            context, dataset, settings, present, stand_ins=stand_ins, absent=succession.absent, example=options.example
        )
        others = (key for key in turns if key in known and key not in away and known[key].turns != turns[key])
        stale.update(key for key in others if not listed[key].problem)
        return turns

    succession = Succession(dataset, found, listed, {*removed, *(key for key in known if known[key].gone)})
    succession.aside += [
        *aside,
        *(dataset.output_folder().set_aside(p) for p in clip_files.remove_leftovers(dataset, found.strays)),
    ]
    is_due = bool(stale or is_behind or rebuilt or options.example or settings != dataset.settings)
    sliced, same = set[str](), dict[str, str]()
    if is_due:
        turns = heard() if settings.listens else {}
        require_space(dataset.root, [listed[key] for key in sorted(stale)], settings, known)
        new, decided = listed.keys() - known.keys(), _decided_on(dataset, outdated)
        origin.note_origin(dataset, raw if listed else None, finished=False)
        dataset.store_settings(settings)
        while stale:
            _slice(context, succession, raw, [each for key, each in listed.items() if key in stale], turns)
            sliced |= stale
            stale.intersection_update([key for key in stale if not known[key].gone and pins.are_due(known[key])])
            removed |= (known.keys() - listed.keys()) if replaces else set()
            was, away = away, {key for key, record in known.items() if record.gone and record.clips} - removed
            if settings.listens and (away != was or any(not known[key].clips for key in removed & turns.keys())):
                turns = heard()  # what took a recording's place was heard for it
                stale -= {key for key in stale if not known[key].clips}
        if any(known[key].clips for key in removed) and not any(known[key].clips for key in listed):
            _give_up(dataset, raw, new, *before)
        for key in sorted(removed):
            succession.drop(known.pop(key))
        for key in [key for key, record in known.items() if key not in listed and not record.clips]:
            del known[key]
        stand_ins = (reslicing.stand_in(known[key], settings, listed.get(key)) for key in sorted(away))
        due = [
            s for s in stand_ins if s.key in rebuilt or reslicing.is_due(known[s.key], s, settings, turns.get(s.key))
        ]
        same = _remake(context, succession, due, turns)
        if is_behind or succession.has_written:
            dataset.rewrite_records()
        if moved := [old.source for old in decided if abs(old.duration - known[old.key].duration) > 0.2]:
            context.warn(
                f"{moved[0]} is now read at the times that a player shows, which differ from before. "
                "Check in the report that what you excluded is still what you meant."
            )
    _finish(context, succession, same, was_interrupted=not before[0].finished)
    origin.note_origin(dataset, raw if listed else None, finished=True)
    return len(sliced - away)


def remake_damaged(context: Context, dataset: Dataset, raw: Path | None, found: Inspection) -> None:
    """Make again just the recordings that have a damaged clip, where they or their originals are as they were."""
    listed = by_key(dataset, gone.list_or_nothing(context, dataset, raw), dataset.settings) if raw else {}
    damaged = {clip.id for clip in found.damaged}
    hurt = [record for record in dataset.sorted_sources() if damaged & {clip.id for clip in record.clips}]
    todo = [listed[r.key] for r in hurt if r.key in listed and not r.gone and holds(r, listed[r.key], dataset.settings)]
    stored = [record for record in hurt if record.made]
    if todo or stored:
        away = dataset.sources.keys() - {source.key for source in todo}
        rebuilt = to_rebuild(context, dataset, found, away, set(), rebuild_missing=False)
        turns = {record.key: record.turns for record in hurt if record.turns is not None}
        before, succession = dataset.origin, Succession(dataset, found)
        files.write_json(dataset.origin_file, replace(before, finished=False))
        _slice(context, succession, raw or dataset.root, todo, turns)
        same = _remake(
            context,
            succession,
            [reslicing.stand_in(r, dataset.settings, None) for r in stored if r.key in rebuilt],
            turns,
        )
        dataset.rewrite_records()
        _finish(context, succession, same)
        files.write_json(dataset.origin_file, before)


def describe_damage(dataset: Dataset) -> str:
    number, why = dataset.damaged_lines[0]
    return f"Line {number} of {dataset.slices.path} is damaged ({why}), so a recording's clips are unaccounted for."


def _slice(
    context: Context, succession: Succession, raw: Path, todo: Sequence[Source], turns: Mapping[str, list[Turn]]
) -> None:
    dataset, settings = succession.dataset, succession.dataset.settings
    if not todo:
        return
    known = dataset.sources
    old = [(source, known[source.key]) for source in todo if source.key in known and known[source.key].clips]
    pinned = {
        source.key: record.pins
        for source, record in old
        if record.pins
        and record.max_seconds == settings.max_seconds
        and record.file_stamp == (source.bytes, source.modified_ns)
    }
    steps = partial(slice_steps, dataset.root, settings, is_staged=bool(old), pins=pinned)
    work = (
        Work("Cleaning", steps, 400 * 2**20, 3 * 2**20, 0.03)
        if settings.clean
        else Work("Slicing", steps, 150 * 2**20, 12 * 2**20, 0.45)
    )
    if settings.sentences:
        work = Work("Finding sentences", steps, 1000 * 2**20, 3 * 2**20, 0.3)
    todo = _directed(context, dataset, todo, turns, settings)
    work_through(context, dataset.root, work, todo, succession.take, [raw.resolve(), dataset.origin_file])
    vouch_for(dataset, (clip for source in todo if not known[source.key].gone for clip in known[source.key].clips))


def _remake(
    context: Context, succession: Succession, todo: Sequence[Source], turns: Mapping[str, list[Turn]]
) -> dict[str, str]:
    dataset = succession.dataset
    if not todo:
        return {}
    _fetch_models(context, dataset.settings)
    before, same = [dataset.sources[source.key] for source in todo], reslicing.remake(context, succession, todo, turns)
    pairs = [(old, dataset.sources[old.key]) for old in before]
    if changed := [new for old, new in pairs if (old.stamp, old.clips) != (new.stamp, new.clips)]:
        context.say(reslicing.describe(dataset, changed))
    return same


def _give_up(dataset: Dataset, raw: Path, new: Iterable[str], before: Origin, settings: SliceSettings) -> NoReturn:
    for key in new:
        del dataset.sources[key]
    dataset.rewrite_records()
    dataset.store_settings(settings)
    files.write_json(dataset.origin_file, before)
    raise VcprepError(
        f"Nothing in {raw} is usable, so the dataset keeps the clips that it had. Check that it is the right folder."
    )


def _finish(
    context: Context, succession: Succession, same: Mapping[str, str], *, was_interrupted: bool = False
) -> None:
    """`same` has the new digests of clips whose words cannot have changed."""
    dataset, released = succession.dataset, succession.released
    clip_files.remove_released(dataset, released)
    clip_files.forget_pending(dataset)
    staging.clear(dataset)
    clip_files.restore_edits(dataset)
    absent = [clip for clip in dataset.clips() if clip.id in succession.absent] if succession.absent else []
    apply_cuts(context, dataset, Inspection(gone=[clip for clip in absent if not dataset.clip_file(clip).exists()]))
    originals.remove_unwanted(dataset)
    if released or was_interrupted:
        clip_files.report_waiting(context, dataset, released, clip_files.restore_edits(dataset))
        first_made = [clip for record in dataset.sources.values() if record.made for clip in record.made.clips]
        for feature_set in all_feature_sets(dataset.root):
            if feature_set.holds_words:
                replace(feature_set, kind=HeardWords).copy(same)
            feature_set.prune(dataset.clips() + first_made * feature_set.holds_words)
        remove_unused(dataset)
    succession.report(context)


def _decided_on(dataset: Dataset, keys: Collection[str]) -> list[SourceRecord]:
    timelines = decisions.timelines(dataset) if keys else {}
    return [dataset.sources[key] for key in keys if key in timelines and not all(s.kept for s in timelines[key].spans)]


def _fetch_models(context: Context, settings: SliceSettings) -> None:
    if settings.listens or settings.sentences:
        from vcprep.stages.slicing.directing import fetch_models

        fetch_models(context, settings)


def _directed(
    context: Context, dataset: Dataset, todo: Sequence[Source], turns: Mapping[str, list[Turn]], settings: SliceSettings
) -> Sequence[Source]:
    if not (settings.listens or settings.separate or settings.sentences):
        return todo
    from vcprep.stages.slicing.directing import directed

    return directed(context, dataset, todo, turns, settings)
