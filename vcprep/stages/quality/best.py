"""Choose a speaker's best minutes."""

from collections.abc import Sequence
from itertools import accumulate

from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.stages.quality.records import flags_journal


def best_clips(dataset: Dataset, clips: Sequence[Clip], minutes: float) -> set[str]:
    """Return the ids of the cleanest clips that fit in this many minutes."""
    rows = {row.id: row for row in flags_journal(dataset).read()}
    ranked = sorted(clips, key=lambda clip: (len(rows[clip.id].flags), -rows[clip.id].snr_db))
    totals_s = accumulate(clip.duration for clip in ranked)
    return {clip.id for clip, total_s in zip(ranked, totals_s, strict=True) if total_s <= 60 * minutes}
