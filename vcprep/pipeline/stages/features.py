"""The stages that make pitch and content features."""

from collections.abc import Iterator
from typing import Any

from vcprep.dataset.features import FeatureSet, all_feature_sets
from vcprep.models.hub import PRECISIONS, filed_as
from vcprep.pipeline.stages.slicing import SLICE
from vcprep.pipeline.stages.stage import Snapshot, Stage, StageStatus
from vcprep.runtime import wording
from vcprep.stages.features.pitch import ensure_pitch
from vcprep.stages.features.records import content_set, latest_pitch_set


def _status(now: Snapshot) -> Iterator[StageStatus]:
    dataset, choices = now.dataset, now.dataset.choices
    precisions = ["fp32"] if choices.exact_features else PRECISIONS
    stores = [content_set(dataset, filed_as(key, each)) for each in precisions] if (key := choices.encoder_key) else []
    stores = stores or [store for store in all_feature_sets(dataset.root) if store.folder.name.startswith("content-")]

    def lacking(store: FeatureSet[Any]) -> set[str]:
        return {clip.digest for clip in store.missing(now.kept, now.read_until)}

    sounds = {clip.digest for clip in now.kept}
    no_content = min(map(lacking, stores), key=len, default=sounds)
    due = no_content | lacking(latest_pitch_set(dataset))
    ready = sum(clip.digest not in due for clip in now.kept)
    detail = f"{ready:,} of {wording.count(len(now.kept), 'kept clip')} measured for training"
    if sounds and not due:
        yield StageStatus("done", detail)
    else:
        yield StageStatus("stale" if sounds - no_content else "to do", f"{detail}, which does that by itself")


PITCH = Stage("pitch", needs=[SLICE], run=ensure_pitch, results=latest_pitch_set)
FEATURES = Stage("features", needs=[PITCH], makes={"features/": "pitch and other measurements in use"}, status=_status)
