"""The stages that make pitch and content features."""

from collections.abc import Iterator

from vcprep.dataset.features import all_feature_sets
from vcprep.models.hub import PRECISIONS, filed_as
from vcprep.pipeline.stages.slicing import SLICE
from vcprep.pipeline.stages.stage import Snapshot, Stage, StageStatus
from vcprep.runtime import wording
from vcprep.stages.features.pitch import ensure_pitch
from vcprep.stages.features.records import content_set, latest_pitch_set


def _status(now: Snapshot) -> Iterator[StageStatus]:
    dataset, choices, sounds = now.dataset, now.dataset.choices, len({clip.digest for clip in now.kept})
    precisions = ["fp32"] if choices.exact_features else PRECISIONS
    stores = [content_set(dataset, filed_as(key, each)) for each in precisions] if (key := choices.encoder_key) else []
    stores = stores or [store for store in all_feature_sets(dataset.root) if store.folder.name.startswith("content-")]
    content = sounds - min((len(store.missing(now.kept, now.read_until)) for store in stores), default=sounds)
    pitch = sounds - len(latest_pitch_set(dataset).missing(now.kept, now.read_until))
    detail = f"pitch for {pitch:,} and content for {content:,} of {wording.count(sounds, 'clip')}"
    yield StageStatus("done" if pitch == content == sounds > 0 else "stale" if content else "to do", detail)


PITCH = Stage("pitch", needs=[SLICE], run=ensure_pitch, results=latest_pitch_set)
FEATURES = Stage(
    "features", needs=[PITCH], makes={"features/": "pitch, measurements and other features in use"}, status=_status
)
