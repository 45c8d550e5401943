"""Sort recordings into one group for each speaker, where their folders or names agree with the voices in them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from vcprep.sources.source import DEFAULT_SPEAKER, Source
from vcprep.stages.diarize.speakers import Diarization

Load = Callable[[int], np.ndarray]  # a recording's segments, by its index
# The similarity at which two groups have the same voice. Among many people, some are alike by chance.
_SAME_VOICE, _SAME_AMONG_MANY, _MANY = 0.65, 0.85, 12
_JOINING_SHARE = 0.25  # of a group's speech: one group's main speaker is more than a guest in the other
_PURE_SHARE = 0.85
_LEAST_FILES, _NAMED_SHARE, _NAME_PARTS = 3, 0.9, 3
_MANNERS = re.compile(r"(?i)angry|calm|fear|happy|laugh|loud|neutral|normal|sad|scream|shout|sing|soft|whisper|yell")


@dataclass(frozen=True)
class Group:
    name: str
    indexes: list[int]  # of its recordings, in the order that `diarization` has them
    diarization: Diarization

    @staticmethod
    def of(name: str, indexes: list[int], load: Load) -> "Group":
        return Group(name, indexes, Diarization(lambda index: load(indexes[index]), len(indexes)))

    @property
    def main(self) -> int:
        return next(iter(self.diarization.speakers()))

    @property
    def is_one_person(self) -> bool:
        """Whispering and singing do not count against that: the speaker model cannot tell whose they are."""
        found = self.diarization
        usual = [
            s for n, s in found.speakers().items() if not (found.voices[n].is_whispered or found.voices[n].is_sung)
        ]
        return bool(usual) and usual[0] >= _PURE_SHARE * sum(usual)


def by_folder(sources: Sequence[Source], load: Load, *, joins: bool) -> list[Group]:
    """Return a group for each subfolder, or each speaker of a table. `joins` unites subfolders that share a voice."""
    groups = _grouped([source.speaker for source in sources], load)
    return _joined(groups, load) if joins and all(source.columns is None for source in sources) else groups


def by_name(sources: Sequence[Source], load: Load) -> list[Group] | None:
    """Return a group for each name, as in `ann_001.ogg`, if each name has a voice of its own."""
    for names in name_partitions([source.name for source in sources]):
        groups = _grouped(names, load)
        if all(group.is_one_person for group in groups if group.name != DEFAULT_SPEAKER) and (
            len(groups := _joined(groups, load)) > 1
        ):
            return groups
    return None


def name_partitions(paths: Sequence[str]) -> Iterator[list[str]]:
    """Yield a name for each file, for each part of the file names that could be a speaker's."""
    parts = [re.findall(r"[^\W_]+", re.sub(r"\d+$", "", PurePosixPath(path).stem)) for path in paths]
    for place in range(_NAME_PARTS):
        names = [own[place].casefold() if place < len(own) else "" for own in parts]
        unique, counts = np.unique(names, return_counts=True)
        common = {str(name) for name in unique[counts >= _LEAST_FILES] if name}
        covers = sum(name in common for name in names) >= _NAMED_SHARE * len(names)
        if len(common) > 1 and covers and not any(map(_MANNERS.fullmatch, common)):
            yield [name if name in common else DEFAULT_SPEAKER for name in names]


def _grouped(names: Sequence[str], load: Load) -> list[Group]:
    indexes = defaultdict(list)
    for index, name in enumerate(names):
        indexes[name].append(index)
    return [Group.of(name, indexes[name], load) for name in sorted(indexes)]


def _joined(groups: Sequence[Group], load: Load) -> list[Group]:
    """Unite each group with those whose main speaker has a good share of it. A united group takes the first name."""
    voiced = [group for group in groups if group.diarization.people]
    if len(voiced) < 2:
        return list(groups)
    mains = np.array([group.diarization.voices[group.main].centre for group in voiced])
    least, sets = _SAME_VOICE if len(voiced) <= _MANY else _SAME_AMONG_MANY, np.arange(len(voiced))
    for at, group in enumerate(voiced):
        found = group.diarization
        shared_s = found.seconds @ (np.array([voice.centre for voice in found.voices]) @ mains.T > least)
        linked = np.isin(sets, sets[[at, *np.flatnonzero(shared_s > _JOINING_SHARE * found.seconds.sum())]])
        sets[linked] = sets[linked].min()
    united = []
    for first in np.unique(sets):
        own = [voiced[at] for at in np.flatnonzero(sets == first)]
        name = DEFAULT_SPEAKER if len(own) == len(voiced) else own[0].name
        united.append(Group.of(name, sorted(i for each in own for i in each.indexes), load) if own[1:] else own[0])
    return united + [group for group in groups if not group.diarization.people]
