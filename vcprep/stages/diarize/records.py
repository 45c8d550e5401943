"""Where what was heard is kept: of recordings under `heard/`, and of clips as a feature set."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vcprep.dataset.features import FeatureSet, Stored
from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import read_record
from vcprep.runtime import files

HEARD = "heard"
_OWN_SOUND = re.compile(r"([0-9a-f]{20})\.(mp3|wav|json)")


@dataclass(frozen=True)
class HeardClip(Stored):
    music: float  # its mean probability
    sung_share: float  # of the voice
    voice_s: float
    voiceless_s: float  # of loud sound, away from any voice


@dataclass
class Person:
    name: str
    direction: list[float]  # of their embeddings


@dataclass
class Roster:
    """Everyone who was ever given a name in this dataset, so that they keep it."""

    people: list[Person] = field(default_factory=list)
    target: str | None = None  # whom --voice last kept
    examples: list[str] = field(default_factory=list)  # the digests of its example, as heard


def recording_set(root: Path) -> FeatureSet[Stored]:
    """The stretches of whole recordings. Unlike features, they cannot be made again without RAW."""
    return FeatureSet(root / HEARD / "stretches-1", Stored)


def clip_set(dataset: Dataset) -> FeatureSet[HeardClip]:
    """Where slicing has told people apart, the clips need no embeddings."""
    return FeatureSet.made_by(
        dataset.root, "heard", "events" if dataset.settings.voice else "voices", version=1, kind=HeardClip
    )


def uncleaned_path(digest: str) -> str:
    return f"{HEARD}/uncleaned/{digest}.mp3"


def vocals_path(digest: str) -> str:
    return f"{HEARD}/vocals/{digest}.wav"


def own_sounds(root: Path, kind: str) -> Iterator[tuple[str, Path]]:
    """(digest, path) of each file in `uncleaned` or `vocals` that may be removed."""
    for path in sorted((root / HEARD / kind).glob("*")):
        if (own := _OWN_SOUND.fullmatch(path.name)) and files.is_inside(path, root):
            yield own[1], path


def read_roster(root: Path) -> Roster:
    return read_record(root / "records" / "people.json", Roster)


def write_roster(root: Path, roster: Roster) -> None:
    if roster != read_roster(root):
        files.write_bytes(root / "records" / "people.json", files.json_line(roster), durable=True)
