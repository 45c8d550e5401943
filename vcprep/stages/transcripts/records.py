"""Where transcripts are kept, and what the manifest gets from them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from vcprep.dataset.features import FeatureSet, Stored
from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import Journal, read_record
from vcprep.dataset.manifest import Columns
from vcprep.runtime import files
from vcprep.runtime.names import slug

TextFrom = Literal["table", "subtitles", "model", "user"]


@dataclass(frozen=True)
class HeardWords(Stored):
    """What Whisper made of a clip. Its array has the times of the words."""

    words: list[str]
    confidence: float
    no_speech: float
    ran_on: bool
    other_language: str | None  # that the clip alone surely seems to be in


@dataclass
class TextRecord:
    id: str
    digest: str
    text: str | None = None
    language: str | None = None
    text_from: TextFrom | None = None
    text_doubt: str | None = None
    flags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Spoken:
    """A speaker's language, and what it was decided from."""

    language: str
    likelihood: float
    seconds: float


@dataclass
class Setup:
    """What `transcribe` was last told or found, which later commands keep to."""

    model: str | None = None
    model_key: str | None = None
    language: str | None = None  # --language
    speakers: dict[str, Spoken] = field(default_factory=dict)


def setup_file(dataset: Dataset) -> Path:
    return dataset.root / "records" / "transcribing.json"


def read_setup(dataset: Dataset) -> Setup:
    return read_record(setup_file(dataset), Setup)


def write_setup(dataset: Dataset, setup: Setup) -> None:
    if setup != read_setup(dataset):
        files.write_json(setup_file(dataset), setup)


def words_set(root: Path, model_key: str, language: str) -> FeatureSet[HeardWords]:
    return FeatureSet.made_by(root, "words", slug(model_key), slug(language), version=1, kind=HeardWords)


def texts_journal(dataset: Dataset) -> Journal[TextRecord]:
    return Journal(dataset.root / "records" / "texts.jsonl", TextRecord)


TEXT_COLUMNS = Columns(TextRecord, texts_journal, shared=("text", "language"))
