"""Slicing before version 3 mixed a whole recording in one way. Find the recordings that this was wrong for."""

from collections.abc import Iterable
from pathlib import Path

from vcprep.audio.info import AudioInfo
from vcprep.audio.reader import Scan, Steps, scan
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.runtime.context import Context
from vcprep.sources.source import Source
from vcprep.stages.enhance.records import vocals_digest, vocals_path
from vcprep.stages.scheduling import Work, work_through

_MIXED_BY_STRETCH = 3


def forget_wrong_mixes(context: Context, dataset: Dataset, sources: Iterable[Source]) -> set[str]:
    """Returns their keys. What was heard or separated from the wrong mix is removed, so that it is made again."""
    old = [
        source
        for source in sources
        if (record := dataset.sources.get(source.key)) and record.stamp and not source.problem
        if record.version < _MIXED_BY_STRETCH and record.file_stamp == (source.bytes, source.modified_ns)
    ]
    wrong: list[Source] = []
    if old:
        work = Work("Checking channels", _steps, 150 * 2**20, 12 * 2**20, 0.9)
        work_through(
            context,
            dataset.root,
            work,
            old,
            lambda results: wrong.extend(source for source, result in results if result is True),
            [dataset.root / MARKER],
        )
    if wrong:
        from vcprep.stages.diarize.analysis import forget_segments

        for source in wrong:
            forget_segments(dataset, source)
            vocals = vocals_digest(str(dataset.sources[source.key].content), source.modified_ns, source.choices)
            (dataset.root / vocals_path(vocals)).with_suffix(".json").unlink(missing_ok=True)  # which vouches for them
    return {source.key for source in wrong}


def _steps(source: Source, info: AudioInfo, scratch: Path | None) -> Steps:
    if info.channels == 1 and not info.links[1:]:
        return False
    scanned: Scan = yield from scan(info, scratch, source.start_s, source.end_s)
    return bool(scanned.mono.changes)
