"""Clips whose files are gone. A few are the user's choice; many are an accident, and the user must say which."""

from collections.abc import Collection

from vcprep.dataset import decisions, originals
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import Inspection
from vcprep.errors import VcprepError
from vcprep.runtime import wording
from vcprep.runtime.context import Context
from vcprep.runtime.shell import shown


def settle_missing(context: Context, dataset: Dataset, found: Inspection) -> None:
    """Count a few deleted clips as excluded, and raise if many are gone or any is damaged."""
    if not found.absent:
        return
    kept = {clip.id for clip in decisions.kept_clips(dataset)}
    gone, damaged = ([clip for clip in group if clip.id in kept] for group in (found.gone, found.damaged))
    if damaged or len(gone) > max(3, len(kept) // 5) or 2 * len(gone) > len(kept):
        root = shown([dataset.root])
        raise VcprepError(
            f"{len(gone) + len(damaged)} of {wording.count(len(kept), 'clip')} are missing, incomplete or damaged, "
            f"such as {(damaged or gone)[0].path}. If a copy or upload stopped early, finish it. "
            "Otherwise choose:\n"
            f"  rebuild them, with the recordings: vcprep slice RAW {root} --rebuild-missing\n"
            f"  accept that they are gone:         vcprep exclude {root} --missing"
        )
    if gone:
        decisions.decide(dataset, gone, kept=False, why=decisions.DELETED)
        context.say(
            f"{wording.count(len(gone), 'clip')} deleted by hand, now counted as excluded. "
            "`vcprep slice RAW OUT --rebuild-missing` brings deleted clips back."
        )


def to_rebuild(
    context: Context,
    dataset: Dataset,
    found: Inspection,
    away: Collection[str],
    replaced: set[str],
    rebuild_missing: bool,
) -> set[str]:
    """Return the keys of sources with a clip that is damaged, or deleted and wanted back. Settle other deletions.

    `away` has the keys of the recordings that cannot be read, and `replaced` of those whose clips go in any case.
    """
    if not (absent := found.absent):
        return set()
    key_of = {clip.id: key for key, record in dataset.sources.items() for clip in record.clips}
    beyond_repair = originals.beyond_repair(dataset, away, absent)
    deleted = [clip for clip in found.gone if rebuild_missing and clip.id not in beyond_repair]
    damaged = [clip for clip in found.damaged if clip.id not in beyond_repair]
    decided, coming = decisions.verdicts(dataset), {clip.id for clip in (*deleted, *damaged)}
    undone = [clip for clip in deleted if clip.id in decided and decided[clip.id].why == decisions.DELETED]
    decisions.decide(dataset, undone, kept=True, why=decisions.REBUILT)
    left = [clip for clip in found.gone if clip.id not in coming]
    broken = [clip for clip in found.damaged if clip.id not in coming]
    try:
        settle_missing(context, dataset, Inspection(left, broken))
    except VcprepError:  # too many to be a choice, which is no matter where they are about to be made anew
        settle_missing(context, dataset, Inspection([c for c in left if key_of[c.id] not in replaced], broken))
    if damaged:
        context.warn(f"{wording.count(len(damaged), 'clip')} damaged, such as {damaged[0].path}: made again.")
    if rebuild_missing and left:
        context.warn(f"{wording.count(len(left), 'deleted clip')} cannot be made again without their recordings.")
    return {key_of[each] for each in coming}
