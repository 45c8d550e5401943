"""Decode a compressed file once for all the rows that name it, so that each can be read as cheaply as from a WAV."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vcprep.audio import decode
from vcprep.audio.info import AudioInfo, Faults, Spooled
from vcprep.audio.reader import Steps
from vcprep.runtime.parallel.executor import Task

Stretch = tuple[float, float | None]  # in seconds


class _Written(NamedTuple):
    pieces: list[Spooled]
    frames: int
    faults: Faults


def needs_spool(info: AudioInfo) -> bool:
    return info.kind in ("mp3", "stream")


def spool_bytes(info: AudioInfo, stretches: Sequence[Stretch]) -> float:
    seconds = info.seconds if _wants_most(info, stretches) else _wanted_s(info, stretches)
    return 4 * info.channels * info.sample_rate * seconds


def _wanted_s(info: AudioInfo, stretches: Sequence[Stretch]) -> float:
    return sum(max(0, min(end_s or info.seconds, info.seconds) - start_s) for start_s, end_s in stretches)


def _wants_most(info: AudioInfo, stretches: Sequence[Stretch]) -> bool:
    return _wanted_s(info, stretches) > info.seconds / 4


def spool(info: AudioInfo, stretches: Sequence[Stretch], folder: Path) -> Steps:
    """Yields the tasks that decode what these stretches need, and returns the `AudioInfo` to read them by."""

    def tasks(info: AudioInfo) -> list[Task]:
        # A part does not know its own time until all are done, so it can skip nothing.
        parts = decode.split(info) if _wants_most(info, stretches) else [decode.WHOLE]
        wanted = sorted(stretches if len(parts) == 1 else [(0.0, None)], key=lambda each: each[0])
        return [partial(_write, info, part, wanted, folder / f"{index}.pcm") for index, part in enumerate(parts)]

    info, done, faults = yield from decode.until_decoded(info, tasks)
    firsts = accumulate((part.frames for part in done), initial=0)
    pieces = [
        piece._replace(first=piece.first + first)
        for part, first in zip(done, firsts, strict=False)
        for piece in part.pieces
    ]
    return replace(info, kind="spool", spooled=tuple(pieces), spooled_faults=faults)


def narrowed(info: AudioInfo, stretches: Sequence[Stretch]) -> AudioInfo:
    """Drop the spooled pieces before and after these stretches, so that a task is not sent them all."""
    first = min((start_s for start_s, _ in stretches), default=0) * info.sample_rate
    stop = max((end_s or np.inf for _, end_s in stretches), default=0) * info.sample_rate
    low = bisect_left(info.spooled, first, key=lambda piece: piece.first + piece.frames)
    return replace(info, spooled=info.spooled[low : bisect_right(info.spooled, stop, key=lambda piece: piece.first)])


def _write(info: AudioInfo, part: decode.Part, wanted: list[Stretch], path: Path) -> _Written:
    """Decode a part, and write to `path` the blocks that overlap the `wanted` stretches, which are sorted."""
    decoder, pieces, rate = decode.Decoder(info, part), [], info.sample_rate
    starts = [start_s * rate - 1 for start_s, _ in wanted]
    reaches = list(accumulate((np.inf if end_s is None else end_s * rate + 1 for _, end_s in wanted), max))
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        for samples, form, cause in decoder:
            first = decoder.frames - len(samples)
            if first > reaches[-1]:
                break
            if (begun := bisect_left(starts, decoder.frames)) and reaches[begun - 1] > first:
                pieces.append(Spooled(first, len(samples), form, cause, samples.dtype.name, str(path), file.tell()))
                for channel in samples.T:
                    file.write(np.ascontiguousarray(channel).data)
    return _Written(pieces, decoder.frames, decoder.faults)
