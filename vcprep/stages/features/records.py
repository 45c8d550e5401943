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


def pitch_set(dataset: Dataset, version: int = 3) -> FeatureSet[PitchRecord]:
    """Version 1 took mains hum for a voice, and version 2 a steady note for hum. They are otherwise the same."""
    return FeatureSet.made_by(dataset.root, "pitch", dataset.choices.pitch, version=version, kind=PitchRecord)


def pitch_sets(dataset: Dataset) -> list[FeatureSet[PitchRecord]]:
    """Return the pitch sets of every version, the newest first."""
    return [pitch_set(dataset, version) for version in (3, 2, 1)]


def latest_pitch_set(dataset: Dataset) -> FeatureSet[PitchRecord]:
    """Return the newest pitch set that exists, which is an old one until `ensure_pitch` has run."""
    return next((each for each in pitch_sets(dataset) if each.folder.exists()), pitch_set(dataset))


def content_set(dataset: Dataset, filed_as: str) -> FeatureSet[Stored]:
    return FeatureSet.made_by(dataset.root, "content", filed_as, version=1, kind=Stored)


PITCH_COLUMNS = Columns(PitchRecord, lambda dataset: latest_pitch_set(dataset).journal)
