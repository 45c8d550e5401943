"""Compare RAW and the settings with the records, to find what one `slice` has to do."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset import clip_files, staging
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import Inspection, inspect_clips
from vcprep.dataset.records import SliceSettings
from vcprep.runtime.context import Context
from vcprep.runtime.output_folder import SET_ASIDE, vacant
from vcprep.sources.listing import Listing
from vcprep.sources.source import Source
from vcprep.stages.cut import pins
from vcprep.stages.slicing import gone, old_records, origin
from vcprep.stages.slicing.missing import to_rebuild


@dataclass(frozen=True, kw_only=True)
class SliceOptions:
    """The options of one call. Unlike `SliceSettings`, the dataset does not keep them."""

    rebuild_missing: bool = False
    replace: bool = False
    from_clips: bool = False  # RAW may not be read, so every recording counts as gone
    example: Path | None = None  # of the wanted voice. A path that only the dataset names is never read.


@dataclass(kw_only=True)
class Changes:
    """The work that is due. Its sets hold the keys of recordings."""

    listed: dict[str, Source]  # all that RAW has
    stale: set[str]  # to be sliced
    gone: set[str]  # cannot be read any more, and stay as their clips
    removed: set[str]  # leave the dataset
    rebuilt: set[str]  # have clips to be made again, from the recording or from its original clips
    misread: set[str]  # stale because of the version that sliced them
    replaces_raw: bool  # by --replace, so whatever this RAW lacks is removed
    records_changed: bool
    found: Inspection
    aside: list[Path]  # files in clips/ that matched no record, and were set aside

    def note_sliced(self, dataset: Dataset, diarized: Collection[str]) -> bool:
        """Update the sets once the stale recordings are sliced, and return whether to diarize again.

        Slicing may find a recording unreadable, or find that it is another one under a new name. It may also carry
        pinned cuts or joins over from a changed or renamed recording, which stays stale until it is cut at those.
        """
        known, was_gone = dataset.sources, self.gone
        to_join = {record.key for record in pins.with_joins_due(dataset)}
        self.stale = {key for key in self.stale if not known[key].gone and (key in to_join or pins.are_due(known[key]))}
        if self.replaces_raw:
            self.removed |= known.keys() - self.listed.keys()
        self.gone = {key for key, record in known.items() if record.gone and record.clips} - self.removed
        return self.gone != was_gone or any(not known[key].clips for key in self.removed if key in diarized)


def find_changes(
    context: Context, dataset: Dataset, raw: Path, listing: Listing, settings: SliceSettings, options: SliceOptions
) -> Changes:
    """Recover from any killed run, take in the user's edits to clip files, and return what is due."""
    known, listed = dataset.sources, gone.by_key(dataset, listing, settings)
    for folder in listing.unreadable_folders:
        context.warn(f"The folder {raw / folder} could not be read. Check its permissions.")
    is_other = not options.from_clips and origin.check_raw(dataset, raw, listed, may_replace=options.replace)
    if damaged := bool(dataset.damaged_lines):
        clip_files.keep_copy(dataset, dataset.slices.path, copy := vacant(dataset.root / SET_ASIDE / "slices.jsonl"))
        context.warn(f"{describe_damage(dataset)} That recording is sliced again, and the line is kept in {copy}.")
    aside = staging.recover(dataset)
    old_records.identify(dataset, listed)
    clip_files.restore_edits(dataset)
    found = inspect_clips(dataset)
    clip_files.adopt_edits(context, dataset, found)

    replaces = is_other and options.replace
    removed = {key for key, record in known.items() if key not in listed and (replaces or not record.clips)}
    removed |= set(() if is_other else gone.taken_out(dataset, raw, listed))
    away, marked = gone.mark_gone(dataset, listed, removed, settings, is_other=is_other and not replaces)
    present = {key: source for key, source in listed.items() if key not in away}
    stale = {key for key, source in present.items() if not gone.is_current(known.get(key), source, settings)}
    stale |= {record.key for record in pins.with_joins_due(dataset)} & present.keys()
    stale |= old_records.forget_wrong_mixes(context, dataset, present.values())
    confirmed, misread = old_records.review_versions(dataset, [s for key, s in present.items() if key not in stale])
    rebuilt = to_rebuild(context, dataset, found, away, stale | misread | removed, options.rebuild_missing)
    relabelled = [key for key in listed if key in known and known[key].columns != listed[key].columns]
    for key in relabelled:
        known[key].columns = listed[key].columns
    aside += map(dataset.output_folder().set_aside, clip_files.remove_leftovers(dataset, found.strays))
    return Changes(
        listed=listed,
        stale=stale | misread | (rebuilt & present.keys()),
        gone=away,
        removed=removed,
        rebuilt=rebuilt,
        misread=misread,
        replaces_raw=replaces,
        records_changed=bool(removed or marked or relabelled or confirmed or damaged or not dataset.origin.finished),
        found=found,
        aside=aside,
    )


def describe_damage(dataset: Dataset) -> str:
    number, why = dataset.damaged_lines[0]
    return f"Line {number} of {dataset.slices.path} is damaged ({why}), so a recording's clips are unaccounted for."
