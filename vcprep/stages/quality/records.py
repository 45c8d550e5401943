"""Where measurements and flags are kept, and what the manifest gets from them."""

from dataclasses import dataclass, field
from pathlib import Path

from vcprep.dataset.features import FeatureSet, Stored
from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import Journal
from vcprep.dataset.manifest import Columns

DOUBTFUL = "doubtful-text"  # the one flag that is not about the sound, and is raised by the transcripts
VOICE, PICTURE = ".voice", ".jpg"


@dataclass(frozen=True)
class QualityRecord(Stored):
    snr_db: float
    bandwidth_hz: int
    clipping: float  # above 0, it was clipped
    hum_db: float | None
    decay_db: float | None
    ripple_db: float
    shape_change_db: float


@dataclass
class FlagRecord:
    id: str
    digest: str
    flags: list[str]
    snr_db: float
    bandwidth_hz: int
    voice_distance: float | None
    duplicate_of: str | None = None


@dataclass(frozen=True)
class PersonHeard:
    name: str
    seconds: float  # of speech
    clip: str  # the id of one in which to hear them, from `start` to `end`
    start: float
    end: float


@dataclass(frozen=True)
class Survey:
    """What flagging found about the dataset as a whole."""

    people: list[PersonHeard] = field(default_factory=list)
    unheard: str | None = None  # why the pretrained models had no part in it
    songs: int = 0  # clips of singing over music


def survey_file(dataset: Dataset) -> Path:
    return dataset.root / "records" / "survey.json"


def quality_set(root: Path) -> FeatureSet[QualityRecord]:
    """Return the set of each clip's measurements, landmarks, voice frames and spectrogram picture."""
    return FeatureSet.made_by(root, "quality", version=4, kind=QualityRecord, companions=(VOICE, PICTURE))


def flags_journal(dataset: Dataset) -> Journal[FlagRecord]:
    return Journal(dataset.root / "records" / "flags.jsonl", FlagRecord)


FLAG_COLUMNS = Columns(FlagRecord, flags_journal, blank={"flags": []})
