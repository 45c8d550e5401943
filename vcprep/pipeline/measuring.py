"""`features` and `stats`."""

import threading
from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import is_dataset
from vcprep.errors import UsageError
from vcprep.pipeline.session import begin, working_on, writing
from vcprep.runtime import StrPath, wording
from vcprep.runtime.events import Listener
from vcprep.sources.listing import list_sources
from vcprep.stages.features.content import dataset_encoder, ensure_content
from vcprep.stages.features.pitch import ensure_pitch
from vcprep.stages.features.precision import checked_precision
from vcprep.stages.stats import StatsResult, measure_corpus


@dataclass(frozen=True, kw_only=True)
class FeaturesResult:
    clips: int
    pitch_computed: int
    content_computed: int

    def __str__(self) -> str:
        return (
            f"Features for {wording.count(self.clips, 'clip')} are up to date "
            f"(computed now: pitch for {self.pitch_computed:,}, content for {self.content_computed:,})."
        )


def features(
    dataset: StrPath | None = None,
    *,
    only: str | None = None,
    pitch: str | None = None,
    encoder: StrPath | None = None,
    precision: str | None = None,
    device: str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> FeaturesResult:
    """Extract pitch and content features for the kept clips that lack them."""
    if only not in (None, "pitch", "content"):
        raise UsageError(f"--only must be pitch or content, not {only!r}.")
    context, precision = (
        begin(on_event, cancel, device=device, jobs=jobs, cluster=cluster),
        checked_precision(precision),
    )
    with working_on(context, dataset) as opened:
        clips, pitched, encoded = kept_clips(opened), 0, 0
        if only != "content":
            with writing(context, opened):
                pitched = ensure_pitch(context, opened, clips, pitch)
        if only != "pitch":
            source = dataset_encoder(context, opened, str(encoder) if encoder else None)
            encoded = ensure_content(context, opened, clips, source, precision)
    return FeaturesResult(clips=len(clips), pitch_computed=pitched, content_computed=encoded)


def stats(
    raw: StrPath,
    *,
    output: StrPath = "stats.csv",
    pitch: str = "swiftf0",
    jobs: int | None = None,
    cluster: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> StatsResult:
    """Write a table of duration, loudness and pitch for each file of a corpus, copying no audio."""
    context = begin(on_event, cancel, jobs=jobs, cluster=cluster)
    listing = list_sources(context, Path(raw), is_dataset)
    for note in listing.notes():
        context.say(note)
    return measure_corpus(context, Path(raw), listing.sources, Path(output), pitch)
