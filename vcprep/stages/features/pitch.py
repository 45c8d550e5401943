"""The pitch of every clip that lacks it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from vcprep.audio.wav import read_clip
from vcprep.dataset.features import FeatureSet
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.models import pitch
from vcprep.runtime.context import Context
from vcprep.stages.features.fill import fill
from vcprep.stages.features.records import PitchRecord, pitch_set


def ensure_pitch(context: Context, dataset: Dataset, clips: Sequence[Clip], tracker: str | None = None) -> int:
    """Returns the number of clips that needed work, as do the other `ensure_` functions."""
    tracker = pitch.checked_tracker(tracker or dataset.choices.pitch)
    dataset.store_choices(replace(dataset.choices, pitch=tracker))
    make = partial(_track, tracker, dataset.audio_root, store := pitch_set(dataset))
    return fill(context, dataset, store, clips, make, label="Pitch", bytes_per_second=1000)


def _track(tracker: str, root: Path, store: FeatureSet[PitchRecord], clip: Clip) -> PitchRecord:
    f0_hz = pitch.track(read_clip(root / clip.path, pitch.RATE_HZ), tracker)
    return store.save(clip.digest, f0_hz, **asdict(pitch.statistics(f0_hz)))
