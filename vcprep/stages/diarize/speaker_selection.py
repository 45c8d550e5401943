"""Speaker selection: which speakers `--voice` keeps, which it leaves out, and what they are called."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import EACH, MAIN, SliceSettings, Turn
from vcprep.errors import VcprepError
from vcprep.runtime import wording
from vcprep.runtime.context import Context
from vcprep.sources.source import DEFAULT_SPEAKER, Source
from vcprep.stages.diarize.edges import SpeakerTurn
from vcprep.stages.diarize.labels import OVERLAP, STRANGER
from vcprep.stages.diarize.records import Roster, missing_segments, segment_set
from vcprep.stages.diarize.segmentation import upgraded
from vcprep.stages.diarize.speakers import NUMBERED, Diarization

_LIKE_THE_EXAMPLE, _SURELY_THE_EXAMPLE = 0.4, 0.65
_LONGEST_PAUSE_S = 1


def select_speakers(
    context: Context,
    dataset: Dataset,
    settings: SliceSettings,
    diarization: Diarization,
    sources: Sequence[Source],
    roster: Roster,
) -> "Selection | None":
    """Name the speakers and choose those that `--voice` keeps, noting both in `roster`. None keeps everyone."""
    if not (settings.voice and diarization.people):
        return None
    names = diarization.name(roster, _folder_names(diarization, sources).get)
    selection = Selection(diarization, names, _targets(dataset, diarization, names, roster, settings.voice), settings)
    if settings.voice == MAIN == dataset.settings.voice and roster.target not in (None, selection.target_name):
        context.warn(
            f"{selection.target_name} now speaks most, and is kept in place of {roster.target}. "
            f"To keep the same person as before, give --voice {roster.target}."
        )
    roster.target = selection.target_name
    return selection


def _folder_names(diarization: Diarization, sources: Sequence[Source]) -> dict[int, str]:
    """Name a speaker after a subfolder if they fill most of it, and are hardly anywhere else."""
    seconds: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(diarization.voices)))
    for index, source in enumerate(sources):
        if source.speaker != DEFAULT_SPEAKER:
            seconds[source.speaker] += diarization.seconds_in(index)
    return {
        main: folder
        for folder, own in seconds.items()
        if own[main := int(own.argmax())] > max(own.sum() / 2, 0.8 * diarization.seconds[main])
    }


def _targets(
    dataset: Dataset, diarization: Diarization, names: Mapping[int, str], roster: Roster, voice: str
) -> list[int]:
    """Return the numbers of the voices that are surely the wanted speaker, the most heard first."""
    if voice in (MAIN, EACH):
        return list(diarization.speakers())[:1]
    if named := [number for number, name in names.items() if name == voice]:
        return named
    found = ", ".join(
        f"{names[number]} ({wording.span(diarization.seconds[number])})" for number in diarization.people[:10]
    )
    stored = segment_set(dataset.root)
    if any(person.name == voice for person in roster.people) or not _is_path(voice):
        raise VcprepError(f"Nobody called {voice} is heard in these recordings. Give --voice one of: {found}.")
    if not roster.examples or missing_segments(dataset.root, roster.examples):
        raise VcprepError(f"What was heard of the example {voice} is gone. Give --voice with an example again.")
    example = Diarization(lambda index: upgraded(stored.load(roster.examples[index])), len(roster.examples))
    likeness = {
        number: diarization.voices[number].centre @ example.voices[example.people[0]].centre for number in names
    }
    if likeness[best := max(likeness, key=likeness.__getitem__)] < _LIKE_THE_EXAMPLE:
        raise VcprepError(
            f"Nobody in these recordings sounds like {voice}, so no clip was changed. Give a longer or cleaner "
            f"example, or --voice main, or one of those who were heard: {found}."
        )
    return [
        number
        for number in diarization.people
        if number == best
        or (
            likeness[number] > max(_SURELY_THE_EXAMPLE, likeness[best] - 0.25)
            and not diarization.are_rivals(number, best)
        )
    ]


def _is_path(voice: str) -> bool:
    """Accept either slash, since the dataset may come from another system."""
    return "/" in voice or "\\" in voice


@dataclass(frozen=True)
class Selection:
    diarization: Diarization
    names: Mapping[int, str]
    targets: list[int]
    settings: SliceSettings
    keeps_doubtful: bool = False  # only what is surely another person is left out

    @property
    def target_name(self) -> str:
        return self.names[self.targets[0]]

    @property
    def speaker(self) -> str:
        """The speaker that the target's clips are filed under. Clips left out share it, in case they are included."""
        is_named = self.settings.voice == EACH or not self.target_name.startswith(NUMBERED)
        return self.settings.speaker or (self.target_name if is_named else DEFAULT_SPEAKER)

    def turn(self, labelled: SpeakerTurn, start: float, end: float) -> Turn:
        family, target = self.diarization.family, self.targets[0]
        own = Turn(start, end, self.speaker, self.names.get(labelled.label), in_doubt=labelled.fits_poorly)
        if labelled.label == OVERLAP:
            return replace(own, is_wanted=False, is_overlap=True)
        if labelled.label in self.targets:
            return own
        if labelled.label >= 0 and family[labelled.label] in family[self.targets]:
            return replace(own, in_doubt=True)
        if labelled.label >= 0 and self.settings.voice == EACH:
            main = int(family[labelled.label])
            return replace(own, speaker=self.names[main], in_doubt=labelled.fits_poorly or main != labelled.label)
        # The model often fails to know a speaker when they sing or whisper, so that is no sign of someone else.
        is_unclaimed = labelled.label == STRANGER or (
            labelled.label >= 0 and self.diarization.voices[family[labelled.label]].is_sung
        )
        if labelled.is_unusual and is_unclaimed and not self.diarization.voices[target].is_sung:
            return replace(own, in_doubt=True)
        is_stranger = labelled.label == STRANGER
        is_sure = labelled.fits_poorly if is_stranger else self.diarization.is_surely_another(labelled.label, target)
        if self.keeps_doubtful and not is_sure:
            return replace(own, in_doubt=True)
        return replace(own, is_wanted=False, in_doubt=False)


def selected_turns(labelled: Iterable[SpeakerTurn], offset_s: float, selection: Selection | None) -> list[Turn]:
    """Convert a recording's turns to seconds, apply the selection, and join neighbours that come out alike."""
    turns: list[Turn] = []
    for each in labelled:
        start, end = (round(offset_s + frame / 100, 3) for frame in (each.start, each.end))
        turn = selection.turn(each, start, end) if selection else Turn(start, end)
        if turns and start - turns[-1].end <= _LONGEST_PAUSE_S and replace(turns[-1], start=start, end=end) == turn:
            turn = replace(turn, start=turns.pop().start)
        turns.append(turn)
    return turns
