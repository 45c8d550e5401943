"""The result of `slice`: how much audio was kept, and where the rest went."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from vcprep.dataset.decisions import exclusions
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import AUTO, EACH, MAIN, SourceRecord
from vcprep.runtime import wording
from vcprep.stages.slicing.recording import ROUTINE_NOTE

_LISTED = 10
_UNSELECTED = {"too-short": "as too short", "duplicate": "as repeats", "not-among-best": "as not among the best"}


@dataclass(frozen=True)
class Problem:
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
    others: dict[str, float] = field(default_factory=dict)  # the seconds of each person whom --voice left out
    seconds_no_voice: float = 0.0
    unselected: dict[str, float] = field(default_factory=dict)  # the seconds left out for each other reason
    seconds_in_doubt: float = 0.0  # kept, though it may be someone else
    denoised: int = 0
    found_by_voice: bool = False  # the speakers, and not by their folders
    notes: list[str] = field(default_factory=list)  # on how files were read, and on what was not
    gone: list[str] = field(default_factory=list)  # the recordings of which only the clips are left

    def left_out(self) -> list[str]:
        """Say how much vcprep left out, for each reason."""
        amounts = [
            (sum(self.others.values()), f"of other people ({_listed(self.others)})"),
            (self.seconds_no_voice, "with no voice"),
            *((seconds, _UNSELECTED[why]) for why, seconds in self.unselected.items()),
        ]
        return [f"{wording.span(seconds)} {what}" for seconds, what in amounts if seconds >= 0.05]

    def __str__(self) -> str:
        lines = [
            f"{wording.count(self.files, 'file')}, {self.seconds_in / 60:.1f} min in; "
            f"{self.seconds_kept / 60:.1f} min kept in {wording.count(self.clips, 'clip')}: {self.dataset}"
        ]
        if (current := self.files - self.sliced_now - len(self.gone)) > 0:
            lines.append(f"  {wording.count(current, 'file')} already up to date")
        if self.gone:
            lines.append(
                f"  {wording.count(len(self.gone), 'recording')} gone or unreadable, such as {self.gone[0]}: the clips "
                "stay. `vcprep exclude` takes a recording's name."
            )
        for seconds, what in (
            (self.seconds_silence, "of pauses and noise left out"),
            (self.seconds_left_out, "in files that gave no clips"),
            (self.seconds_excluded, "excluded by you"),
            (self.seconds_no_voice, "with no voice left out"),
            (sum(self.others.values()), f"of other people left out: {_listed(self.others)}"),
            *((seconds, f"left out {_UNSELECTED[why]}") for why, seconds in self.unselected.items()),
            (self.seconds_in_doubt, "kept and flagged other-speaker, though it may be someone else"),
        ):
            if seconds >= 0.05:
                lines.append(f"  {wording.span(seconds)} {what}")
        if self.denoised:
            lines.append(f"  {wording.count(self.denoised, 'clip')} cleaned of noise, music, hum or reverberation")
        if self.left_out() or self.denoised:
            lines.append("  Hear all of this with `vcprep report`; `vcprep include` takes clips back.")
        if self.peak_limited:
            lines.append(
                f"  {wording.count(self.peak_limited, 'clip')} held under the loudness target by the -1 dBTP ceiling"
            )
        if self.passed_over:
            lines.append(f"  {wording.count(self.passed_over, 'other file')} passed over: not audio")
        lines += [f"  {note}" for note in self.notes]
        lines += [f"  {row.status}: {row.source}: {row.reason}" for row in self.problems[:_LISTED]]
        if len(self.problems) > _LISTED:
            lines.append(f"  and {len(self.problems) - _LISTED} more, listed in sources.jsonl")
        if len(self.speakers) > 1:
            hint = (
                "To keep one, give --voice NAME."
                if self.found_by_voice
                else "If they are all one person, add --speaker NAME."
            )
            lines.append(f"{len(self.speakers)} speakers: {_listed(self.speakers)}. {hint}")
        return "\n".join(lines)


def _listed(seconds: Mapping[str, float]) -> str:
    shown = [f"{name} ({wording.span(own)})" for name, own in list(seconds.items())[:_LISTED]]
    return ", ".join(shown) + ", ..." * (len(seconds) > _LISTED)


def summarise(dataset: Dataset, sliced_now: int = 0, passed_over: int = 0, notes: Sequence[str] = ()) -> SliceResult:
    records, clips, out = dataset.sorted_sources(), dataset.clips(), exclusions(dataset)
    kept = [clip for clip in clips if clip.id not in out]
    others: dict[str, float] = defaultdict(float)
    for clip in clips:
        if out.get(clip.id) == clip.left_out_as and clip.left_out_as in ("other-speaker", "overlap"):
            others[clip.heard_as or ("overlap" if clip.left_out_as == "overlap" else "unknown")] += clip.duration
    no_voice_s = sum(clip.duration for clip in clips if out.get(clip.id) == clip.left_out_as == "no-voice")
    unselected = {why: sum(c.duration for c in clips if out.get(c.id) == c.left_out_as == why) for why in _UNSELECTED}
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
        seconds_excluded=round(
            max(0.0, in_clips - in_kept - no_voice_s - sum((*others.values(), *unselected.values()))), 2
        ),
        peak_limited=sum(clip.peak_limited for clip in kept),
        speakers={name: round(seconds, 2) for name, seconds in sorted(speakers.items())},
        problems=[
            Problem(r.source, "gone" if r.tried else r.status, (r.tried and r.gone) or r.reason or "")
            for r in records
            if r.status != "ok" or r.tried
        ],
        passed_over=passed_over,
        others={name: round(others[name], 2) for name in sorted(others, key=lambda name: -others[name])},
        seconds_no_voice=round(no_voice_s, 2),
        unselected={why: round(seconds, 2) for why, seconds in unselected.items() if seconds},
        seconds_in_doubt=round(sum(clip.duration for clip in kept if clip.voice_in_doubt), 2),
        denoised=sum(clip.is_cleaned for clip in kept),
        found_by_voice=dataset.settings.voice == EACH,
        notes=[*notes, *describe_joined_folders(dataset), *_file_notes(records)],
        gone=[record.source for record in records if record.gone],
    )


def joined_folders(dataset: Dataset) -> list[list[str]]:
    """Return each set of subfolders that became one speaker because they hold the same voice."""
    folders = defaultdict[str, set[str]](set)
    for record in dataset.sources.values() if dataset.settings.voice in (AUTO, MAIN) else ():
        for clip in record.clips:
            folders[clip.speaker].update([record.speaker] * (not clip.left_out_as))
    return [sorted(own) for own in folders.values() if len(own) > 1]


def describe_joined_folders(dataset: Dataset) -> list[str]:
    return [
        f"{', '.join(own[:4])}{', ...' * (len(own) > 4)} hold the same voice, and are one speaker. "
        "`--speaker folders` parts them."
        for own in joined_folders(dataset)[:_LISTED]
    ]


def _file_notes(records: Sequence[SourceRecord]) -> list[str]:
    """Files with the same note share a line."""
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for record in records:
        if record.note and not record.note.startswith(ROUTINE_NOTE):
            names[record.note][record.source] = None
    lines = [
        f"{next(iter(own))}{f' and {len(own) - 1:,} more' if len(own) > 1 else ''}: {note}"
        for note, own in names.items()
    ]
    return lines[:_LISTED] + ["and more such notes, in sources.jsonl"] * (len(lines) > _LISTED)
