"""`slice`."""

import dataclasses
import threading
from pathlib import Path

from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.dataset.records import SliceSettings
from vcprep.errors import VcprepError
from vcprep.pipeline import StrPath
from vcprep.pipeline.session import begin, slicing
from vcprep.runtime.events import Listener
from vcprep.runtime.options import gather, given_for
from vcprep.sources.listing import list_sources
from vcprep.stages.slicing.stage import SliceOptions, slice_dataset
from vcprep.stages.slicing.summary import SliceResult, summarise


def slice(
    raw: StrPath,
    out: StrPath,
    *,
    max_seconds: float | None = None,
    sample_rate: int | None = None,
    lufs: float | None = None,
    normalize: str | None = None,
    speaker: str | None = None,
    strict: bool = False,
    rebuild_missing: bool = False,
    replace: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> SliceResult:
    """Cut the recordings in `raw` into clips in the dataset `out`. A setting left as None stays as it was."""
    arguments = dict(locals())
    context, options, given = begin(arguments), gather(SliceOptions, arguments), given_for(SliceSettings, arguments)
    if speaker is not None:
        given["speaker"] = speaker.strip() or None
    SliceSettings(**given)  # refuse bad values before anything is made
    raw, out = Path(raw), Path(out)
    if raw.is_dir() and out.resolve().is_relative_to(raw.resolve()):
        raise VcprepError(f"OUT ({out}) is inside RAW ({raw}), which vcprep only reads. Choose an OUT beside it.")
    if raw.resolve().is_relative_to(out.resolve()) and raw.exists():
        raise VcprepError(f"RAW ({raw}) is inside OUT ({out}). Give the dataset a new folder of its own.")
    listing = list_sources(context, raw, is_dataset)
    Dataset.create(out)
    with slicing(context, out) as dataset:
        settings = dataclasses.replace(dataset.settings, **given)
        usual = dataclasses.asdict(SliceSettings())
        for name, value in dataclasses.asdict(settings).items():
            if name not in given and value != usual[name]:
                context.say(f"Keeping this dataset's --{name.replace('_', '-')} {value}.")
        sliced = slice_dataset(context, dataset, raw, listing, settings, options)
        result = summarise(dataset, sliced, len(listing.passed_over))
        if not dataset.clips():
            raise VcprepError(f"Nothing in {raw} was usable. Give recordings that hold a voice.\n{result}")
    if strict and result.problems:
        raise VcprepError(f"--strict was given, and not every file could be used in full.\n{result}")
    return result
