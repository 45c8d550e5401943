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
Check = Literal["agrees", "differs", "unclear"]


@dataclass(frozen=True)
class HeardWords(Stored):
    """Whisper's stored transcription of a clip. Its array has the times of the words."""

    words: list[str]
    confidence: float
    no_speech: float
    ran_on: bool
    other_language: str | None  # that the clip alone surely seems to be in
    in_words: str = ""  # heard again with no digits or symbols allowed, if `words` has any
    missed: bool = False  # a stretch of it, heard alone, has words that `words` lacks
    guessed: bool = False  # the model does not know the language, and took it for another

    @property
    def text(self) -> str:
        return "".join(self.words).strip()


@dataclass
class TextRecord:
    id: str
    digest: str
    text: str | None = None
    language: str | None = None
    text_from: TextFrom | None = None
    text_doubt: str | None = None
    text_check: Check | None = None  # of the text that a table or subtitles gave, against the sound
    text_spoken: str | None = None  # with figures, symbols and abbreviations in words, if `text` has any
    flags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DetectedLanguage:
    """A speaker's language, and what it was decided from."""

    language: str
    likelihood: float
    seconds: float


@dataclass
class Setup:
    """The model and languages of the last `transcribe`, which later commands keep to."""

    model: str | None = None
    model_key: str | None = None
    language: str | None = None  # --language
    speakers: dict[str, DetectedLanguage] = field(default_factory=dict)
    misses_silence: bool = False  # as in `WhisperSource`
    lacks_model: bool = False  # it was needed, and could not be had


@dataclass(frozen=True)
class Timing:
    """A time in a subtitle file is `offset_s + rate * time` in its recording."""

    source: str
    file: str
    stamp: str  # of the file
    basis: str  # a fingerprint of the clips and the model that it was found with
    offset_s: float = 0.0
    rate: float = 1.0


def setup_file(dataset: Dataset) -> Path:
    return dataset.root / "records" / "transcribing.json"


def read_setup(dataset: Dataset) -> Setup:
    return read_record(setup_file(dataset), Setup)


def write_setup(dataset: Dataset, setup: Setup) -> None:
    if setup != read_setup(dataset):
        files.write_json(setup_file(dataset), setup)


def words_set(root: Path, model_key: str, language: str, version: int = 2) -> FeatureSet[HeardWords]:
    """Open the stored transcriptions. Version 1 lacks `in_words` and `missed`, and is used until a clip is redone."""
    return FeatureSet.made_by(root, "words", slug(model_key), slug(language), version=version, kind=HeardWords)


def timings_journal(dataset: Dataset) -> Journal[Timing]:
    return Journal(dataset.root / "records" / "timings.jsonl", Timing)


def texts_journal(dataset: Dataset) -> Journal[TextRecord]:
    return Journal(dataset.root / "records" / "texts.jsonl", TextRecord)


TEXT_COLUMNS = Columns(TextRecord, texts_journal, shared=("text", "language"))
