"""Bring records that earlier versions made up to date. This needs RAW, so it cannot happen when a dataset opens."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from vcprep.audio.info import AudioInfo
from vcprep.audio.probe import probe
from vcprep.audio.reader import Scan, Steps, scan
from vcprep.dataset import decisions
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.migration import RawFile, identify_recordings
from vcprep.dataset.records import SourceRecord
from vcprep.errors import VcprepError
from vcprep.runtime.context import Context
from vcprep.sources.source import Source, content_of
from vcprep.stages.enhance.records import vocals_digest, vocals_path
from vcprep.stages.scheduling import Work, work_through
from vcprep.stages.slicing.recording import VERSION

_MIXED_BY_STRETCH = 3


def identify(dataset: Dataset, listed: Mapping[str, Source]) -> None:
    """Add the content fingerprint that format 1 lacked, finding each file by its size and its name or time."""
    readable = (RawFile(s.key, s.name, s.path, s.bytes, s.modified_ns) for s in listed.values() if not s.problem)
    identify_recordings(dataset, readable, content_of)


def review_versions(dataset: Dataset, unchanged: Iterable[Source]) -> tuple[int, set[str]]:
    """Return how many records of an earlier algorithm hold as they are, and the keys of those to slice again.

    Version 1 misread joined files, gaps and tracks, none of which a plain WAV or FLAC has. Version 2 erased whispers
    and held notes in cleaning, and missed noise behind a gate. For wrong mixes, see `forget_wrong_mixes`.
    """
    confirmed, outdated, is_plain = 0, set(), cache(_is_plain)
    for source in unchanged:
        if (record := dataset.sources[source.key]).version != VERSION and not source.problem:
            was_read_well = record.version == 2 or (
                record.version == 1 and record.status == "ok" and _lies_within(source, record) and is_plain(source.path)
            )
            if was_read_well and not dataset.settings.clean:
                record.version, confirmed = VERSION, confirmed + 1
            else:
                outdated.add(source.key)
    return confirmed, outdated


def _lies_within(source: Source, record: SourceRecord) -> bool:
    """A row that overshot its file may have been in milliseconds."""
    return not source.end_s or source.end_s - source.start_s < record.duration + 1


def _is_plain(path: str) -> bool:
    with suppress(VcprepError):
        return probe(Path(path)).kind in ("pcm", "flac")
    return False


def forget_wrong_mixes(context: Context, dataset: Dataset, sources: Iterable[Source]) -> set[str]:
    """Return the keys of recordings whose mix-down must change along the way, where earlier versions used one.

    The segments and vocals made from the wrong mix are removed, so that they are made again.
    """
    old = [
        source
        for source in sources
        if (record := dataset.sources.get(source.key)) and record.stamp and not source.problem
        if record.version < _MIXED_BY_STRETCH and record.file_stamp == (source.bytes, source.modified_ns)
    ]
    wrong: list[Source] = []

    def note(results: list[tuple[Source, object]]) -> None:
        wrong.extend(source for source, result in results if result is True)

    if old:
        work = Work("Checking channels", _mix_changes, 150 * 2**20, 12 * 2**20, 0.9)
        work_through(context, dataset.root, work, old, note, [dataset.root / MARKER])
    if wrong:
        from vcprep.stages.diarize.analysis import forget_segments

        for source in wrong:
            forget_segments(dataset, source)
            vocals = vocals_digest(str(dataset.sources[source.key].content), source.modified_ns, source.choices)
            (dataset.root / vocals_path(vocals)).with_suffix(".json").unlink(missing_ok=True)  # which vouches for them
    return {source.key for source in wrong}


def _mix_changes(source: Source, info: AudioInfo, scratch: Path | None) -> Steps:
    if info.channels == 1 and not info.links[1:]:
        return False
    scanned: Scan = yield from scan(info, scratch, source.start_s, source.end_s)
    return bool(scanned.mono.changes)


def with_exclusions(dataset: Dataset, keys: Collection[str]) -> list[SourceRecord]:
    """Return the records, of those with these keys, in which the user has excluded something."""
    timelines = decisions.timelines(dataset) if keys else {}
    return [dataset.sources[key] for key in keys if key in timelines and not all(s.kept for s in timelines[key].spans)]


def warn_of_moved_times(context: Context, dataset: Dataset, before: Iterable[SourceRecord]) -> None:
    """Warn if one of these recordings has another length now that it is read correctly."""
    if moved := [old.source for old in before if abs(old.duration - dataset.sources[old.key].duration) > 0.2]:
        context.warn(
            f"{moved[0]} is now read at the times that a player shows, which differ from before. "
            "Check in the report that what you excluded is still what you meant."
        )
