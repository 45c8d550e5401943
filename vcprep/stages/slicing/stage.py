"""`slice`: bring the dataset's clips in line with RAW, doing only what is missing or stale."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from vcprep.dataset import custody, decisions
from vcprep.dataset.features import all_feature_sets
from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.dataset.inspection import Inspection, inspect_clips, vouch_for
from vcprep.dataset.records import Clip, Origin, SliceSettings, SourceRecord, Turn
from vcprep.errors import VcprepError
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.ledger import set_aside
from vcprep.sources.listing import Listing, list_sources
from vcprep.sources.source import Source
from vcprep.stages.slicing import origin
from vcprep.stages.slicing.cuts import apply_cuts
from vcprep.stages.slicing.missing import settle_missing
from vcprep.stages.slicing.recording import (
    is_current,
    slice_steps,
    unusable,
)
from vcprep.stages.slicing.rounds import Unusable, Work, work_through
from vcprep.stages.slicing.space import require_space

_UNFINISHED = "unfinished: slicing was interrupted; run it again"


@dataclass(frozen=True, kw_only=True)
class SliceOptions:
    """What holds for one call. The dataset keeps its `SliceSettings`."""

    strict: bool = False
    rebuild_missing: bool = False
    replace: bool = False
    example: Path | None = None  # of the wanted voice. A path that only the dataset names is never read.


def slice_dataset(
    context: Context, dataset: Dataset, raw: Path, listing: Listing, settings: SliceSettings, options: SliceOptions
) -> int:
    """Returns how many sources had to be sliced."""
    known, listed = dataset.sources, _by_key(listing, settings)
    unseen = tuple(listing.unreadable_folders)
    for folder in unseen:
        context.warn(f"The folder {raw / folder} could not be read. Check its permissions.")
    if damaged := bool(dataset.damaged_lines):
        context.warn(f"{describe_damage(dataset)} That recording is sliced again.")
    if not options.replace:
        origin.refuse_wrong_raw(dataset, raw, listed)
    origin.permit(dataset, raw)
    origin.identify_old_records(dataset, listed)
    custody.restore_edits(dataset)
    found = inspect_clips(dataset)
    custody.adopt_edits(context, dataset, found.edited)

    removed = [key for key in known if key not in listed and not key.startswith(unseen)]
    stale = {key for key, source in listed.items() if key not in known or not is_current(known[key], source, settings)}
    confirmed, outdated = origin.review_old_versions(dataset, [s for key, s in listed.items() if key not in stale])
    stale |= outdated
    # A file that is out of reach for now, behind a dead link or on a disconnected drive, keeps its clips.
    stale -= {key for key, s in listed.items() if s.problem and not s.bytes and key in known and known[key].clips}
    stale |= _to_rebuild(context, dataset, found, {*stale, *removed}, options.rebuild_missing) & listed.keys()
    relabelled = [key for key in listed if key not in stale and known[key].columns != listed[key].columns]
    for key in relabelled:
        known[key].columns = listed[key].columns
    # Failed files are tried at every run. If they fail as before, there is nothing to rewrite.
    retried = {
        key: known[key] for key in stale if key in known and not known[key].stamp and known[key].reason != _UNFINISHED
    }
    is_behind = bool(removed or relabelled or confirmed or damaged or not dataset.origin.finished)

    turns: dict[str, list[Turn]] = {}
    if settings.listens and (stale or is_behind or options.example or settings != dataset.settings):
        from vcprep.stages.slicing.casting import cast

        turns = cast(context, dataset, listed, settings, options.example)
        stale |= {
            key for key in turns if key not in stale and known[key].turns != turns[key] and not listed[key].problem
        }

    aside = [set_aside(path, dataset.root) for path in custody.remove_leftovers(dataset, found.strays)]
    released: list[Clip] = []
    if stale or is_behind:
        todo: Sequence[Source] = [source for key, source in listed.items() if key in stale]
        require_space(dataset.root, todo, settings, known)
        todo, before = _directed(context, dataset, todo, turns, settings), dataset.origin
        decided, new = _decided_on(dataset, stale), listed.keys() - known.keys()
        files.write_json(dataset.origin_file, Origin(str(raw.resolve()), finished=False))
        dataset.store_settings(settings)
        released = _slice_again(context, dataset, raw, todo, found, aside)
        if any(known[key].clips for key in removed) and not any(known[key].clips for key in listed):
            _give_up(dataset, raw, new, before)
        if removed:
            aside += custody.release(
                dataset, clips := [clip for key in removed for clip in known.pop(key).clips], found
            )
            released += clips
            context.say(f"{wording.count(len(removed), 'recording')} no longer in {raw}: their clips were removed.")
        if is_behind or len(retried) < len(stale) or any(known[key] != record for key, record in retried.items()):
            dataset.rewrite_records()
        _warn_of_lapses(context, dataset, decided)
        if moved := [r.source for r in decided if r.key in outdated and abs(r.duration - known[r.key].duration) > 0.2]:
            context.warn(
                f"{moved[0]} is now read at the times that a player shows, which differ from before. "
                "Check in the report that what you excluded is still what you meant."
            )
    _finish(context, dataset, found, released, aside)
    if stale or is_behind:
        files.write_json(dataset.origin_file, Origin(str(raw.resolve())))
    dataset.store_settings(settings)
    return len(stale)


def remake_damaged(context: Context, dataset: Dataset, raw: Path, found: Inspection) -> None:
    """Slice again just the recordings that have a damaged clip, where they are still as they were."""
    listed, damaged = _by_key(list_sources(context, raw, is_dataset), dataset.settings), {c.id for c in found.damaged}
    todo = [
        listed[key]
        for key, record in dataset.sources.items()
        if key in listed
        and is_current(record, listed[key], dataset.settings)
        and damaged & {c.id for c in record.clips}
    ]
    if todo:
        _to_rebuild(context, dataset, found, set(), rebuild_missing=False)
        turns = {source.key: own for source in todo if (own := dataset.sources[source.key].turns) is not None}
        ready = _directed(context, dataset, todo, turns, dataset.settings)
        before, aside = dataset.origin, list[Path]()
        files.write_json(dataset.origin_file, replace(before, finished=False))
        released = _slice_again(context, dataset, raw, ready, found, aside)
        dataset.rewrite_records()
        _finish(context, dataset, found, released, aside)
        files.write_json(dataset.origin_file, before)


def changed_sources(context: Context, dataset: Dataset, raw: Path) -> int:
    """How many recordings are new, changed or gone. One that could not be read is not counted."""
    try:
        listed, known = _by_key(list_sources(context, raw, is_dataset), dataset.settings), dataset.sources
    except VcprepError:
        return len(dataset.sources)
    stale = [
        key
        for key in listed.keys() & known.keys()
        if known[key].stamp and not is_current(known[key], listed[key], dataset.settings)
    ]
    return len(listed.keys() ^ known.keys()) + len(stale)


def describe_damage(dataset: Dataset) -> str:
    number, why = dataset.damaged_lines[0]
    return f"Line {number} of {dataset.slices.path} is damaged ({why}), so a recording's clips are unaccounted for."


def _by_key(listing: Listing, settings: SliceSettings) -> dict[str, Source]:
    for source in listing.sources:
        source.speaker, source.track = settings.speaker or source.speaker, settings.track
    return {source.key: source for source in listing.sources}


def _to_rebuild(
    context: Context, dataset: Dataset, found: Inspection, replaced: set[str], rebuild_missing: bool
) -> set[str]:
    """The keys of sources with a clip that is damaged, or gone and wanted back. Other deletions become decisions."""
    if not found.absent:
        return set()
    key_of = {clip.id: key for key, record in dataset.sources.items() for clip in record.clips}
    if rebuild_missing:
        decided = decisions.verdicts(dataset)
        undone = [clip for clip in found.gone if clip.id in decided and decided[clip.id].why == decisions.DELETED]
        decisions.decide(dataset, undone, kept=True, why=decisions.REBUILT)
    else:
        try:
            settle_missing(context, dataset, Inspection(gone=found.gone))
        except VcprepError:  # too many to be a choice, which is no matter where they are about to be made anew
            settle_missing(context, dataset, Inspection(gone=[c for c in found.gone if key_of[c.id] not in replaced]))
    if found.damaged:
        context.warn(
            f"{wording.count(len(found.damaged), 'clip')} damaged, such as {found.damaged[0].path}: made again."
        )
    return {key_of[clip.id] for clip in (*found.damaged, *(found.gone if rebuild_missing else ()))}


def _slice_again(
    context: Context, dataset: Dataset, raw: Path, todo: Sequence[Source], found: Inspection, aside: list[Path]
) -> list[Clip]:
    """Returns the clips that these sources had, and adds to `aside` the files that were in the way."""
    known = dataset.sources
    replaced = [source for source in todo if source.key in known and known[source.key].clips]
    aside += custody.release(dataset, old := [clip for source in replaced for clip in known[source.key].clips], found)
    # Clips are about to be overwritten. Until their new record is in, the old one must not vouch for them.
    _record(dataset, [unusable(source, dataset.settings, _UNFINISHED) for source in replaced])
    if todo:
        _slice_sources(context, dataset, raw, todo)
        vouch_for(dataset, (clip for source in todo for clip in known[source.key].clips))
    return old


def _give_up(dataset: Dataset, raw: Path, new: Iterable[str], before: Origin) -> NoReturn:
    for key in new:
        del dataset.sources[key]
    dataset.rewrite_records()
    files.write_json(dataset.origin_file, before)
    raise VcprepError(
        f"Nothing in {raw} is usable, so the dataset keeps the clips that it had. Check that it is the right folder."
    )


def _finish(context: Context, dataset: Dataset, found: Inspection, released: list[Clip], aside: list[Path]) -> None:
    custody.remove_released(dataset, released)
    custody.forget_pending(dataset)
    custody.restore_edits(dataset)
    made_again = {clip.id for clip in released}
    apply_cuts(context, dataset, Inspection(gone=[clip for clip in found.gone if clip.id not in made_again]))
    if released:
        custody.report_waiting(context, dataset, released, custody.restore_edits(dataset))
        for feature_set in all_feature_sets(dataset.root):
            feature_set.prune(dataset.clips())
        if (dataset.root / "heard").exists():
            from vcprep.stages.slicing.directing import remove_unused

            remove_unused(dataset)
    custody.report_set_aside(context, dataset, aside)


def _decided_on(dataset: Dataset, keys: Collection[str]) -> list[SourceRecord]:
    timelines = decisions.timelines(dataset)
    return [dataset.sources[key] for key in keys if key in timelines and not all(s.kept for s in timelines[key].spans)]


def _warn_of_lapses(context: Context, dataset: Dataset, decided: Sequence[SourceRecord]) -> None:
    recordings = decisions.Recordings(dataset) if decided else None
    if lapsed := sorted({old.source for old in decided if recordings and not recordings.alike(old.content, old.sound)}):
        others = f" and {len(lapsed) - 1} more" if len(lapsed) > 1 else ""
        context.warn(
            f"{lapsed[0]}{others} changed after you excluded parts, so those decisions are about other sound and "
            "no longer apply. Listen again in the report."
        )


def _record(dataset: Dataset, records: Sequence[SourceRecord]) -> None:
    dataset.slices.append(records)
    dataset.sources.update((record.key, record) for record in records)


def _slice_sources(context: Context, dataset: Dataset, raw: Path, todo: Sequence[Source]) -> None:
    settings = dataset.settings

    def record(results: list[tuple[Source, SourceRecord | Unusable]]) -> None:
        _record(
            dataset, [unusable(source, settings, r.reason) if isinstance(r, Unusable) else r for source, r in results]
        )

    steps = partial(slice_steps, dataset.root, settings)
    work = (
        Work("Cleaning", steps, 400 * 2**20, 3 * 2**20, 0.03)
        if settings.clean
        else Work("Slicing", steps, 150 * 2**20, 12 * 2**20, 0.45)
    )
    if settings.sentences:
        work = Work("Finding sentences", steps, 1000 * 2**20, 3 * 2**20, 0.3)
    work_through(context, dataset.root, work, todo, record, [raw.resolve(), dataset.origin_file])


def _directed(
    context: Context, dataset: Dataset, todo: Sequence[Source], turns: Mapping[str, list[Turn]], settings: SliceSettings
) -> Sequence[Source]:
    if not (settings.listens or settings.separate or settings.sentences):
        return todo
    from vcprep.stages.slicing.directing import directed

    return directed(context, dataset, todo, turns, settings)
