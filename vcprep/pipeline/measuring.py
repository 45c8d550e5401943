"""`features` and `stats`."""

from functools import cache
from pathlib import Path

from vcprep import console
from vcprep.dataset.decisions import kept_clips
from vcprep.errors import UsageError
from vcprep.extraction import stage
from vcprep.extraction.stats import StatsResult, measure_corpus
from vcprep.machine.devices import Device, choose_device
from vcprep.parallel.executor import Workers
from vcprep.pipeline import StrPath
from vcprep.pipeline.clips import open_sliced
from vcprep.slicing.sources import list_sources


def features(
    dataset: StrPath | None = None,
    *,
    only: str | None = None,
    pitch: str | None = None,
    encoder: StrPath | None = None,
    device: str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
) -> stage.FeaturesResult:
    """Extract pitch and content features for the kept clips that lack them."""
    if only not in (None, "pitch", "content"):
        raise UsageError(f"--only must be pitch or content, not {only!r}.")
    workers = Workers(jobs, cluster)
    with open_sliced(dataset, workers) as opened:
        clips = kept_clips(opened)
        pitched = stage.ensure_pitch(opened, clips, workers, pitch) if only != "content" else 0
        encoded = 0
        if only != "pitch":
            source = stage.dataset_encoder(opened, str(encoder) if encoder else None)
            encoded = stage.ensure_content(opened, clips, workers, source, device_picker(device, workers))
    return stage.FeaturesResult(clips=len(clips), pitch_computed=pitched, content_computed=encoded)


def device_picker(requested: str | None, workers: Workers) -> stage.PickDevice:
    from vcprep.diagnosis.machine_rules import WRONG_TORCH, examine_machine
    from vcprep.machine.probe import probe_machine

    @cache
    def pick() -> Device | None:
        if requested == "cpu":
            return Device("cpu", (), "The CPU was asked for.")
        if workers.cluster:
            return None
        machine = probe_machine()
        for finding in examine_machine(machine):
            if finding.id in WRONG_TORCH:
                console.say(str(finding))
        return choose_device(machine, requested)

    return pick


def stats(
    raw: StrPath,
    *,
    output: StrPath = "stats.csv",
    pitch: str = "swiftf0",
    jobs: int | None = None,
    cluster: str | None = None,
) -> StatsResult:
    """Write a table of duration, loudness and pitch for each file of a corpus, copying no audio."""
    return measure_corpus(Path(raw), list_sources(Path(raw)).sources, Path(output), pitch, Workers(jobs, cluster))
