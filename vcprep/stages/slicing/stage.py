"""`slice`: bring the dataset's clips in line with RAW, doing only what is missing or stale."""

import os
import shutil
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from vcprep.audio.probe import AudioInfo
from vcprep.audio.reader import Steps
from vcprep.dataset import decisions, names
from vcprep.dataset.features import all_feature_sets
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Origin, SliceSettings, SourceRecord
from vcprep.errors import VcprepError
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.parallel.executor import Job, Task, WorkerDiedError, batches
from vcprep.sources.listing import Listing
from vcprep.sources.source import Source, blame_file
from vcprep.stages.slicing.recording import (
    is_current,
    slice_short,
    slice_steps,
    unusable,
    wanted_seconds,
    warm_up,
)
from vcprep.stages.slicing.render import Renderer
from vcprep.stages.slicing.space import require_space

WORKER_BYTES = 150 * 2**20
_BATCH_BYTES = 12 * 2**20
_BYTES_PER_FILE = 2**18  # what opening a file costs, in bytes of audio
_UNFINISHED = "unfinished: slicing was interrupted; run it again"


@dataclass(frozen=True, kw_only=True)
class SliceOptions:
    """What holds for one call. The dataset keeps its `SliceSettings`."""

    strict: bool = False
    rebuild_missing: bool = False
    replace: bool = False


def unfinished_raw(dataset: Dataset) -> Path | None:
    """RAW, if the last slicing of it did not come to its end."""
    origin = dataset.origin
    return None if origin.finished or origin.raw is None else Path(origin.raw)


def slice_dataset(
    context: Context, dataset: Dataset, raw: Path, listing: Listing, settings: SliceSettings, options: SliceOptions
) -> int:
    """Returns how many sources had to be sliced."""
    for source in listing.sources:
        source.speaker = settings.speaker or source.speaker
    known = dataset.sources
    listed = {source.key: source for source in listing.sources}
    unseen = tuple(listing.unreadable_folders)
    for folder in unseen:
        context.warn(f"The folder {raw / folder} could not be read. Check its permissions.")
    removed = [key for key in known if key not in listed and not key.startswith(unseen)]
    if not options.replace:
        _refuse_wrong_raw(dataset, raw, listed)
    stale = {s.key for s in listing.sources if s.key not in known or not is_current(known[s.key], s, settings)}
    # A file that is out of reach for now, behind a dead link or on a disconnected drive, keeps its clips.
    stale -= {s.key for s in listing.sources if s.problem and not s.bytes and s.key in known and known[s.key].clips}
    stale |= _settle_clip_files(
        context, dataset, [known[key] for key in listed if key not in stale], options.rebuild_missing
    )
    edited = [key for key in listed if key not in stale and known[key].columns != listed[key].columns]
    for key in edited:
        known[key].columns = listed[key].columns
    dataset.store_settings(settings)
    if not (stale or removed or edited or unfinished_raw(dataset)):
        return 0

    todo = [source for source in listing.sources if source.key in stale]
    # Failed files are tried at every run. If they fail as before, there is nothing to rewrite.
    failed_before = {
        key: known[key] for key in stale if key in known and known[key].reason != _UNFINISHED and not known[key].stamp
    }
    only_retries = len(failed_before) == len(stale) and not (removed or edited or unfinished_raw(dataset))
    require_space(dataset.root, todo, settings, known)
    origin_before, new = dataset.origin, listed.keys() - known.keys()
    files.write_json(dataset.origin_file, Origin(str(raw.resolve()), finished=False))
    # Clips are about to be overwritten. Until their new record is in, the old one must not vouch for them.
    _record(dataset, [unusable(s, settings, _UNFINISHED) for s in todo if s.key in known and known[s.key].clips])
    if todo:
        _slice_sources(context, dataset, raw, todo)
    if any(known[key].clips for key in removed) and not any(known[key].clips for key in listed):
        for key in new:
            del known[key]
        dataset.slices.rewrite(dataset.sorted_sources())
        files.write_json(dataset.origin_file, origin_before)
        raise VcprepError(
            f"Nothing in {raw} is usable, so the dataset keeps the clips that it had. Check "
            "that it is the right folder."
        )
    for key in removed:
        del known[key]
    if not only_retries or any(known[key] != record for key, record in failed_before.items()):
        dataset.slices.rewrite(dataset.sorted_sources())
        _remove_stale_files(dataset)
        dataset.changed = True
    if removed:
        context.say(f"{wording.count(len(removed), 'recording')} no longer in {raw}: their clips were removed.")
    files.write_json(dataset.origin_file, Origin(str(raw.resolve())))
    return len(todo)


def _refuse_wrong_raw(dataset: Dataset, raw: Path, listed: dict[str, Source]) -> None:
    useful = [record for record in dataset.sources.values() if record.clips]
    present = [record for record in useful if record.key in listed]
    origin = dataset.origin.raw
    if origin == str(raw.resolve()):
        # Files come and go in the same folder. A renamed one is known by its size.
        sizes = {source.bytes for source in listed.values()}
        plausible = bool(present) or any(int(record.stamp.split("/")[0]) in sizes for record in useful)
    else:
        same = [record for record in present if record.stamp.startswith(f"{listed[record.key].bytes}/")]
        plausible = 2 * len(same) >= len(useful)
    if useful and not plausible:
        raise VcprepError(
            f"{raw} lacks the recordings that {dataset.root} was made from (such as {useful[0].source}, in {origin}), "
            "so it may be the wrong folder. Nothing was changed. Give the right RAW, or a new OUT, "
            "or add --replace to drop the old clips."
        )


def _settle_clip_files(
    context: Context, dataset: Dataset, current: Sequence[SourceRecord], rebuild_missing: bool
) -> set[str]:
    """The keys of the sources to slice again because a clip file is incomplete, or gone and wanted back."""
    clips = [clip for record in current for clip in record.clips]
    gone, damaged = decisions.absent_clips(dataset, clips)
    if rebuild_missing:
        decided = decisions.verdicts(dataset)
        undone = [clip for clip in gone if decided.get(clip.id) == (False, decisions.DELETED)]
        decisions.decide(dataset, undone, kept=True, why="rebuilt")
    elif gone:
        decisions.settle_missing(context, dataset, gone)
    wanted = {clip.id for clip in damaged + (gone if rebuild_missing else [])}
    return {record.key for record in current if any(clip.id in wanted for clip in record.clips)}


def _record(dataset: Dataset, records: Sequence[SourceRecord]) -> None:
    dataset.slices.append(records)
    dataset.sources.update((record.key, record) for record in records)


def _weight(source: Source) -> int:
    stretch_bytes = (source.end_s - source.start_s) * 96000 if source.end_s else source.bytes
    return int(min(source.bytes, stretch_bytes)) + _BYTES_PER_FILE


def _slice_sources(context: Context, dataset: Dataset, raw: Path, todo: Sequence[Source]) -> None:
    settings, scratch = dataset.settings, dataset.root / "records" / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    next_up: deque[Job] = deque()

    def short(sources: list[Source]) -> Job:
        try:
            (results,) = yield [partial(slice_short, dataset.root, settings, sources)]
        except WorkerDiedError:
            if len(sources) > 1:  # find out which file it was
                next_up.extend(short([source]) for source in sources)
                return
            results = [unusable(sources[0], settings, "unreadable: it crashes the decoder; export it again as WAV")]
        _record(dataset, [result for result in results if isinstance(result, SourceRecord)])
        for source, result in zip(sources, results, strict=True):
            if isinstance(result, AudioInfo):
                next_up.append(long(source, result))
            else:
                meter.advance(_weight(source))

    def long(source: Source, info: AudioInfo) -> Job:
        folder = scratch / names.fingerprint(source.key)
        try:
            spool_bytes = 0 if info.kind == "pcm" else 4 * info.sample_rate * wanted_seconds(source, info)
            files.require_space(dataset.root, spool_bytes * info.length_is_exact, f"Decoding {source.name}")
            steps = slice_steps(Renderer(dataset.root, settings, source), info, folder)
            record = yield from _counted(steps, lambda share: meter.advance(share * _weight(source)))
        except Exception as error:
            if type(error) is VcprepError:
                raise
            record = unusable(source, settings, blame_file(error, source))
        shutil.rmtree(folder, ignore_errors=True)
        _record(dataset, [record])

    try:
        with (
            context.pool(worker_bytes=WORKER_BYTES, shared=[raw.resolve(), dataset.origin_file]) as pool,
            context.progress("Slicing", total := sum(map(_weight, todo))) as meter,
        ):
            pool.executor.submit(warm_up)  # while one worker looks at the first file, another can load its libraries
            limit = min(_BATCH_BYTES, total / (4 * pool.executor.jobs))
            pool.run_jobs(map(short, batches(todo, _weight, limit)), next_up)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _counted(steps: Steps, advance: Callable[[float], object]) -> Steps:
    """Pass a recording's rounds on, moving the meter after each by half of what is left."""
    left = 1.0
    try:
        tasks: Sequence[Task] = next(steps)
        while True:
            results = yield tasks
            advance(left := left / 2)
            tasks = steps.send(results)
    except StopIteration as end:
        advance(left)
        return end.value


def _remove_stale_files(dataset: Dataset) -> None:
    clips = dataset.clips()
    wanted = {clip.path.rpartition("/")[2]: clip.path for clip in clips}
    for name, entry in files.list_files(dataset.root / "clips"):
        if wanted.get(entry.name) == f"clips/{name}":
            continue
        # Where case is ignored, a speaker's folder renamed from "ann" to "Ann" keeps its old spelling on disk.
        with suppress(KeyError, OSError):
            if os.path.samefile(entry, dataset.root / wanted[entry.name]):
                continue
        if name.endswith(files.TEMPORARY_SUFFIX) or names.is_own_clip(name):
            os.unlink(entry)
            with suppress(OSError):
                Path(entry).parent.rmdir()
                Path(entry).parent.parent.rmdir()
    for feature_set in all_feature_sets(dataset.root):
        feature_set.tidy(clips)
