"""Track pitch for the clips that lack it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.audio.wav import read_clip
from vcprep.dataset.features import FeatureSet
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.models import pitch
from vcprep.runtime.context import Context
from vcprep.stages.features.fill import fill
from vcprep.stages.features.records import PitchRecord, pitch_set, pitch_sets


def ensure_pitch(context: Context, dataset: Dataset, clips: Sequence[Clip], tracker: str | None = None) -> int:
    """Track what is missing, and return the number of clips that needed it."""
    tracker = pitch.checked_tracker(tracker or dataset.choices.pitch)
    dataset.store_choices(replace(dataset.choices, pitch=tracker))
    store, *older = pitch_sets(dataset)
    changed = sum(_carry_over(context, dataset, clips, each) for each in older if each.folder.exists())
    make = partial(_track, tracker, dataset.audio_root, store)
    return changed + fill(context, dataset, store, clips, make, label="Pitch", bytes_per_second=1000)


def _carry_over(context: Context, dataset: Dataset, clips: Sequence[Clip], older: FeatureSet[PitchRecord]) -> int:
    """Copy an older version's tracks, redoing those that hum may have misled. Returns how many differ."""
    store = pitch_set(dataset)
    if not (todo := store.missing(clips)):
        return 0
    lacking = {clip.digest for clip in older.missing(todo)}
    todo = [clip for clip in todo if clip.digest not in lacking]
    make = partial(_copy_or_track, dataset.choices.pitch, dataset.audio_root, store, older)
    fill(context, dataset, store, todo, make, label="Checking pitch for hum", bytes_per_second=1000)
    return sum(not np.array_equal(older.load(clip.digest), store.load(clip.digest)) for clip in todo)


def _copy_or_track(
    tracker: str, root: Path, store: FeatureSet[PitchRecord], older: FeatureSet[PitchRecord], clip: Clip
) -> PitchRecord:
    mono = read_clip(root / clip.path, pitch.RATE_HZ)
    f0_hz = pitch.track(mono, tracker) if pitch.may_have_hum(mono) else older.load(clip.digest)
    return store.save(clip.digest, f0_hz, **asdict(pitch.statistics(f0_hz)))


def _track(tracker: str, root: Path, store: FeatureSet[PitchRecord], clip: Clip) -> PitchRecord:
    f0_hz = pitch.track(read_clip(root / clip.path, pitch.RATE_HZ), tracker)
    return store.save(clip.digest, f0_hz, **asdict(pitch.statistics(f0_hz)))
