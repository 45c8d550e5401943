"""Speaker selection: which speakers `--voice` keeps, which it leaves out, and what they are called."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import AUTO, EACH, MAIN, SliceSettings, Turn
from vcprep.errors import VcprepError
from vcprep.runtime import wording
from vcprep.runtime.context import Context
from vcprep.sources.source import DEFAULT_SPEAKER, Source
from vcprep.stages.diarize.edges import SpeakerTurn
from vcprep.stages.diarize.groups import Group, Load, by_folder, by_name
from vcprep.stages.diarize.labels import OVERLAP, STRANGER
from vcprep.stages.diarize.records import Roster, missing_segments, segment_set
from vcprep.stages.diarize.segmentation import upgraded
from vcprep.stages.diarize.speakers import NUMBERED, Diarization

_LIKE_THE_EXAMPLE, _SURELY_THE_EXAMPLE = 0.4, 0.65
_LONGEST_PAUSE_S = 1


def select_speakers(
    context: Context, dataset: Dataset, settings: SliceSettings, sources: Sequence[Source], load: Load, roster: Roster
) -> list[tuple[Group, "Selection | None"]]:
    """Group the recordings, name the speakers and choose those to keep, noting both in `roster`. None keeps all."""
    groups = _speaker_groups(dataset, settings, sources, load)
    if sum(bool(group.diarization.people) for group in groups) > 1:
        roster.target, roster.contenders = None, []
        return [(group, _own_speaker(group, settings, roster)) for group in groups]
    named = next((group.name for group in groups if group.diarization.people), None)
    everyone = groups[0] if len(groups) == 1 else Group.of(DEFAULT_SPEAKER, list(range(len(sources))), load)
    if not (settings.voice and (diarization := everyone.diarization).people):
        return [(everyone, None)]
    names = diarization.name(roster, _folder_names(diarization, sources).get)
    targets = _targets(dataset, diarization, names, roster, settings.voice)
    contenders = {names[number]: number for number in diarization.contenders()} if settings.voice == AUTO else {}
    if roster.target in contenders and not roster.contenders:  # more recordings do not open the question again
        targets, contenders = [contenders[roster.target]], {}
    target = names[targets[0]]
    if settings.voice == dataset.settings.voice in (AUTO, MAIN) and roster.target not in (None, target):
        context.warn(
            f"{target} now speaks most, and is kept in place of {roster.target}. "
            f"To keep the same person as before, give --voice {roster.target}."
        )
    roster.contenders = list(contenders) if len(contenders) > 1 else []
    roster.target = None if roster.contenders else target
    is_named = settings.voice == EACH or not target.startswith(NUMBERED)
    speaker = named if named and settings.voice == AUTO else target if is_named else DEFAULT_SPEAKER
    is_alone = settings.voice == AUTO and everyone.is_one_person
    return [(everyone, Selection(diarization, names, targets, settings.speaker or speaker, settings.voice, is_alone))]


def _speaker_groups(dataset: Dataset, settings: SliceSettings, sources: Sequence[Source], load: Load) -> list[Group]:
    """Return the groups that each have a main speaker, or none if one choice is made over all the recordings."""
    if settings.voice not in (AUTO, MAIN, EACH) or (settings.voice != AUTO and not dataset.choices.selection):
        return []
    groups = by_folder(sources, load, joins=not settings.by_folder)
    if len(groups) == 1 and settings.voice != MAIN and not (settings.speaker or settings.by_folder):
        groups = by_name(sources, load) or groups
    return groups if settings.voice != EACH or all(group.is_one_person for group in groups) else []


def _own_speaker(group: Group, settings: SliceSettings, roster: Roster) -> "Selection | None":
    if not (settings.voice and group.diarization.people):
        return None
    names = group.diarization.name(roster, {group.main: group.name}.get)
    return Selection(group.diarization, names, [group.main], group.name, settings.voice, group.is_one_person)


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
    if voice in (AUTO, MAIN, EACH):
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
    speaker: str  # that the target's clips are filed under. Clips left out share it, in case they are included.
    voice: str  # the setting
    is_alone: bool  # next to no one else is heard, so what the models cannot place is the target's

    @property
    def keeps_doubtful(self) -> bool:
        """Whether only what is surely another person is left out."""
        return self.voice == AUTO

    def turn(self, labelled: SpeakerTurn, start: float, end: float) -> Turn:
        family, target = self.diarization.family, self.targets[0]
        own = Turn(start, end, self.speaker, self.names.get(labelled.label), in_doubt=labelled.fits_poorly)
        if labelled.label == OVERLAP:
            return replace(own, is_wanted=False, is_overlap=True)
        if labelled.label in self.targets:
            return own
        if labelled.label >= 0 and family[labelled.label] in family[self.targets]:
            return replace(own, in_doubt=True)
        if self.is_alone and labelled.label >= 0 and self.diarization.voices[labelled.label].is_whispered:
            return replace(own, in_doubt=True)
        if labelled.label >= 0 and self.voice == EACH:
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
        if (self.keeps_doubtful or (self.is_alone and is_stranger and self.voice == EACH)) and not is_sure:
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
    return turns or ([Turn(0, 0, selection.speaker, is_wanted=selection.is_alone)] if selection else [])
