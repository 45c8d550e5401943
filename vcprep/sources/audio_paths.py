"""Find a table's audio when its paths do not lead there: other tools keep it in a folder of their own."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vcprep.sources.source import MEDIA_SUFFIXES

_FOLDERS = ("", "wavs/", "clips/", "wav/", "audio/", "audios/", "../", "../wavs/")
_SUFFIXES = ("", ".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a")
_MOST_DROPPED = 12
_SAMPLES = 8


class Rule(NamedTuple):
    dropped: int  # leading folders, which were those of the machine that wrote the table
    folder: str
    suffix: str

    def apply(self, name: str) -> str:
        return self.folder + name.split("/", self.dropped)[-1] + self.suffix


def tidy(cell: str) -> str:
    return cell.strip().replace("\\", "/").removeprefix("./")


def _rules_that_find(folder: str, name: str) -> Iterator[Rule]:
    suffixes = ("",) if os.path.splitext(name)[1].lower() in MEDIA_SUFFIXES else _SUFFIXES
    is_local = not os.path.isabs(name) and os.path.isdir(os.path.join(folder, os.path.dirname(name)))
    for dropped in range(1 if is_local else min(name.count("/"), _MOST_DROPPED) + 1):
        for rule in (Rule(dropped, below, suffix) for below in _FOLDERS for suffix in suffixes):
            if os.path.isfile(os.path.join(folder, rule.apply(name))):
                yield rule


def names_audio(folder: str, cell: str) -> bool:
    name = tidy(cell)
    is_recording = os.path.splitext(name)[1].lower() in MEDIA_SUFFIXES and not name.startswith("#")
    return is_recording or (0 < len(name) < 1000 and any(_rules_that_find(folder, name)))


def find_rule(folder: str, names: Sequence[str]) -> Rule | None:
    """Find one rule for the whole table, if it finds more files than the paths do. So no namesake replaces a file."""
    distinct = list(dict.fromkeys(filter(None, names)))
    sample = distinct[:: max(1, len(distinct) // _SAMPLES)]

    def found(rule: Rule) -> int:
        return sum(os.path.isfile(os.path.join(folder, rule.apply(name))) for name in sample)

    if (as_written := found(Rule(0, "", ""))) == len(sample):
        return None
    rules = dict.fromkeys(rule for name in sample for rule in _rules_that_find(folder, name))
    for rule in sorted(rules, key=lambda rule: (-found(rule), rule.dropped)):
        if found(rule) > max(as_written, len(sample) / 3) and len({rule.apply(name) for name in distinct}) == len(
            distinct
        ):
            return rule
    return None
