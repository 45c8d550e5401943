"""The `slice` command: check its arguments, lock the dataset, slice, and sum up."""

import dataclasses
import os
import threading
from pathlib import Path, PureWindowsPath
from typing import Any

from vcprep.dataset.captions import captions_journal
from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.dataset.records import ALL, EACH, MAIN, SliceSettings
from vcprep.errors import UsageError, VcprepError
from vcprep.pipeline.session import begin, slicing
from vcprep.runtime import StrPath
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.sources.listing import Listing, list_sources, merged_folders
from vcprep.stages.slicing.captions import take_in_captions
from vcprep.stages.slicing.changes import SliceOptions
from vcprep.stages.slicing.gone import list_or_nothing
from vcprep.stages.slicing.recording import fetch_models
from vcprep.stages.slicing.stage import slice_dataset
from vcprep.stages.slicing.summary import SliceResult, summarise
from vcprep.stages.transcripts.records import texts_journal


def slice(
    raw: StrPath,
    out: StrPath,
    *,
    max_seconds: float | None = None,
    sample_rate: int | None = None,
    lufs: float | None = None,
    normalize: str | None = None,
    speaker: str | None = None,
    voice: StrPath | None = None,
    clean: bool | None = None,
    separate: bool | None = None,
    sentences: bool | None = None,
    track: int | str | None = None,
    strict: bool = False,
    rebuild_missing: bool = False,
    replace: bool = False,
    device: str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> SliceResult:
    """Cut the recordings in `raw` into clips in the dataset `out`. A setting left as None stays as it was.

    `voice` is "main", "each", "all", the name of a person who was found, or an example: a recording or a folder.
    `track` counts from 1; "auto" lets vcprep choose again.
    """
    context, raw, out = begin(on_event, cancel, device=device, jobs=jobs, cluster=cluster), Path(raw), Path(out)
    settable = {"max_seconds": max_seconds, "sample_rate": sample_rate, "lufs": lufs, "normalize": normalize}
    settable |= {"clean": clean, "separate": separate, "sentences": sentences, "track": track}
    given: dict[str, Any] = {name: value for name, value in settable.items() if value is not None}
    if speaker is not None:
        given["speaker"] = speaker.strip() or None
    example = None
    if voice is not None:
        given["voice"], example = _read_voice(voice, out)
    options = SliceOptions(rebuild_missing=rebuild_missing, replace=replace, example=example)
    asked = SliceSettings(**given)  # refuse bad values before anything is made
    if os.path.isdir(raw) and out.resolve().is_relative_to(raw.resolve()):
        raise VcprepError(f"OUT ({out}) is inside RAW ({raw}), which vcprep only reads. Choose an OUT beside it.")
    if raw.resolve().is_relative_to(out.resolve()) and os.path.exists(raw):
        raise VcprepError(f"RAW ({raw}) is inside OUT ({out}). Give the dataset a new folder of its own.")
    listing = (
        list_or_nothing(context, Dataset(out), raw, says_why=True)
        if _may_be_gone(raw, out, options)
        else list_sources(context, raw, is_dataset)
    )
    fetch_models(context, asked, to_diarize=True)
    Dataset.create(out)
    with slicing(context, out) as dataset:
        settings = dataclasses.replace(dataset.settings, **given)
        usual = dataclasses.asdict(SliceSettings())
        for name, value in dataclasses.asdict(settings).items():
            if name not in given and value != usual[name]:
                context.say(f"Keeping this dataset's --{name.replace('_', '-')}{'' if value is True else f' {value}'}.")
        if texts_journal(dataset).path.exists():
            from vcprep.stages.transcripts.sheet import take_in_sheet

            take_in_sheet(context, dataset, strict=False)  # while the clips that it names are there
        sliced = slice_dataset(context, dataset, raw, listing, settings, options)
        _keep_texts(context, dataset, listing, may_lie_beside=bool(listing.passed_over) or not os.path.isdir(raw))
        by_folders = os.path.isdir(raw) and not (settings.speaker or settings.voice)
        merged = merged_folders(raw, listing.sources) if by_folders else None
        result = summarise(dataset, sliced, len(listing.passed_over), [*listing.notes(), *filter(None, [merged])])
        if dataset.clips() and all(clip.left_out_as for clip in dataset.clips()) and not result.clips:
            raise VcprepError(
                f"No voice could be heard in {raw}. To keep it all, add --voice all --no-clean.\n{result}"
            )
        if not dataset.clips():
            raise VcprepError(f"Nothing in {raw} was usable. Give recordings that hold a voice.\n{result}")
    if strict and result.problems:
        raise VcprepError(f"--strict was given, and not every file could be used in full.\n{result}")
    return result


def _may_be_gone(raw: Path, out: Path, options: SliceOptions) -> bool:
    """Whether the dataset can go on from its clips. A RAW that it never had, and that does not exist, is a slip."""
    if options.replace or not is_dataset(out):
        return False
    if not (earlier := Dataset(out).origin.raw):
        return False
    # Both may have been moved, even from another system. This kind of path takes either slash.
    return os.path.exists(raw) or PureWindowsPath(raw.resolve()).name == PureWindowsPath(earlier).name


def _keep_texts(context: Context, dataset: Dataset, listing: Listing, *, may_lie_beside: bool) -> None:
    """Take in subtitles and match all text to the new clips. Recordings with no text pay nothing for this."""
    if may_lie_beside or captions_journal(dataset).path.exists():
        take_in_captions(context, dataset, listing)
    if texts_journal(dataset).path.exists() or captions_journal(dataset).path.exists():
        from vcprep.stages.transcripts.stage import ensure_texts

        ensure_texts(context, dataset)


def _read_voice(voice: StrPath, out: Path) -> tuple[str | None, Path | None]:
    """Return the `--voice` setting to store, and the path of the example recording if it names one."""
    word = str(voice).strip().lower() if isinstance(voice, str) else None
    if word in (MAIN, EACH, ALL, ""):
        return (word if word in (MAIN, EACH) else None), None
    from vcprep.stages.diarize.records import read_roster

    names = [person.name for person in read_roster(out).people] if is_dataset(out) else []
    if voice in names:
        return str(voice), None
    if not os.path.exists(voice):
        raise UsageError(
            f"--voice takes main, each, all, or an example of the person, and there is no file or folder {voice}."
            + (f" The people found so far are {', '.join(names[:10])}." if names else "")
        )
    return str(example := Path(voice).resolve()), example
