"""Where measurements and flags are kept, and what the manifest gets from them."""

from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset.features import FeatureSet, Stored
from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import Journal
from vcprep.dataset.manifest import Columns

VOICE, PICTURE = ".voice", ".jpg"


@dataclass(frozen=True)
class QualityRecord(Stored):
    snr_db: float
    bandwidth_hz: int
    pile_up: float


@dataclass
class FlagRecord:
    id: str
    digest: str
    flags: list[str]
    snr_db: float
    bandwidth_hz: int
    voice_distance: float | None
    duplicate_of: str | None = None


def quality_set(root: Path) -> FeatureSet[QualityRecord]:
    """Landmarks, with the figures in its journal. Voice frames and pictures lie beside them."""
    return FeatureSet.made_by(root, "quality", version=1, kind=QualityRecord, companions=(VOICE, PICTURE))


def flags_journal(dataset: Dataset) -> Journal[FlagRecord]:
    return Journal(dataset.root / "records" / "flags.jsonl", FlagRecord)


FLAG_COLUMNS = Columns(FlagRecord, flags_journal, blank={"flags": []})
