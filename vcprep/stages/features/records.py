"""Where pitch and content are kept, and what the manifest gets from them."""

from dataclasses import dataclass

from vcprep.dataset.features import FeatureSet, Stored
from vcprep.dataset.folder import Dataset
from vcprep.dataset.manifest import Columns


@dataclass(frozen=True)
class PitchRecord(Stored):
    pitch_mean_hz: float | None
    pitch_median_hz: float | None
    pitch_spread_semitones: float | None
    voiced_share: float


def pitch_set(dataset: Dataset) -> FeatureSet[PitchRecord]:
    return FeatureSet.made_by(dataset.root, "pitch", dataset.choices.pitch, version=1, kind=PitchRecord)


def content_set(dataset: Dataset, encoder_key: str) -> FeatureSet[Stored]:
    return FeatureSet.made_by(dataset.root, "content", encoder_key, version=1, kind=Stored)


PITCH_COLUMNS = Columns(PitchRecord, lambda dataset: pitch_set(dataset).journal)
