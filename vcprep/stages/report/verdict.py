"""Judge whether a dataset is good enough, and say what is most worth fixing."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import AUTO, MAIN
from vcprep.runtime import files, wording
from vcprep.runtime.shell import shown
from vcprep.stages.diarize.groups import name_partitions
from vcprep.stages.quality.flags import read_survey
from vcprep.stages.quality.records import Survey
from vcprep.stages.quality.rules import FLAGS, NEED_MODELS, SOUND_FLAGS
from vcprep.stages.report.pitch_range import CoveredPitch, covered_pitch
from vcprep.stages.slicing.origin import named_raw

_AMOUNTS = (
    (600, "enough for a good voice"),
    (300, "enough to start; ten minutes or more is better"),
    (25, "enough to try, but expect a rough voice"),
    (0, "too little; record more"),
)
_CLEANABLE = {"no-voice", "music", "noisy", "hum", "reverb"}
_UNCHECKED = f"Not checked: {', '.join(NEED_MODELS)}; and other-speaker only roughly. "
_NARROW_HZ = 12000
_LISTED_SPEAKERS = 10
_NAMED_FILES = 3


@dataclass(frozen=True)
class SpeakerVerdict:
    name: str
    seconds: float
    sound_seconds: float  # in clips with no flag: the verdict counts only these
    verdict: str
    pitch_range: CoveredPitch | None  # of the kept clips


@dataclass(frozen=True)
class Fix:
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
    commands: list[str] = field(default_factory=list)  # that would mend the dataset, in order
    people: dict[str, float] = field(default_factory=dict)  # the seconds for which each is heard
    unchecked: str | None = None

    def __str__(self) -> str:
        lines = [
            f"{row.name}: {_amount(row)}, {row.verdict}." + f" Pitch: {row.pitch_range}." * bool(row.pitch_range)
            for row in self.speakers[:_LISTED_SPEAKERS]
        ]
        if len(self.speakers) > _LISTED_SPEAKERS:
            lines.append(f"And {len(self.speakers) - _LISTED_SPEAKERS:,} more speakers.")
        lines += [f"  {fix.problem} {fix.remedy}" for fix in self.fixes]
        if len(self.people) > len(self.speakers):
            heard = [f"{name} ({wording.span(seconds)})" for name, seconds in self.people.items()]
            lines.append(
                f"  People heard: {', '.join(heard[:_LISTED_SPEAKERS])}{', ...' * (len(heard) > _LISTED_SPEAKERS)}."
            )
        notes = [*self.notes, *filter(None, [self.unchecked])]
        lines += [f"  {note}" for note in notes] if self.fixes or notes else ["  No doubtful clips."]
        if self.commands:
            lines += ["To mend it:", *(f"  {command}" for command in self.commands)]
        return "\n".join([*lines, f"See and hear it: {self.page}"])


def _amount(row: SpeakerVerdict) -> str:
    kept = f"{wording.span(row.seconds)} kept"
    return (
        kept if row.sound_seconds == row.seconds else f"{kept}, {wording.span(row.sound_seconds)} of it with no fault"
    )


def judge_dataset(dataset: Dataset, rows: Iterable[files.JsonObject]) -> Verdict:
    """`rows` are the manifest's."""
    seconds: dict[str, float] = defaultdict(float)
    sound_s: dict[str, float] = defaultdict(float)
    flagged_s: dict[str, float] = defaultdict(float)
    digests: dict[str, list[str]] = defaultdict(list)
    counts: Counter[str] = Counter()
    bandwidths, clips = [], 0
    for row in rows:
        if row["kept"] or "left_out_as" not in row:
            seconds[row["speaker"]] += row["duration"] * row["kept"]
        if row["kept"]:
            sound_s[row["speaker"]] += row["duration"] * (not row["flags"] or set(row["flags"]).isdisjoint(SOUND_FLAGS))
            clips += 1
            digests[row["speaker"]].append(row["digest"])
            bandwidths += [row["bandwidth_hz"]] if "bandwidth_hz" in row else []
            for flag in row["flags"]:
                counts[flag] += 1
                flagged_s[flag] += row["duration"]
    fixes = []
    for flag in sorted(counts, key=lambda flag: -flagged_s[flag]):
        (meaning, remedy), amount = (
            FLAGS[flag],
            f"{wording.count(counts[flag], 'clip')} ({wording.span(flagged_s[flag])})",
        )
        fixes.append(Fix(f"{flag}: {amount}. Such clips {meaning}.", remedy, flag))
    if broken := [record for record in dataset.sorted_sources() if record.status in ("failed", "partial")]:
        problem = f"{wording.count(len(broken), 'file')} could not be read in full."
        reasons = [f"{record.source}: {str(record.reason).rstrip('.')}." for record in broken[:_NAMED_FILES]]
        reasons += ['The page lists them all, under "Where the audio went".'] * (len(broken) > _NAMED_FILES)
        fixes.insert(0, Fix(problem, " ".join(reasons), None))
    notes = []
    if bandwidths and (usual_hz := statistics.median(bandwidths)) < _NARROW_HZ:
        notes.append(
            f"The recordings hold nothing above about {usual_hz / 1000:.0f} kHz, so the voice will not either."
        )
    survey, pitches = read_survey(dataset), covered_pitch(dataset, digests)
    is_open = bool(dataset.choices.selection and not dataset.settings.voice)  # training will apply --voice auto
    is_one = is_open and len(survey.people) == 1 < len(seconds) and not dataset.settings.by_folder
    if is_one := is_one and all(record.columns is None for record in dataset.sources.values()):
        notes.append("The subfolders hold the same voice, and will be trained as one. `--speaker folders` parts them.")
    elif is_open and counts.keys() & {"other-speaker", "no-voice", "duplicate"}:
        notes.append("Training and exporting leave out what is surely someone else, has no voice or repeats a clip.")
    together = _words(sum(seconds.values()), sum(sound_s.values())) if is_one else None
    return Verdict(
        page=str(dataset.root / "report.html"),
        clips=clips,
        speakers=[
            SpeakerVerdict(
                name,
                round(total, 1),
                round(sound_s[name], 1),
                together or _words(total, sound_s[name]),
                pitches.get(name),
            )
            for name, total in sorted(seconds.items())
        ],
        flags=dict(counts),
        fixes=fixes,
        notes=notes,
        commands=_mending(dataset, set(counts).intersection(SOUND_FLAGS), len(seconds), survey),
        people={person.name: person.seconds for person in survey.people},
        unchecked=survey.unheard and _UNCHECKED + survey.unheard,
    )


def _words(kept_s: float, sound_s: float) -> str:
    if sound_s < _AMOUNTS[-2][0] <= kept_s:
        return "too little until the rest is mended"
    return next(words for least, words in _AMOUNTS if sound_s >= least)


def _mending(dataset: Dataset, flags: set[str], speakers: int, survey: Survey) -> list[str]:
    """Return the commands that mend these flags. Slicing again comes first, as it saves the good part of a clip."""
    settings, options, left = dataset.settings, [], set(flags)
    if "other-speaker" in flags and not settings.voice:
        names = [record.source for record in dataset.sources.values()]
        options += ["--voice", AUTO if speakers > 1 or any(name_partitions(names)) else MAIN]  # main would drop some
        left -= {"other-speaker"}
    if flags & _CLEANABLE and not settings.clean:
        options.append("--clean")
        left -= _CLEANABLE
    if "music" in flags and 2 * survey.songs > len(kept_clips(dataset)) and not settings.separate:
        options.append("--separate")
        left -= {"music"}
    commands: list[list[object]] = [["slice", named_raw(dataset) or "RAW", dataset.root, *options]] if options else []
    if left:
        commands.append(
            ["exclude", dataset.root, *(word for flag in FLAGS if flag in left for word in ("--flag", flag))]
        )
    return [shown(["vcprep", *command]) for command in commands]
