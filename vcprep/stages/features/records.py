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


def pitch_set(dataset: Dataset, version: int = 2) -> FeatureSet[PitchRecord]:
    """Version 1 took mains hum for a voice, and is otherwise the same."""
    return FeatureSet.made_by(dataset.root, "pitch", dataset.choices.pitch, version=version, kind=PitchRecord)


def latest_pitch_set(dataset: Dataset) -> FeatureSet[PitchRecord]:
    """For showing what is known, until `ensure_pitch` has carried an older one over."""
    return pitch_set(dataset) if pitch_set(dataset).folder.exists() else pitch_set(dataset, 1)


def content_set(dataset: Dataset, filed_as: str) -> FeatureSet[Stored]:
    return FeatureSet.made_by(dataset.root, "content", filed_as, version=1, kind=Stored)


PITCH_COLUMNS = Columns(PitchRecord, lambda dataset: latest_pitch_set(dataset).journal)
