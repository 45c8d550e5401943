"""The dataset's copy of the subtitles and transcripts beside its recordings, so that it can be moved without them."""

from dataclasses import dataclass

from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import Journal


@dataclass(frozen=True)
class Captions:
    source: str
    file: str
    stamp: str  # its size and time
    language: str | None  # as its name has it
    text: str = ""  # of the whole recording
    cues: list[tuple[float, float, str]] | None = None


def captions_journal(dataset: Dataset) -> Journal[Captions]:
    return Journal(dataset.root / "records" / "captions.jsonl", Captions)
