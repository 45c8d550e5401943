"""Find the speakers in a set of recordings, and label each recording's turns with them."""

from collections.abc import Callable
from itertools import chain, count, pairwise

import numpy as np

from vcprep.models.speaker import DIMENSIONS
from vcprep.stages.diarize.clustering import Voice, change_odds, find_voices, fit, pooled_voice, reliability
from vcprep.stages.diarize.edges import SpeakerTurn, without_edges
from vcprep.stages.diarize.labels import OVERLAP, STRANGER, label
from vcprep.stages.diarize.overlap import SURE_OVERLAP, WHISPER_PERIODIC, mark_overlap
from vcprep.stages.diarize.records import Person, Roster
from vcprep.stages.diarize.segmentation import lengths

NUMBERED = "person-"
_LONGEST_PAUSE = 100  # frames, within a turn
_REPLY_FRAMES = 500
_SAME_NAME_COSINE = 0.7
_POOR_FIT, _NO_FIT = 0.5, 0.25
# The least similarity at which two voices may be one person: sung or whispered, on another occasion, and in turns.
_ACROSS_MANNERS, _ACROSS_OCCASIONS, _ACROSS_TURNS = 0.25, 0.4, 0.5
_ACROSS_TAKES = 0.62  # above this, even voices that take turns may be one person's
_NEVER_CHANGES_ODDS = -4
_SHOUT_DB, _FAINT_DB, _OTHER_CHANNEL_DB = 6, 10, 15
_CLEAR_LEAD = 1.5
_SECOND_PERSON_S = 0.7


class Diarization:
    """One person can have several voices, such as a whisper or another microphone. Those make a family."""

    def __init__(self, load: Callable[[int], np.ndarray], recordings: int) -> None:
        """`load` gives a recording's segments, so that only one's are in memory at a time."""
        self._load, self._labels = load, list[np.ndarray]()
        self.voices = voices = find_voices(map(load, range(recordings)))
        if not voices and (only := pooled_voice(map(load, range(recordings)))):  # too little to tell people apart
            voices.append(only)
        self.seconds = np.zeros(len(voices))
        self._replies, self._odds, self._in_one_group = np.zeros((3, len(voices), len(voices)))
        for segments in map(load, range(recordings)):
            self._labels.append(labels := label(segments, voices))
            self._count(segments, labels)
        people = [number for number, voice in enumerate(voices) if not voice.is_babble] or range(len(voices))
        self.people = sorted(people, key=lambda number: -self.seconds[number])  # numbers of voices, most heard first
        self.family = np.arange(len(voices))  # for each voice, the most heard of those that it may be one with
        centres = np.array([voice.centre for voice in voices]).reshape(-1, DIMENSIONS)
        self.similarity = centres @ centres.T
        for place, number in enumerate(self.people):
            known = self.people[:place]
            rivals = {self.family[other] for other in known if self.are_rivals(number, other)}
            if kin := [other for other in known if self.family[other] not in rivals and self._is_like(number, other)]:
                self.family[number] = self.family[max(kin, key=self.similarity[number].__getitem__)]

    def _count(self, segments: np.ndarray, labels: np.ndarray) -> None:
        """Add a recording to how long each voice speaks, and to how the voices meet."""
        is_known = (labels >= 0) & (segments["overlap"] < SURE_OVERLAP)
        np.add.at(self.seconds, labels[is_known], lengths(segments[is_known]) / 100)
        is_known &= segments["overlap"] == 0
        known, own = segments[is_known], labels[is_known]
        is_reply = (own[1:] != own[:-1]) & (known["start"][1:] - known["end"][:-1] < _REPLY_FRAMES)
        pairs = own[:-1][is_reply], own[1:][is_reply]
        np.add.at(self._replies, pairs, 1)
        for each in (pairs, pairs[::-1]):
            np.add.at(self._odds, each, change_odds(known)[is_reply])
        if len(present := np.unique(own)) > 2:
            self._in_one_group[np.ix_(present, present)] = 1

    def _is_like(self, number: int, other: int) -> bool:
        one, two = self.voices[number], self.voices[other]
        is_unusual = _differ_in_manner(one, two) or (_shouts(one, two) and not self._replies[number, other])
        return bool(self.similarity[number, other] >= (_ACROSS_MANNERS if is_unusual else _ACROSS_OCCASIONS))

    def are_rivals(self, number: int, other: int) -> bool:
        """Two voices that meet in a recording are two people however alike, unless something else explains them."""
        converse, odds = self._replies[number, other] and self._replies[other, number], self._odds[number, other]
        if not (converse or odds > 0 or self._in_one_group[number, other]):
            return False
        one, two = self.voices[number], self.voices[other]
        # One microphone makes two people more alike. Voices that are alike through two are one person's.
        channel_db = max(abs(one.treble_db - two.treble_db), abs(one.rise_db - two.rise_db))
        is_other_register = one.is_sung or _shouts(one, two)
        is_explained = channel_db > _OTHER_CHANNEL_DB or is_other_register or odds < _NEVER_CHANGES_ODDS
        if is_explained and self.similarity[number, other] >= _ACROSS_TURNS:
            return False
        return not _differ_in_manner(one, two)

    def is_surely_another(self, number: int, other: int) -> bool:
        """Whether the people of two voices differ beyond doubt: they sound unlike, or are heard to take turns."""
        own, others = (np.flatnonzero(self.family == self.family[each]) for each in (number, other))
        pairs = np.ix_(own, others)
        is_clear = self.similarity[pairs].max() < (_ACROSS_TAKES if self._odds[pairs].sum() > 0 else _ACROSS_OCCASIONS)
        return bool(self.family[number] != self.family[other] and is_clear)

    def speakers(self) -> dict[int, float]:
        """Return each person's seconds by the number of their chief voice, the most heard first."""
        seconds = np.bincount(self.family, self.seconds, len(self.voices))
        chiefs = [number for number in self.people if self.family[number] == number]
        return {number: float(seconds[number]) for number in sorted(chiefs, key=lambda number: -seconds[number])}

    def contenders(self) -> list[int]:
        """Return the main speaker, and then everyone who is surely another and speaks nearly as much."""
        seconds = self.speakers()
        main = list(seconds)[:1]
        return main + [
            number
            for number, own in seconds.items()
            if _CLEAR_LEAD * own > seconds[main[0]] and self.is_surely_another(number, main[0])
        ]

    def is_conversation(self, recording: int) -> bool:
        """Whether a second person is surely in a recording: heard alone, or speaking at the same time."""
        segments, seconds = self._load(recording), self.seconds_in(recording)
        others_s = sum(seconds[each] for each in self.people if self.is_surely_another(each, int(seconds.argmax())))
        return bool(others_s + lengths(segments[segments["overlap"] >= SURE_OVERLAP]).sum() / 100 >= _SECOND_PERSON_S)

    def seconds_in(self, recording: int) -> np.ndarray:
        """Return how long each voice speaks in one recording, as (voices,)."""
        labels, frames = self._labels[recording], lengths(self._load(recording))
        return np.bincount(labels[labels >= 0], frames[labels >= 0] / 100, len(self.voices))

    def turns(self, recording: int, *, strict: bool = False) -> list[SpeakerTurn]:
        """Return a recording's turns in order. What is no one's voice, such as the chatter of a café, is left out.

        When `strict`, more of what is doubtful counts as OVERLAP.
        """
        segments = self._load(recording)
        labels = mark_overlap(segments, self._labels[recording], self.voices, self.family, strict=strict)
        is_faint = (segments["rise_db"] < _FAINT_DB) | ((segments["music"] > 0.8) & (segments["singing"] > 0.15))
        is_voice = (
            np.isin(labels, self.people)
            | ((labels < 0) & ~is_faint)
            | ((labels == OVERLAP) & (segments["overlap"] >= SURE_OVERLAP))
        )
        segments, labels = segments[is_voice], labels[is_voice]
        changes = (labels[1:] != labels[:-1]) | (segments["start"][1:] - segments["end"][:-1] > _LONGEST_PAUSE)
        bounds = pairwise([0, *np.flatnonzero(changes) + 1, len(labels)] if len(labels) else [])
        turns = (self._turn(segments[first:stop], int(labels[first])) for first, stop in bounds)
        return without_edges(list(filter(None, turns)), self.family, strict=strict)

    def _turn(self, own: np.ndarray, number: int) -> SpeakerTurn | None:
        frames, sure = int(lengths(own).sum()), reliability(own)
        turn = SpeakerTurn(int(own["start"][0]), int(own["end"][-1]), number, frames)
        if number == OVERLAP:
            return turn
        singing, music, periodic, rise_db = (
            float(np.average(own[name], weights=lengths(own))) for name in ("singing", "music", "periodic", "rise_db")
        )
        if number == STRANGER:
            is_speech = lengths(own)[own["local_speaker"].any(1)].sum() >= 100
            fits_poorly = is_speech and (sure @ fit(own, self.voices)).max(initial=0) < _NO_FIT * sure @ sure
        else:
            fits_poorly = sure @ fit(own, [self.voices[number]])[:, 0] < _POOR_FIT * sure @ sure
            if fits_poorly and frames < 100 and (music > 0.15 or rise_db < _FAINT_DB):  # a blip in music or noise
                return None
        is_unusual = (singing > 0.5 and music < 0.5) or (
            periodic < WHISPER_PERIODIC and frames > 60 and number == STRANGER
        )
        return turn._replace(fits_poorly=bool(fits_poorly and frames >= 100), is_unusual=is_unusual)

    def name(self, roster: Roster, suggest: Callable[[int], str | None] = lambda number: None) -> dict[int, str]:
        """Return each speaker's name by the number of their voice. New names are added to `roster`."""
        known = [person for person in roster.people if len(person.direction) == DIMENSIONS]
        directions = np.array([person.direction for person in known]).reshape(-1, DIMENSIONS)
        names, taken = dict[int, str](), {person.name for person in roster.people}
        for number in self.people:
            own = self.voices[number].mean / np.linalg.norm(self.voices[number].mean)
            if len(known) and (cosines := directions @ own).max() > _SAME_NAME_COSINE:
                names[number] = known[nearest := int(cosines.argmax())].name
                directions[nearest] = 0
                continue
            choices = chain([suggest(number)], (f"{NUMBERED}{n}" for n in count(1)))
            names[number] = next(name for name in choices if name and name not in taken)
            taken.add(names[number])
            roster.people.append(Person(names[number], own.round(3).tolist()))
        return names


def _differ_in_manner(one: Voice, two: Voice) -> bool:
    """A far microphone makes all voices less periodic, so a whisper must also be much less so than the other."""
    breathy, clear = sorted((one, two), key=lambda voice: voice.periodic)
    return one.is_sung != two.is_sung or (breathy.is_whispered and clear.periodic > 1.6 * breathy.periodic)


def _shouts(one: Voice, two: Voice) -> bool:
    return one.level_db > two.level_db + _SHOUT_DB
