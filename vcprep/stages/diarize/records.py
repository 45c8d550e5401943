"""Where segments and speakers' names are stored: a recording's segments under `heard/`, and a clip's as a feature."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from vcprep.dataset.features import FeatureSet, Stored
from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import read_record
from vcprep.runtime import files
from vcprep.stages.enhance.records import HEARD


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
    contenders: list[str] = field(default_factory=list)  # between whom --voice auto could not choose
    examples: list[str] = field(default_factory=list)  # the digests of its example's segments
    # The keys of the recordings that were cut before the segmentation model came. None until they are listed.
    earlier: list[str] | None = None


def segment_set(root: Path) -> FeatureSet[Stored]:
    """Return the store for the segments of whole recordings. Unlike features, they cannot be made again without RAW."""
    return FeatureSet(root / HEARD / "stretches-1", Stored)


def missing_segments(root: Path, digests: Iterable[str]) -> set[str]:
    """Return those of the digests whose segments are not stored, or are damaged."""
    return {each.digest for each in segment_set(root).missing([Stored(digest, 0) for digest in digests])}


def clip_set(dataset: Dataset) -> FeatureSet[HeardClip]:
    """Return the store for each clip's audio events and segments. After `--voice`, the segments are not needed."""
    contents, version = ("events", 1) if dataset.settings.voice else ("voices", 3)
    return FeatureSet.made_by(dataset.root, "heard", contents, version=version, kind=HeardClip)


def read_roster(root: Path) -> Roster:
    return read_record(root / "records" / "people.json", Roster)


def write_roster(root: Path, roster: Roster) -> None:
    if roster != read_roster(root):
        files.write_bytes(root / "records" / "people.json", files.json_line(roster), durable=True)
