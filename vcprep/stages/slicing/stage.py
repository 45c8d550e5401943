"""`slice`: bring the dataset's clips in line with RAW, doing only what is missing or stale."""

from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Origin, SliceSettings, Turn
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.sources.listing import Listing
from vcprep.stages.enhance.stage import enhance
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.slicing import old_records
from vcprep.stages.slicing.changes import Changes, SliceOptions, find_changes
from vcprep.stages.slicing.origin import note_origin
from vcprep.stages.slicing.recording import cut_and_render, fetch_models
from vcprep.stages.slicing.replacement import RecordUpdater
from vcprep.stages.slicing.reslicing import is_due, reslice, stand_in
from vcprep.stages.slicing.space import require_space


def slice_dataset(
    context: Context, dataset: Dataset, raw: Path, listing: Listing, settings: SliceSettings, options: SliceOptions
) -> int:
    """Diarize, enhance, cut and render what has changed, and return how many recordings were sliced."""
    known, before = dataset.sources, (dataset.origin, dataset.settings)
    changes = find_changes(context, dataset, raw, listing, settings, options)
    listed, sliced = changes.listed, set[str]()
    lost = changes.removed | {key for key, record in known.items() if record.gone}
    updater = RecordUpdater(dataset, changes.found, listed, lost, changes.aside)
    if changes.stale or changes.rebuilt or changes.records_changed or options.example or settings != dataset.settings:
        turns = _diarize(context, updater, settings, changes, options.example)
        require_space(dataset.root, [listed[key] for key in sorted(changes.stale)], settings, known)
        new, misread = listed.keys() - known.keys(), old_records.with_exclusions(dataset, changes.misread)
        may_only_add = not changes.records_changed and settings == dataset.settings and MANIFEST.is_current(dataset)
        note_origin(dataset, raw if listed else None, finished=False)
        dataset.store_settings(settings)

        while stale := [source for key, source in listed.items() if key in changes.stale]:
            fetch_models(context, settings)
            sources = enhance(context, dataset, stale, separate=settings.separate)
            cut_and_render(context, updater, raw, sources, turns)
            sliced |= changes.stale
            if changes.note_sliced(dataset, turns) and settings.needs_diarization:
                turns = _diarize(context, updater, settings, changes, options.example)
                changes.stale = {key for key in changes.stale if known[key].clips}

        if any(known[key].clips for key in changes.removed) and not any(known[key].clips for key in listed):
            _give_up(dataset, raw, new, *before)
        updater.remove(changes.removed)
        gone = [stand_in(known[key], settings, listed.get(key)) for key in sorted(changes.gone)]
        due = [each for each in gone if each.key in changes.rebuilt or is_due(dataset, each, turns.get(each.key))]
        reslice(context, updater, due, turns)
        if may_only_add and updater.written and updater.written <= new:
            dataset.sort_added(updater.written)
        elif changes.records_changed or updater.written:
            dataset.rewrite_records()
        old_records.warn_of_moved_times(context, dataset, misread)
    updater.finish(context, was_interrupted=not before[0].finished)
    note_origin(dataset, raw if listed else None, finished=True)
    return len(sliced - changes.gone)


def _diarize(
    context: Context, updater: RecordUpdater, settings: SliceSettings, changes: Changes, example: Path | None
) -> dict[str, list[Turn]]:
    """Return each recording's turns, if the settings need them. One whose turns have changed becomes stale."""
    if not settings.needs_diarization:
        return {}
    from vcprep.stages.diarize.stage import diarize

    dataset, listed = updater.dataset, changes.listed
    known, present = dataset.sources, [source for key, source in listed.items() if key not in changes.gone]
    with_clips = [key for key in sorted({*changes.gone, *listed}) if key in known and known[key].clips]
    stand_ins = [stand_in(known[key], settings, listed.get(key)) for key in with_clips]
    turns = diarize(context, dataset, settings, present, stand_ins=stand_ins, absent=updater.absent, example=example)
    readable = {source.key for source in present if not source.problem}
    changes.stale |= {key for key in readable & known.keys() & turns.keys() if known[key].turns != turns[key]}
    return turns


def _give_up(dataset: Dataset, raw: Path, new: Iterable[str], before: Origin, settings: SliceSettings) -> NoReturn:
    """Put the records and the settings back as they were."""
    for key in new:
        del dataset.sources[key]
    dataset.rewrite_records()
    dataset.store_settings(settings)
    files.write_json(dataset.origin_file, before)
    raise VcprepError(
        f"Nothing in {raw} is usable, so the dataset keeps the clips that it had. Check that it is the right folder."
    )
