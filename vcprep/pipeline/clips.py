"""`slice`, and opening a dataset whose clips can be relied on."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vcprep import console
from vcprep.dataset.decisions import settle_missing
from vcprep.dataset.folder import Dataset, find_dataset
from vcprep.dataset.manifest import working_on
from vcprep.dataset.records import SliceSettings
from vcprep.errors import VcprepError
from vcprep.parallel.executor import Workers
from vcprep.pipeline import StrPath
from vcprep.shell import shown
from vcprep.slicing.sources import list_sources
from vcprep.slicing.stage import slice_dataset, unfinished_raw
from vcprep.slicing.summary import SliceResult, summarise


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
) -> SliceResult:
    """Cut the recordings in `raw` into clips in the dataset `out`. A setting left as None stays as it was."""
    raw, out = Path(raw), Path(out)
    given: dict[str, Any] = {
        "max_seconds": max_seconds,
        "sample_rate": sample_rate,
        "lufs": lufs,
        "normalize": normalize,
    }
    given = {name: value for name, value in given.items() if value is not None}
    if speaker is not None:
        given["speaker"] = speaker.strip() or None
    SliceSettings(**given)  # refuse bad values before anything is made
    workers = Workers(jobs, cluster)
    if raw.is_dir() and out.resolve().is_relative_to(raw.resolve()):
        raise VcprepError(f"OUT ({out}) is inside RAW ({raw}), which vcprep only reads. Choose an OUT beside it.")
    if raw.resolve().is_relative_to(out.resolve()) and raw.exists():
        raise VcprepError(f"RAW ({raw}) is inside OUT ({out}). Give the dataset a new folder of its own.")
    listing = list_sources(raw)
    Dataset.create(out)
    with working_on(out) as dataset:
        settings = dataclasses.replace(dataset.settings, **given)
        usual = dataclasses.asdict(SliceSettings())
        for name, value in dataclasses.asdict(settings).items():
            if name not in given and value != usual[name]:
                console.say(f"Keeping this dataset's --{name.replace('_', '-')} {value}.")
        sliced = slice_dataset(
            dataset, raw, listing, settings, workers, rebuild_missing=rebuild_missing, replace=replace
        )
        result = summarise(dataset, sliced, len(listing.passed_over))
        if not dataset.clips():
            raise VcprepError(f"Nothing in {raw} was usable. Give recordings that hold a voice.\n{result}")
    if strict and result.problems:
        raise VcprepError(f"--strict was given, and not every file could be used in full.\n{result}")
    return result


@contextmanager
def open_sliced(given: StrPath | None, workers: Workers) -> Iterator[Dataset]:
    """Hold a dataset, having finished any interrupted slicing and accounted for missing clips."""
    with working_on(find_dataset(given)) as dataset:
        if raw := unfinished_raw(dataset):
            if not raw.exists():
                raise VcprepError(
                    f"Slicing {raw} was interrupted, and it is no longer there. "
                    f"Finish it with: vcprep slice RAW {shown([dataset.root])}"
                )
            console.say(f"Finishing the interrupted slicing of {raw}.")
            slice_dataset(dataset, raw, list_sources(raw), dataset.settings, workers)
        if not dataset.clips():
            raise VcprepError(f"{dataset.root} has no clips. Add some with: vcprep slice RAW {shown([dataset.root])}")
        settle_missing(dataset)
        yield dataset
