"""Before a command counts on the clips: make again what can be, take in the user's changes, and name the rest."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vcprep.dataset import clip_files, staging
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.inspection import Inspection, inspect_clips
from vcprep.dataset.records import SourceRecord
from vcprep.errors import VcprepError
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.shell import shown
from vcprep.sources.source import Source
from vcprep.stages.cut.pins import with_joins_due
from vcprep.stages.cut.splitting import apply_cuts
from vcprep.stages.enhance.stage import enhance
from vcprep.stages.slicing.changes import SliceOptions, describe_damage
from vcprep.stages.slicing.gone import by_key, is_current, list_or_nothing
from vcprep.stages.slicing.missing import settle_missing, to_rebuild
from vcprep.stages.slicing.origin import named_raw, own_raw
from vcprep.stages.slicing.recording import cut_and_render, fetch_models
from vcprep.stages.slicing.replacement import RecordUpdater
from vcprep.stages.slicing.reslicing import reslice, stand_in
from vcprep.stages.slicing.stage import slice_dataset


def settle(context: Context, dataset: Dataset, *, alone: bool, strict: bool = True) -> Inspection:
    """Finish interrupted slicing, mend damaged clips and apply the user's edits. Return the state of the clip files.

    Only a command that is `alone` with the dataset may change clip files. One that is not `strict` reads no audio, and
    so goes on though clips are missing.
    """
    if strict:
        _check_settings(dataset)
    if dataset.damaged_lines or (strict and not dataset.origin.finished):
        find_raw = own_raw if dataset.damaged_lines else named_raw
        _finish_slicing(context, dataset, find_raw(dataset) if alone else None)
    if alone:
        clip_files.report_set_aside(context, dataset, staging.recover(dataset))
        clip_files.restore_edits(dataset)
    found = inspect_clips(dataset)
    clip_files.adopt_edits(context, dataset, found)
    if alone and remake(context, dataset, found):
        found = inspect_clips(dataset)
    if alone and dataset.origin.finished and (unknown := clip_files.remove_leftovers(dataset, found.strays)):
        context.warn(
            f"{wording.count(len(unknown), 'file')} in clips/ belong to no record, such as {unknown[0].name}, and are "
            f"not used. If records were lost, make them again: vcprep slice RAW {shown([dataset.root])}"
        )
    if strict:
        settle_missing(context, dataset, found)
    if alone:
        apply_cuts(context, dataset, found)
    return found


def readable_sources(context: Context, dataset: Dataset, records: Sequence[SourceRecord]) -> list[Source]:
    """Return the sources of those records whose recordings are in RAW as they were sliced."""
    settings, raw = dataset.settings, own_raw(dataset)
    listed = by_key(dataset, list_or_nothing(context, dataset, raw), settings) if raw else {}
    return [listed[r.key] for r in records if r.key in listed and not r.gone and is_current(r, listed[r.key], settings)]


def remake(context: Context, dataset: Dataset, found: Inspection) -> bool:
    """Slice just the recordings with a damaged clip or a changed join, as far as can be, and say if there were any."""
    damaged = {clip.id for clip in found.damaged}
    hurt = [r for r in dataset.sorted_sources() if damaged & {clip.id for clip in r.clips}] if damaged else []
    stored = [record for record in hurt if record.made]
    if not (hurt := hurt + [record for record in with_joins_due(dataset) if record not in hurt]):
        return False
    settings, raw, todo = dataset.settings, own_raw(dataset), readable_sources(context, dataset, hurt)
    if not (todo or stored):
        return False
    away = dataset.sources.keys() - {source.key for source in todo}
    rebuilt = to_rebuild(context, dataset, found, away, set(), rebuild_missing=False)
    turns = {record.key: record.turns for record in hurt if record.turns is not None}
    before, updater = dataset.origin, RecordUpdater(dataset, found)
    files.write_json(dataset.origin_file, replace(before, finished=False))
    if raw and todo:
        fetch_models(context, settings)
        cut_and_render(context, updater, raw, enhance(context, dataset, todo, separate=settings.separate), turns)
    reslice(context, updater, [stand_in(record, settings, None) for record in stored if record.key in rebuilt], turns)
    dataset.rewrite_records()
    updater.finish(context)
    files.write_json(dataset.origin_file, before)
    return True


def _recipes(dataset: Dataset) -> set[str]:
    return {record.recipe for record in dataset.sources.values() if record.clips}


def settings_hold(dataset: Dataset) -> bool:
    """Whether the stored settings are those that made the clips."""
    return not (made_with := _recipes(dataset)) or not dataset.origin.finished or dataset.settings.recipe in made_with


def _check_settings(dataset: Dataset) -> None:
    if not settings_hold(dataset):
        seconds, rate, levelling = min(_recipes(dataset)).split("/")
        raise VcprepError(
            f"The settings in {dataset.root / MARKER} are not those that the clips were made with ({rate} Hz, up to "
            f"{seconds} s, levelled by {levelling}). Put them back, or make the clips anew: "
            f"vcprep slice RAW {shown([dataset.root])}"
        )


def _finish_slicing(context: Context, dataset: Dataset, raw: Path | None) -> None:
    command = f"vcprep slice RAW {shown([dataset.root])}"
    if raw:
        if not dataset.origin.finished:
            without = "" if raw.exists() else ", which is gone, so the dataset has only what was sliced by then"
            context.say(f"Finishing the interrupted slicing of {raw}{without}.")
        slice_dataset(context, dataset, raw, list_or_nothing(context, dataset, raw), dataset.settings, SliceOptions())
    elif dataset.damaged_lines:
        raise VcprepError(
            f"{describe_damage(dataset)} Make that recording's clips again with: {command}\n"
            "Without the recordings, copy the file again from where you got the dataset, or delete that line."
        )
    else:
        raise VcprepError(f"Slicing {dataset.origin.raw} was interrupted. Finish it with: {command}")
