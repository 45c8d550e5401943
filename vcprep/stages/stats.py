"""A table of duration, loudness and pitch for files where they lie."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vcprep.audio import spool
from vcprep.audio.info import AudioInfo
from vcprep.audio.loudness import block_powers, gated_loudness
from vcprep.audio.reader import run_here, scan_here
from vcprep.audio.wav import resample
from vcprep.dataset.journal import Journal
from vcprep.errors import UnusableAudioError, UsageError, VcprepError
from vcprep.models import pitch
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.names import with_ending
from vcprep.runtime.output_folder import OutputFolder
from vcprep.runtime.parallel.executor import batches
from vcprep.runtime.temporary import scratch_folder
from vcprep.sources.opening import by_file, doubt_units, fitted, probe_source, stretches
from vcprep.sources.source import Source, blame_file
from vcprep.stages.features.fill import LIGHT_WORKER_BYTES

_COLUMNS = (
    *("source", "speaker", "start", "end", "status", "reason", "duration", "lufs"),
    *("pitch_mean_hz", "pitch_median_hz", "pitch_spread_semitones", "voiced_share"),
)
_VERSION = 3
_PIECE_S = 120


@dataclass(frozen=True, kw_only=True)
class StatsResult:
    table: str
    files: int
    failed: int
    seconds: float

    def __str__(self) -> str:
        failed = f"; {self.failed:,} could not be read, and their rows say why" if self.failed else ""
        return f"{wording.count(self.files, 'file')}, {wording.span(self.seconds)}{failed}: {self.table}"


@dataclass(frozen=True)
class _Measured:
    key: str
    values: list[str | float | None]  # of `_COLUMNS`, from the status on


def measure_corpus(context: Context, raw: Path, sources: Sequence[Source], table: Path, tracker: str) -> StatsResult:
    tracker = pitch.checked_tracker(tracker)
    if table.suffix.lower() not in (".csv", ".tsv", ".jsonl"):
        raise UsageError(f"The table must end in .csv, .tsv or .jsonl, and {table} does not.")
    if table.exists() and not _is_own_table(table):
        raise VcprepError(f"{table} exists and is not a table of vcprep's. Choose another name with -o.")
    # Finished rows wait here, so an interrupted run over a large corpus goes on where it stopped.
    journal = Journal(table.with_name(with_ending(f".{table.name}.partial", "")), _Measured)
    done = {row.key: row.values for row in journal.read()}
    todo = [source for source in sources if _key(source, tracker) not in done]

    def record(rows: list[_Measured]) -> None:
        journal.append(rows)
        done.update((row.key, row.values) for row in rows)
        meter.advance(len(rows))

    with (
        context.pool(worker_bytes=LIGHT_WORKER_BYTES, shared=[raw.resolve()]) as pool,
        context.progress("Measuring", len(todo)) as meter,
    ):
        (alone, together), jobs = by_file(todo), pool.executor.jobs
        # Each share of a file's rows decodes it once, so there are no more of them than workers to take them.
        shares = [[row] for row in alone] + [
            share for rows in together for share in _shares(rows, jobs // len(together))
        ]
        groups = batches(shares, lambda rows: rows[0].bytes + 2**17 * len(rows), min(2**22, 2**14 * len(todo) / jobs))
        pool.run_tasks((partial(_measure_all, group, tracker) for group in groups), record)

    def rows() -> Iterator[files.JsonObject]:
        for source in sources:
            values = [source.name, source.speaker, source.start_s, source.end_s, *done[_key(source, tracker)]]
            carried = {f"source_{k}" if k in _COLUMNS else k: v for k, v in (source.columns or {}).items()}
            yield dict(zip(_COLUMNS, values, strict=True)) | carried

    _write_table(
        OutputFolder(table.parent, context.warn),
        table,
        rows(),
        list(dict.fromkeys(name for row in rows() for name in row)),
    )
    journal.path.unlink(missing_ok=True)
    failed = sum(row["status"] == "failed" for row in rows())
    if failed == len(sources):
        raise VcprepError(f"None of the files could be read. {table} gives the reasons; check the paths.")
    seconds = round(sum(row["duration"] or 0 for row in rows()), 2)
    return StatsResult(table=str(table), files=len(sources), failed=failed, seconds=seconds)


def _is_own_table(table: Path) -> bool:
    with open(table, "rb") as file:
        return b"pitch_spread_semitones" in file.readline(2**16)


def _key(source: Source, tracker: str) -> str:
    return f"{source.key}/{source.bytes}/{source.modified_ns}{source.choices}/{tracker}-{_VERSION}"


def _shares(rows: list[Source], number: int) -> Iterator[list[Source]]:
    return batches(sorted(rows, key=lambda row: row.start_s), lambda row: 1, math.ceil(len(rows) / max(1, number)))


def _measure_all(shares: Sequence[Sequence[Source]], tracker: str) -> list[_Measured]:
    return [measured for rows in shares for measured in _measure_file(rows, tracker)]


def _measure_file(rows: Sequence[Source], tracker: str) -> Iterator[_Measured]:
    def failed(row: Source, error: Exception) -> _Measured:
        return _Measured(_key(row, tracker), ["failed", blame_file(error, row), *[None] * 6])

    with ExitStack() as stack:
        try:
            doubt_units(rows, info := probe_source(rows[0]))
            if spool.needs_spool(info) and len(wanted := stretches(rows)) > 1:
                info = run_here(spool.spool(info, wanted, stack.enter_context(scratch_folder())))
        except Exception as error:
            yield from [failed(row, error) for row in rows]
            return
        for row in rows:
            try:
                yield _Measured(_key(row, tracker), _measure(*fitted(row, info), tracker))
            except Exception as error:
                yield failed(row, error)


def _measure(source: Source, info: AudioInfo, tracker: str) -> list[Any]:
    with scratch_folder() as scratch:
        scanned = scan_here(info, scratch, source.start_s, source.end_s)
        info = scanned.mono.info
        if not scanned.frames:
            raise UnusableAudioError("empty: it holds no samples there")
        powers, tracks = [], []
        stop, step = scanned.first + scanned.frames, _PIECE_S * info.sample_rate
        for start in range(scanned.first, stop, step):
            mono = scanned.mono.read(start, min(start + step, stop))
            powers.append(block_powers(mono, info.sample_rate))
            tracks.append(pitch.track(resample(mono, info.sample_rate, pitch.RATE_HZ), tracker))
    lufs = gated_loudness(np.concatenate(powers))
    return [
        *("partial" if scanned.shortfall else "ok", scanned.shortfall or "; ".join(scanned.notes) or None),
        *(round(scanned.frames / info.sample_rate, 3), round(lufs, 2) if math.isfinite(lufs) else None),
        *astuple(pitch.statistics(np.concatenate(tracks))),
    ]


def _write_table(output: OutputFolder, table: Path, rows: Iterator[files.JsonObject], columns: list[str]) -> None:
    with output.writing(table) as file:
        if table.suffix.lower() == ".jsonl":
            return file.writelines(map(files.json_line, rows))
        # The BOM is how Excel knows that it is UTF-8.
        text = io.TextIOWrapper(file, "utf-8-sig", "backslashreplace", newline="")
        writer = csv.writer(text, delimiter="\t" if table.suffix.lower() == ".tsv" else ",")
        writer.writerow(map(wording.as_cell, columns))
        writer.writerows([wording.as_cell(row.get(column)) for column in columns] for row in rows)
        text.detach()
