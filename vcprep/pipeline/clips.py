"""The `slice` command: check its arguments, lock the dataset, slice, and sum up."""

import dataclasses
import os
import threading
from pathlib import Path, PureWindowsPath
from typing import Any

from vcprep.dataset.captions import captions_journal
from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.dataset.records import ALL, AUTO, BY_QUALITY, EACH, MAIN, USUAL_SHORTEST_S, SliceSettings
from vcprep.errors import ModelError, UsageError, VcprepError
from vcprep.pipeline.session import begin, slicing
from vcprep.runtime import StrPath
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.sources.listing import Listing, list_sources, merged_folders
from vcprep.stages.slicing.captions import take_in_captions
from vcprep.stages.slicing.changes import SliceOptions
from vcprep.stages.slicing.gone import list_or_nothing
from vcprep.stages.slicing.origin import own_raw
from vcprep.stages.slicing.recording import fetch_models
from vcprep.stages.slicing.stage import slice_dataset
from vcprep.stages.slicing.summary import SliceResult, describe_joined_folders, summarise
from vcprep.stages.transcripts.records import texts_journal

_FOLDERS = "folders"  # as a --speaker
_SHORTEST_S, _LONGEST_S = 0.05, 60


def slice(
    raw: StrPath,
    out: StrPath,
    *,
    max_seconds: float | None = None,
    min_seconds: float | str | None = None,
    best: float | str | None = None,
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

    `voice` is "auto", "main", "each", "all", the name of a person who was found, or a recording or folder of them.
    `track` counts from 1; "auto" lets vcprep choose again. `best` is in minutes; "off" undoes it, or `min_seconds`.
    """
    context, raw, out = begin(on_event, cancel, device=device, jobs=jobs, cluster=cluster), Path(raw), Path(out)
    settable = {"max_seconds": max_seconds, "sample_rate": sample_rate, "lufs": lufs, "normalize": normalize}
    settable |= {"clean": clean, "separate": separate, "sentences": sentences, "track": track}
    given: dict[str, Any] = {name: value for name, value in settable.items() if value is not None}
    if speaker is not None:
        given["by_folder"] = speaker.strip().lower() == _FOLDERS
        given["speaker"] = None if given["by_folder"] else speaker.strip() or None
    if best is not None:
        given["best"] = _number_or_off("--best", best) or None
    if min_seconds is not None:
        least_s = _number_or_off("--min-seconds", min_seconds)
        given["min_seconds"] = None if least_s in (None, USUAL_SHORTEST_S) else least_s or _SHORTEST_S
    example = None
    if voice is not None:
        given["voice"], example = _read_voice(voice, out)
    options = SliceOptions(rebuild_missing=rebuild_missing, replace=replace, example=example)
    asked = dataclasses.replace(
        SliceSettings(max_seconds=_LONGEST_S), **given
    )  # refuse bad values before anything is made
    if os.path.isdir(raw) and out.resolve().is_relative_to(raw.resolve()):
        raise VcprepError(f"OUT ({out}) is inside RAW ({raw}), which vcprep only reads. Choose an OUT beside it.")
    if raw.resolve().is_relative_to(out.resolve()) and os.path.exists(raw):
        raise VcprepError(f"RAW ({raw}) is inside OUT ({out}). Give the dataset a new folder of its own.")
    listing = (
        list_or_nothing(context, Dataset(out), raw, says_why=True)
        if _may_be_gone(raw, out, options)
        else list_sources(context, raw, is_dataset)
    )
    if asked.voice == AUTO and not has_speaker_models(context):
        context.warn(
            "The models that tell people apart could not be downloaded, so everyone in the recordings is kept."
        )
        asked = dataclasses.replace(asked, voice=None)
        del given["voice"]
    fetch_models(context, asked, to_diarize=True)
    Dataset.create(out)
    with slicing(context, out) as dataset:
        settings = dataclasses.replace(dataset.settings, **given)
        usual = dataclasses.asdict(SliceSettings())
        for name, value in dataclasses.asdict(settings).items():
            if name not in given and value != usual[name]:
                flag = f"speaker {_FOLDERS}" if name == "by_folder" else name.replace("_", "-")
                context.say(f"Keeping this dataset's --{flag}{'' if value is True else f' {value}'}.")
        sliced = _slice(context, dataset, raw, listing, settings, options, chooses_voice="voice" in given)
        _keep_texts(context, dataset, listing, may_lie_beside=bool(listing.passed_over) or not os.path.isdir(raw))
        by_folders = os.path.isdir(raw) and not (settings.speaker or settings.voice)
        merged = merged_folders(raw, listing.sources) if by_folders else None
        result = summarise(dataset, sliced, len(listing.passed_over), [*listing.notes(), *filter(None, [merged])])
        _require_voice(dataset, raw, result)
        if not dataset.clips():
            raise VcprepError(f"Nothing in {raw} was usable. Give recordings that hold a voice.\n{result}")
    if strict and result.problems:
        raise VcprepError(f"--strict was given, and not every file could be used in full.\n{result}")
    return result


def has_speaker_models(context: Context) -> bool:
    from vcprep.models import store

    try:
        return bool(store.fetch(context, store.FOR_DIARIZATION, optional=True))
    except ModelError:
        return False


def apply_voice(context: Context, root: Path, voice: StrPath | None) -> None:
    """Slice the dataset's own recordings again for `--voice`, from its clips where those cannot be read."""
    with slicing(context, root) as dataset:
        chosen, example = (dataset.settings.voice or AUTO, None) if voice is None else _read_voice(voice, root)
        listing = list_or_nothing(context, dataset, raw) if (raw := own_raw(dataset)) else Listing([], [], [])
        if dataset.origin.finished:  # new recordings are for `slice` to add
            listing.sources = [source for source in listing.sources if source.key in dataset.sources or source.problem]
        settings = dataclasses.replace(dataset.settings, voice=chosen)
        options = SliceOptions(from_clips=not raw, example=example)
        _slice(context, dataset, raw or root, listing, settings, options, chooses_voice=True)
        _keep_texts(context, dataset, None)
        _require_voice(dataset, root, summarise(dataset))
        for note in describe_joined_folders(dataset):
            context.say(note)


def _slice(
    context: Context,
    dataset: Dataset,
    raw: Path,
    listing: Listing,
    settings: SliceSettings,
    options: SliceOptions,
    *,
    chooses_voice: bool,
) -> int:
    if texts_journal(dataset).path.exists():
        from vcprep.stages.transcripts.sheet import take_in_sheet

        take_in_sheet(context, dataset, strict=False)  # while the clips that it names are there
    if not (dataset.origin.raw or dataset.sources):  # the default is for new datasets, and leaves older ones alone
        dataset.change_choices(selection="pending")
    if chooses_voice:
        dataset.change_choices(selection=(dataset.choices.selection or "pending") if settings.voice else None)
    sliced = slice_dataset(context, dataset, raw, listing, settings, options)
    if settings.best or any(clip.left_out_as in BY_QUALITY for clip in dataset.clips()):
        from vcprep.pipeline.stages.review import SELECTION
        from vcprep.pipeline.stages.stage import update

        update(context, dataset, SELECTION)
    return sliced


def _require_voice(dataset: Dataset, place: Path, result: SliceResult) -> None:
    if dataset.clips() and all(clip.left_out_as for clip in dataset.clips()) and not result.clips:
        if result.unselected:
            raise VcprepError(f"No clip is left. Give a lower --min-seconds, or a higher --best.\n{result}")
        flags = "--voice all" + " --no-clean" * dataset.settings.clean
        raise VcprepError(f"No voice could be heard in {place}. To keep it all, add {flags}.\n{result}")


def _number_or_off(flag: str, value: float | str) -> float | None:
    try:
        return None if str(value).strip().lower() == "off" else float(value)
    except ValueError:
        raise UsageError(f"{flag} takes a number, or off, not {value!r}.") from None


def _may_be_gone(raw: Path, out: Path, options: SliceOptions) -> bool:
    """Whether the dataset can go on from its clips. A RAW that it never had, and that does not exist, is a slip."""
    if options.replace or not is_dataset(out):
        return False
    if not (earlier := Dataset(out).origin.raw):
        return False
    # Both may have been moved, even from another system. This kind of path takes either slash.
    return os.path.exists(raw) or PureWindowsPath(raw.resolve()).name == PureWindowsPath(earlier).name


def _keep_texts(context: Context, dataset: Dataset, listing: Listing | None, *, may_lie_beside: bool = False) -> None:
    """Take in subtitles and match all text to the new clips. Recordings with no text pay nothing for this."""
    if listing and (may_lie_beside or captions_journal(dataset).path.exists()):
        take_in_captions(context, dataset, listing)
    if texts_journal(dataset).path.exists() or captions_journal(dataset).path.exists():
        from vcprep.stages.transcripts.stage import ensure_texts

        ensure_texts(context, dataset)


def _read_voice(voice: StrPath, out: Path) -> tuple[str | None, Path | None]:
    """Return the `--voice` setting to store, and the path of the example recording if it names one."""
    word = str(voice).strip().lower() if isinstance(voice, str) else None
    if word in (AUTO, MAIN, EACH, ALL, ""):
        return (word if word in (AUTO, MAIN, EACH) else None), None
    from vcprep.stages.diarize.records import read_roster

    names = [person.name for person in read_roster(out).people] if is_dataset(out) else []
    if voice in names:
        return str(voice), None
    if not os.path.exists(voice):
        raise UsageError(
            f"--voice takes auto, main, each, all, or an example of the person, and there is no file or folder {voice}."
            + (f" The people found so far are {', '.join(names[:10])}." if names else "")
        )
    return str(example := Path(voice).resolve()), example
