"""Leave out the clips that repeat a better one, and those that are not among the `--best` minutes."""

from collections import defaultdict
from collections.abc import Sequence

from vcprep.dataset.decisions import exclusions
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import BY_QUALITY, Clip, LeftOut
from vcprep.runtime.context import Context
from vcprep.stages.quality.best import best_clips
from vcprep.stages.quality.records import flags_journal


def ensure_selection(context: Context, dataset: Dataset, clips: Sequence[Clip]) -> None:
    """Mark the clips afresh, whose flags must be up to date. What the user has included stays in, whatever its mark."""
    out, reasons = exclusions(dataset, ignoring=BY_QUALITY), dict[str, LeftOut]()
    candidates = [clip for clip in clips if clip.id not in out and clip.left_out_as in (None, *BY_QUALITY)]
    if dataset.choices.selection == "on":
        repeats = {row.id for row in flags_journal(dataset).read() if row.duplicate_of}
        reasons |= {clip.id: "duplicate" for clip in candidates if clip.id in repeats}
    if minutes := dataset.settings.best:
        by_speaker = defaultdict(list)
        for clip in candidates:
            if clip.id not in reasons:
                by_speaker[clip.speaker].append(clip)
        for own in by_speaker.values():
            best = best_clips(dataset, own, minutes)
            reasons |= {clip.id: "not-among-best" for clip in own if clip.id not in best}
    changed = [
        c for c in dataset.clips() if c.left_out_as in (None, *BY_QUALITY) and c.left_out_as != reasons.get(c.id)
    ]
    for clip in changed:
        clip.left_out_as = reasons.get(clip.id)
    if changed:
        dataset.rewrite_records()
