"""Where the audio went."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TypedDict

from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.runtime import wording

_LISTED = 10


class Problem(TypedDict):
    source: str
    status: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class SliceResult:
    dataset: str
    files: int
    sliced_now: int
    clips: int
    seconds_in: float
    seconds_kept: float
    seconds_silence: float
    seconds_left_out: float
    seconds_excluded: float
    peak_limited: int
    speakers: dict[str, float]  # seconds kept
    problems: list[Problem]  # each file that is not "ok"
    passed_over: int  # files that are not audio

    def __str__(self) -> str:
        lines = [
            f"{wording.count(self.files, 'file')}, {self.seconds_in / 60:.1f} min in; "
            f"{self.seconds_kept / 60:.1f} min kept in {wording.count(self.clips, 'clip')}: {self.dataset}"
        ]
        if self.sliced_now < self.files:
            lines.append(f"  {wording.count(self.files - self.sliced_now, 'file')} already up to date")
        for seconds, what in (
            (self.seconds_silence, "of pauses and noise left out"),
            (self.seconds_left_out, "in files that gave no clips"),
            (self.seconds_excluded, "excluded by you"),
        ):
            if seconds >= 0.05:
                lines.append(f"  {wording.span(seconds)} {what}")
        if self.peak_limited:
            lines.append(
                f"  {wording.count(self.peak_limited, 'clip')} held under the loudness target by the -1 dBTP ceiling"
            )
        if self.passed_over:
            lines.append(f"  {wording.count(self.passed_over, 'other file')} passed over: not audio")
        lines += [f"  {row['status']}: {row['source']}: {row['reason']}" for row in self.problems[:_LISTED]]
        if len(self.problems) > _LISTED:
            lines.append(f"  and {len(self.problems) - _LISTED} more, listed in sources.jsonl")
        if len(self.speakers) > 1:
            shown = [f"{name} ({wording.span(seconds)})" for name, seconds in list(self.speakers.items())[:_LISTED]]
            lines.append(
                f"{len(self.speakers)} speakers: {', '.join(shown)}{', ...' * (len(self.speakers) > _LISTED)}. "
                "If they are all one person, add --speaker NAME."
            )
        return "\n".join(lines)


def summarise(dataset: Dataset, sliced_now: int = 0, passed_over: int = 0) -> SliceResult:
    records, clips, kept = dataset.sorted_sources(), dataset.clips(), kept_clips(dataset)
    speakers: dict[str, float] = defaultdict(float)
    for clip in kept:
        speakers[clip.speaker] += clip.duration
    seconds_in = sum(record.duration for record in records)
    in_clips, in_kept = (sum(clip.duration for clip in group) for group in (clips, kept))
    left_out = sum(record.duration for record in records if not record.clips)
    return SliceResult(
        dataset=str(dataset.root),
        files=len(records),
        sliced_now=sliced_now,
        clips=len(kept),
        seconds_in=round(seconds_in, 2),
        seconds_kept=round(in_kept, 2),
        seconds_silence=round(max(0.0, seconds_in - left_out - in_clips), 2),
        seconds_left_out=round(left_out, 2),
        seconds_excluded=round(in_clips - in_kept, 2),
        peak_limited=sum(clip.peak_limited for clip in kept),
        speakers={name: round(seconds, 2) for name, seconds in sorted(speakers.items())},
        problems=[
            {"source": r.source, "status": r.status, "reason": r.reason or ""} for r in records if r.status != "ok"
        ],
        passed_over=passed_over,
    )
