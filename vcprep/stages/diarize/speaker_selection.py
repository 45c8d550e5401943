"""From what was heard to each recording's turns: who is kept, who is left out, and what they are called."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vcprep.dataset.features import Stored
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import EACH, MAIN, SliceSettings, Turn
from vcprep.errors import VcprepError
from vcprep.runtime import wording
from vcprep.runtime.context import Context
from vcprep.sources.listing import list_sources
from vcprep.sources.source import DEFAULT_SPEAKER, Source
from vcprep.stages.diarize.analysis import hear_sources
from vcprep.stages.diarize.gone_recordings import hear_gone
from vcprep.stages.diarize.labels import STRANGER
from vcprep.stages.diarize.records import Roster, read_roster, recording_set, write_roster
from vcprep.stages.diarize.speakers import NUMBERED, Company, Run
from vcprep.stages.slicing.reslicing import stand_in

_LIKE_THE_EXAMPLE, _SURELY_THE_EXAMPLE = 0.4, 0.65
_LONGEST_PAUSE_S = 1


def cast(
    context: Context,
    dataset: Dataset,
    listed: Mapping[str, Source],
    settings: SliceSettings,
    example: Path | None,
    gone: Collection[str],
    absent: Collection[str],
) -> dict[str, list[Turn]]:
    """The turns of each source that could be heard, by its key. `example` is one that this call was given.

    `gone` has the keys of the recordings of which only clips are left, and `absent` the ids of clips with no file.
    """
    roster, heard = read_roster(dataset.root), recording_set(dataset.root)
    if example:
        roster.examples = _hear_example(context, dataset, example, settings)
    present = [source for key, source in listed.items() if key not in gone]
    digests, known = hear_sources(context, dataset, present, separate=settings.separate), dataset.sources
    unread = [each.key for each in present if each.key not in digests and each.key in known and known[each.key].clips]
    stand_ins = {key: stand_in(known[key], settings, listed.get(key)) for key in (*gone, *unread)}
    digests |= hear_gone(context, dataset, list(stand_ins.values()), absent) if stand_ins else {}
    sources = [stand_ins.get(key) or listed[key] for key in sorted(digests)]
    company = Company(lambda index: heard.load(digests[sources[index].key]), len(sources))
    casting = None
    if settings.voice and company.people:
        names = company.name(roster, _folder_names(company, sources).get)
        casting = _Casting(company, names, _targets(dataset, company, names, roster, settings.voice), settings)
        if settings.voice == MAIN == dataset.settings.voice and roster.target not in (None, casting.target_name):
            context.warn(
                f"{casting.target_name} now speaks most, and is kept in place of {roster.target}. "
                f"To keep the same person as before, give --voice {roster.target}."
            )
        roster.target = casting.target_name
    write_roster(dataset.root, roster)
    # Recordings are heard with and without --separate under different digests, and only those in use stay.
    heard.prune([Stored(digest, 0) for digest in (*digests.values(), *roster.examples)])
    return {source.key: list(_turns(company.runs(index), source, casting)) for index, source in enumerate(sources)}


def _hear_example(context: Context, dataset: Dataset, example: Path, settings: SliceSettings) -> list[str]:
    sources = list_sources(context, example, lambda folder: False).sources
    digests = sorted(hear_sources(context, dataset, sources, separate=settings.separate).values())
    if not any(len(recording_set(dataset.root).load(digest)) for digest in digests):
        why = next((f" ({source.problem})" for source in sources if source.problem), "")
        raise VcprepError(f"No voice can be heard in {example}{why}. Give --voice a few seconds of the person, alone.")
    return digests


def _folder_names(company: Company, sources: Sequence[Source]) -> dict[int, str]:
    """Someone who is most of a subfolder, and is hardly anywhere else, gets its name."""
    seconds: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(company.voices)))
    for index, source in enumerate(sources):
        if source.speaker != DEFAULT_SPEAKER:
            seconds[source.speaker] += company.seconds_in(index)
    return {
        chief: folder
        for folder, own in seconds.items()
        if own[chief := int(own.argmax())] > max(own.sum() / 2, 0.8 * company.seconds[chief])
    }


def _targets(dataset: Dataset, company: Company, names: Mapping[int, str], roster: Roster, voice: str) -> list[int]:
    """The numbers of the voices that are surely the one wanted, the chief of them first."""
    if voice in (MAIN, EACH):
        together = np.bincount(company.family, company.seconds, len(company.voices))
        return [max(company.people, key=lambda number: together[number])]
    if named := [number for number, name in names.items() if name == voice]:
        return named
    found = ", ".join(f"{names[number]} ({wording.span(company.seconds[number])})" for number in company.people[:10])
    heard = recording_set(dataset.root)
    if any(person.name == voice for person in roster.people) or not _is_path(voice):
        raise VcprepError(f"Nobody called {voice} is heard in these recordings. Give --voice one of: {found}.")
    if not roster.examples or heard.missing([Stored(digest, 0) for digest in roster.examples]):
        raise VcprepError(f"What was heard of the example {voice} is gone. Give --voice with an example again.")
    example = Company(lambda index: heard.load(roster.examples[index]), len(roster.examples))
    likeness = {number: company.voices[number].centre @ example.voices[example.people[0]].centre for number in names}
    if likeness[best := max(likeness, key=likeness.__getitem__)] < _LIKE_THE_EXAMPLE:
        raise VcprepError(
            f"Nobody in these recordings sounds like {voice}, so no clip was changed. Give a longer or cleaner "
            f"example, or --voice main, or one of those who were heard: {found}."
        )
    return [
        number
        for number in company.people
        if number == best or likeness[number] > max(_SURELY_THE_EXAMPLE, likeness[best] - 0.25)
    ]


def _is_path(voice: str) -> bool:
    """Of any system: the dataset may have been moved."""
    return "/" in voice or "\\" in voice


@dataclass(frozen=True)
class _Casting:
    company: Company
    names: Mapping[int, str]
    targets: list[int]
    settings: SliceSettings

    @property
    def target_name(self) -> str:
        return self.names[self.targets[0]]

    @property
    def speaker(self) -> str:
        """The target's. Clips that are left out have it too, so that one taken back is trained on as the target's."""
        is_named = self.settings.voice == EACH or not self.target_name.startswith(NUMBERED)
        return self.settings.speaker or (self.target_name if is_named else DEFAULT_SPEAKER)

    def turn(self, run: Run, start: float, end: float) -> Turn:
        family, target = self.company.family, self.targets[0]
        own = Turn(start, end, self.speaker, self.names.get(run.label), in_doubt=run.fits_poorly)
        if run.label in self.targets:
            return own
        if run.label >= 0 and family[run.label] in family[self.targets]:
            return replace(own, in_doubt=True)
        if run.label >= 0 and self.settings.voice == EACH:
            chief = int(family[run.label])
            return replace(own, speaker=self.names[chief], in_doubt=run.fits_poorly or chief != run.label)
        # The model often fails to know a speaker when they sing or whisper, so that is no sign of someone else.
        is_unclaimed = run.label == STRANGER or (run.label >= 0 and self.company.voices[family[run.label]].is_sung)
        if run.is_unusual and is_unclaimed and not self.company.voices[target].is_sung:
            return replace(own, in_doubt=True)
        return replace(own, is_wanted=False, in_doubt=False)


def _turns(runs: Iterator[Run], source: Source, casting: _Casting | None) -> Iterator[Turn]:
    last = None
    for run in runs:
        start, end = (round(source.start_s + frame / 100, 3) for frame in (run.start, run.end))
        turn = casting.turn(run, start, end) if casting else Turn(start, end)
        if last and start - last.end <= _LONGEST_PAUSE_S and replace(last, start=start, end=end) == turn:
            turn = replace(turn, start=last.start)
        elif last:
            yield last
        last = turn
    if last:
        yield last
