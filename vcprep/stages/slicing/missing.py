"""Clips whose files are gone. A few are the user's choice; many are an accident, and the user must say which."""

from vcprep.dataset import decisions
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import Inspection
from vcprep.errors import VcprepError
from vcprep.runtime import wording
from vcprep.runtime.context import Context
from vcprep.runtime.shell import shown


def settle_missing(context: Context, dataset: Dataset, found: Inspection) -> None:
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
