"""Take many recordings through the workers: short ones in batches, and a long one spread over all of them."""

import shutil
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from vcprep.audio import spool
from vcprep.audio.info import AudioInfo
from vcprep.audio.reader import IN_MEMORY_SAMPLES, Steps, TooLongForMemoryError, run_here
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.names import fingerprint
from vcprep.runtime.parallel.executor import Job, Task, Watched, WorkerDiedError, batches, watcher
from vcprep.sources.opening import by_file, doubt_units, fitted, probe_source, stretches
from vcprep.sources.source import Source, blame_file

_BYTES_PER_FILE = 2**18  # what opening a file costs, in bytes of audio
_CRASH = "unreadable: it crashes the decoder; export it again as WAV"


class Unusable(NamedTuple):
    reason: str


@dataclass(frozen=True)
class Work:
    label: str
    # Picklable. Its last argument is a scratch folder, or None for a recording that fits in memory.
    steps: Callable[[Source, AudioInfo, Path | None], Steps]
    worker_bytes: int
    batch_bytes: int  # of short recordings in one task. With 0, every recording is treated as a long one.
    scan_share: float  # for the progress meter: the share of the time left that a round takes, unless it is the last


def wanted_seconds(source: Source, info: AudioInfo) -> float:
    return max(0.0, min(source.end_s or info.seconds, info.seconds) - source.start_s)


def work_through(
    context: Context,
    root: Path,
    work: Work,
    todo: Sequence[Source],
    on_done: Callable[[list[tuple[Source, Any]]], object],
    shared: Sequence[Path],
) -> None:
    """Run `work` on every source. `on_done` gets each with what its steps returned, or with an `Unusable`."""
    shutil.rmtree(scratch := root / "records" / "scratch", ignore_errors=True)
    next_up: deque[Job] = deque()

    def short(sources: list[Source]) -> Job:
        try:
            (results,) = yield [partial(_do_short, work, sources)]
        except WorkerDiedError:
            if len(sources) > 1:  # find out which file it was
                next_up.extend(short([source]) for source in sources)
                return
            results = [Unusable(_CRASH)]
        next_up.extend(long(*pair) for pair in finish(sources, results))

    def finish(sources: Sequence[Source], results: Sequence[Any]) -> list[tuple[Source, AudioInfo]]:
        """Pass on the results, and return the sources that were too long for memory."""
        pairs = list(zip(sources, results, strict=True))
        on_done(done := [pair for pair in pairs if not isinstance(pair[1], AudioInfo)])
        meter.advance(sum(_weight(source) for source, _ in done))
        return [pair for pair in pairs if isinstance(pair[1], AudioInfo)]

    def rows_of_one_file(rows: list[Source]) -> Job:
        folder, left = scratch / fingerprint(f"rows of {rows[0].key}"), {row.key: row for row in rows}

        def done(batch: tuple[list[str], list[Any]]) -> list[tuple[Source, AudioInfo]]:
            return finish([left.pop(key) for key in batch[0]], batch[1])

        try:
            (info,) = yield [partial(probe_source, rows[0])]
            doubt_units(rows, info)
            if spool.needs_spool(info) and (wanted := stretches(rows)):
                files.require_space(
                    root, spool.spool_bytes(info, wanted) * info.length_is_exact, f"Decoding {rows[0].name}"
                )
                info = yield from spool.spool(info, wanted, folder)
            tasks = [
                partial(_do_rows, work, group, spool.narrowed(info, stretches(group)))
                for group in batches(sorted(rows, key=lambda row: row.start_s), _weight, limit)
            ]
            too_long = yield Watched(tasks, done)
        except Exception as error:
            if type(error) is VcprepError:
                raise
            reason = _CRASH if isinstance(error, WorkerDiedError) else blame_file(error, rows[0])
            finish(list(left.values()), [Unusable(reason)] * len(left))
            too_long = []
        for pair in (pair for batch in too_long for pair in batch):
            yield from long(*pair)
        shutil.rmtree(folder, ignore_errors=True)

    def jobs() -> Iterator[Job]:
        alone, together = by_file(todo)
        yield from map(short, batches(alone, _weight, limit))
        yield from map(rows_of_one_file, together)

    def long(source: Source, info: AudioInfo) -> Job:
        folder = scratch / fingerprint(source.key)
        try:
            spool_bytes = 0 if info.is_direct else 4 * info.sample_rate * wanted_seconds(source, info)
            files.require_space(root, spool_bytes * info.length_is_exact, f"Decoding {source.name}")
            steps = work.steps(*fitted(source, info), folder)
            result = yield from _counted(steps, work.scan_share, lambda share: meter.advance(share * _weight(source)))
        except Exception as error:
            if type(error) is VcprepError:
                raise
            result = Unusable(blame_file(error, source))
        shutil.rmtree(folder, ignore_errors=True)
        on_done([(source, result)])

    try:
        with (
            context.pool(worker_bytes=work.worker_bytes, shared=shared) as pool,
            context.progress(work.label, total := sum(map(_weight, todo))) as meter,
        ):
            # While one worker looks at the first file, another can load its libraries.
            pool.executor.submit(partial(_do_short, work, []))
            limit = min(work.batch_bytes, total / (4 * pool.executor.jobs))
            pool.run_jobs(jobs(), next_up)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _weight(source: Source) -> int:
    stretch_bytes = (source.end_s - source.start_s) * 96000 if source.end_s else source.bytes
    return int(min(source.bytes, stretch_bytes)) + _BYTES_PER_FILE


def _do_rows(work: Work, rows: Sequence[Source], info: AudioInfo) -> tuple[list[str], list[Any]]:
    return [row.key for row in rows], _do_short(work, rows, info)


def _do_short(work: Work, sources: Sequence[Source], known: AudioInfo | None = None) -> list[Any]:
    """Do the recordings that fit in memory. For a longer one, give its `AudioInfo`."""
    results: list[Any] = []
    for source in sources:
        try:
            info = known or probe_source(source)
            if not work.batch_bytes or wanted_seconds(source, info) * info.sample_rate > IN_MEMORY_SAMPLES:
                raise TooLongForMemoryError
            results.append(run_here(work.steps(*fitted(source, info), None)))
        except TooLongForMemoryError:
            results.append(info)
        except Exception as error:
            results.append(Unusable(blame_file(error, source)))
    return results


def _counted(steps: Steps, scan_share: float, advance: Callable[[float], object]) -> Steps:
    """Pass a recording's rounds on, moving the meter as each task ends."""

    def count(share: float, each: Callable[[Any], Any], result: Any) -> Any:
        advance(share)
        return each(result)

    left = 1.0
    try:
        tasks: Sequence[Task] = next(steps)
        while True:
            share = bool(tasks) * left * (1 if isinstance(tasks, Watched) else scan_share)
            left -= share
            try:
                results = yield Watched(tasks, partial(count, share / max(1, len(tasks)), watcher(tasks)))
            except Exception as error:  # the recording may recover, as by reading again at a higher rate
                tasks = steps.throw(error)
            else:
                tasks = steps.send(results)
    except StopIteration as end:
        advance(left)
        return end.value
