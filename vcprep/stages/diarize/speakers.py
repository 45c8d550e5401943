"""Find the speakers in a set of recordings, and label each recording's turns with them."""

from collections.abc import Callable, Iterator
from itertools import chain, count, pairwise
from typing import NamedTuple

import numpy as np

from vcprep.models.speaker import DIMENSIONS
from vcprep.stages.diarize.clustering import find_voices, fit
from vcprep.stages.diarize.labels import SEVERAL, STRANGER, label, mark_overlaps, reliability
from vcprep.stages.diarize.records import Person, Roster
from vcprep.stages.diarize.segmentation import lengths

NUMBERED = "person-"
_LONGEST_PAUSE = 100  # frames, within a turn
_REPLY_FRAMES = 200
_SAME_NAME_COSINE = 0.7
_POOR_FIT = 0.5
# The least likeness at which two voices may be one person: in another manner, and on another occasion.
_ACROSS_MANNERS, _ACROSS_OCCASIONS = 0.25, 0.4
_SHOUT_DB, _FAINT_DB = 6, 10


class SpeakerTurn(NamedTuple):
    """Consecutive segments with one label: the number of a voice, STRANGER or SEVERAL. Times are in 10 ms frames."""

    start: int
    end: int
    label: int
    frames: int  # of voice
    fits_poorly: bool
    is_unusual: bool  # sung with no band, or whispered


class Diarization:
    def __init__(self, load: Callable[[int], np.ndarray], recordings: int) -> None:
        """`load` gives a recording's segments, so that only one's are in memory at a time."""
        self._load = load
        self.voices = voices = find_voices(lambda: map(load, range(recordings)))
        self._labels = []
        self.seconds, self._replies = np.zeros(len(voices)), np.zeros((len(voices), len(voices)), int)
        for segments in map(load, range(recordings)):
            self._labels.append(labels := label(segments, voices))
            known, own = segments[labels >= 0], labels[labels >= 0]
            np.add.at(self.seconds, own, lengths(known) / 100)
            is_reply = (own[1:] != own[:-1]) & (known["start"][1:] - known["end"][:-1] < _REPLY_FRAMES)
            np.add.at(self._replies, (own[:-1][is_reply], own[1:][is_reply]), 1)
        people = [n for n, voice in enumerate(voices) if not voice.is_babble] or range(len(voices))
        self.people = sorted(
            people, key=lambda number: -self.seconds[number]
        )  # the numbers of voices, most heard first
        self.family = np.arange(len(voices))  # for each voice, the most heard of those that it may be one with
        for place, number in enumerate(self.people):
            likeness = {other: voices[number].centre @ voices[other].centre for other in self.people[:place]}
            if kin := [other for other, value in likeness.items() if self._may_be_one(number, other, value)]:
                self.family[number] = self.family[max(kin, key=likeness.__getitem__)]

    def _may_be_one(self, number: int, other: int, likeness: float) -> bool:
        if likeness < _ACROSS_MANNERS:
            return False
        one, two = self.voices[number], self.voices[other]
        if (one.is_sung, one.is_whispered) != (two.is_sung, two.is_whispered):
            return True
        # Two who answer each other are two, however alike they sound.
        converse = min(self._replies[number, other], self._replies[other, number]) >= (1 if likeness < 0.55 else 2)
        shouts = one.level_db > two.level_db + _SHOUT_DB
        return (shouts or not converse) if likeness >= _ACROSS_OCCASIONS else (shouts and not converse)

    def turns(self, recording: int) -> Iterator[SpeakerTurn]:
        """Yield a recording's turns in order. What is no one's voice, such as the chatter of a café, is left out."""
        segments, labels = self._load(recording), self._labels[recording].copy()
        mark_overlaps(segments, labels, self.voices, self.family)
        is_faint = (segments["rise_db"] < _FAINT_DB) | ((segments["music"] > 0.8) & (segments["singing"] > 0.15))
        is_voice = np.isin(labels, [*self.people, SEVERAL]) | ((labels == STRANGER) & ~is_faint)
        segments, labels = segments[is_voice], labels[is_voice]
        changes = (labels[1:] != labels[:-1]) | (segments["start"][1:] - segments["end"][:-1] > _LONGEST_PAUSE)
        for first, stop in pairwise([0, *np.flatnonzero(changes) + 1, len(labels)] if len(labels) else []):
            if turn := self._turn(segments[first:stop], int(labels[first])):
                yield turn

    def _turn(self, own: np.ndarray, number: int) -> SpeakerTurn | None:
        frames, sure = int(lengths(own).sum()), reliability(own)
        singing, music, periodic, rise_db = (
            float(np.average(own[name], weights=lengths(own))) for name in ("singing", "music", "periodic", "rise_db")
        )
        fits_poorly = number >= 0 and bool(fit(own, [self.voices[number]])[:, 0] @ sure < _POOR_FIT * sure @ sure)
        if fits_poorly and frames < 100 and (music > 0.15 or rise_db < _FAINT_DB):  # a blip in music or noise
            return None
        is_unusual = (singing > 0.5 and music < 0.5) or (periodic < 0.095 and frames > 60 and number == STRANGER)
        return SpeakerTurn(
            int(own["start"][0]), int(own["end"][-1]), number, frames, fits_poorly and frames >= 100, is_unusual
        )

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

    def seconds_in(self, recording: int) -> np.ndarray:
        """Return how long each voice speaks in one recording, as (voices,)."""
        labels, frames = self._labels[recording], lengths(self._load(recording))
        return np.bincount(labels[labels >= 0], frames[labels >= 0] / 100, len(self.voices))
