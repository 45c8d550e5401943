"""Is this dataset good enough, and what is most worth fixing?"""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TypedDict

from vcprep.dataset.folder import Dataset
from vcprep.runtime import wording
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.quality.flags import FLAGS

_AMOUNTS = (
    (600, "enough for a good voice"),
    (300, "enough to start; ten minutes or more is better"),
    (25, "enough to try, but expect a rough voice"),
    (0, "too little; record more"),
)
_NARROW_HZ = 12000
_LISTED_SPEAKERS = 10
_LISTED_FIXES = 5


class SpeakerVerdict(TypedDict):
    name: str
    seconds: float
    verdict: str


class Fix(TypedDict):
    problem: str
    remedy: str
    flag: str | None


@dataclass(frozen=True, kw_only=True)
class Verdict:
    page: str
    clips: int
    speakers: list[SpeakerVerdict]
    flags: dict[str, int]  # among the kept clips
    fixes: list[Fix]
    notes: list[str]

    def __str__(self) -> str:
        lines = [
            f"{row['name']}: {wording.span(row['seconds'])} kept, {row['verdict']}."
            for row in self.speakers[:_LISTED_SPEAKERS]
        ]
        if len(self.speakers) > _LISTED_SPEAKERS:
            lines.append(f"And {len(self.speakers) - _LISTED_SPEAKERS:,} more speakers.")
        lines += [f"  {fix['problem']} {fix['remedy']}" for fix in self.fixes]
        if self.flags:
            lines.append("  To leave clips out: vcprep exclude --flag NAME, or train with --exclude-flagged.")
        lines += [f"  {note}" for note in self.notes] if self.fixes or self.notes else ["  No doubtful clips."]
        return "\n".join([*lines, f"See and hear it: {self.page}"])


def judge_dataset(dataset: Dataset) -> Verdict:
    seconds: dict[str, float] = defaultdict(float)
    flagged_s: dict[str, float] = defaultdict(float)
    counts: Counter[str] = Counter()
    bandwidths, clips = [], 0
    for row in MANIFEST.rows(dataset):
        seconds[row["speaker"]] += row["duration"] * row["kept"]
        if row["kept"]:
            clips += 1
            bandwidths += [row["bandwidth_hz"]] if "bandwidth_hz" in row else []
            for flag in row["flags"]:
                counts[flag] += 1
                flagged_s[flag] += row["duration"]
    fixes: list[Fix] = [
        {
            "problem": (
                f"{flag}: {wording.count(counts[flag], 'clip')} ({wording.span(flagged_s[flag])}). "
                f"Such clips {FLAGS[flag][0]}."
            ),
            "remedy": FLAGS[flag][1],
            "flag": flag,
        }
        for flag in sorted(counts, key=lambda flag: -flagged_s[flag])
    ]
    if broken := sum(record.status in ("failed", "partial") for record in dataset.sources.values()):
        problem = f"{wording.count(broken, 'file')} could not be read in full."
        fixes.insert(0, {"problem": problem, "remedy": "sources.jsonl says why.", "flag": None})
    notes = []
    if bandwidths and (usual_hz := statistics.median(bandwidths)) < _NARROW_HZ:
        notes.append(
            f"The recordings hold nothing above about {usual_hz / 1000:.0f} kHz, so the voice will not either."
        )
    return Verdict(
        page=str(dataset.root / "report.html"),
        clips=clips,
        speakers=[
            {
                "name": name,
                "seconds": round(total, 1),
                "verdict": next(words for least, words in _AMOUNTS if total >= least),
            }
            for name, total in sorted(seconds.items())
        ],
        flags=dict(counts),
        fixes=fixes[:_LISTED_FIXES],
        notes=notes,
    )
