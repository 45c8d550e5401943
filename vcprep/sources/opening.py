"""Probe a source's file, and check a table's times and channel against it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vcprep.audio.info import AudioInfo
from vcprep.audio.probe import probe
from vcprep.errors import UnusableAudioError
from vcprep.sources.kinds import kind_of
from vcprep.sources.source import UNCLEAR_CHANNEL, Source


def by_file(sources: Sequence[Source]) -> tuple[list[Source], list[list[Source]]]:
    """Return (the sources that have a file to themselves, the rows that share each other file)."""
    groups: dict[str | int, list[Source]] = defaultdict(list)
    for index, source in enumerate(sources):
        groups[index if source.problem else source.vocals or source.path].append(source)
    return [rows[0] for rows in groups.values() if len(rows) == 1], [rows for rows in groups.values() if len(rows) > 1]


def stretches(rows: Sequence[Source]) -> list[tuple[float, float | None]]:
    return [(row.start_s, row.end_s) for row in rows if not row.problem]


def probe_source(source: Source) -> AudioInfo:
    if source.problem:
        raise UnusableAudioError(source.problem)
    info = probe(Path(source.vocals)) if source.vocals else probe(Path(source.path), source.track)
    # FFmpeg would find the frames of the MP3s in an archive, and play them all as one.
    if info.kind == "mp3" and "archive" in (kind := kind_of(source.path)).name:
        raise UnusableAudioError(f"unreadable: it is {kind}")
    return info


def fitted(source: Source, info: AudioInfo) -> tuple[Source, AudioInfo]:
    """Apply a row's duration and channel to its file, or raise `UnusableAudioError` if they do not fit."""
    if problem := source.problem or _wrong_unit(source, info):
        raise UnusableAudioError(problem)
    if source.longest_s and not _is_rounded(source.longest_s, info):
        source = replace(source, end_s=source.longest_s)
    if source.channel is None or info.channels == 1 or source.vocals:
        return source, info
    if source.channel == UNCLEAR_CHANNEL:
        raise UnusableAudioError("its channel is 1, which may count from 0 or from 1; write left or right")
    if source.channel >= info.channels:
        raise UnusableAudioError(f"it has only {info.channels} channels; correct the table's channel")
    return source, replace(info, channel=source.channel)


def _is_rounded(duration_s: float, info: AudioInfo) -> bool:
    """Whether a duration is only the file's own length, rounded."""
    return duration_s >= info.seconds - (1 if duration_s.is_integer() else 0.12) if info.seconds else False


def doubt_units(rows: Sequence[Source], info: AudioInfo) -> None:
    """Refuse all of a file's rows if most are in the wrong unit: early ones in milliseconds can pass for seconds."""
    timed = [row for row in rows if row.end_s and not row.problem]
    problems = [problem for row in timed if (problem := _wrong_unit(row, info))]
    if 2 * len(problems) >= max(1, len(timed)) and all(float(row.end_s or 0).is_integer() for row in timed):
        for row in timed:
            row.problem = _wrong_unit(row, info) or f"like another row of this file, where {problems[0]}"


def _wrong_unit(source: Source, info: AudioInfo) -> str | None:
    if not (info.seconds and source.end_s and source.end_s > 5 * info.seconds + 30):
        return None
    lead = f"its end ({source.end_s:.10g}) is far past the file's {info.seconds:.1f} s, so the times are probably"
    if source.end_s / 1000 <= info.seconds + 1:
        return f"{lead} milliseconds; call the columns start_ms and end_ms, or leave the end empty"
    if source.end_s / info.sample_rate <= info.seconds + 1:
        return f"{lead} samples; give seconds, or leave the end empty"
    return None
