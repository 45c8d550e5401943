"""The one way to read a recording: decode it once, mix it to mono and measure its levels; then read any stretch."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vcprep.audio import decode
from vcprep.audio.levels import LevelMeter, frame_samples
from vcprep.audio.mixdown import ChannelSurvey, Weights, even_weights, mix
from vcprep.audio.probe import AudioInfo, probe_stream
from vcprep.errors import UnusableAudioError
from vcprep.runtime.parallel.executor import Task, watcher

Steps = Generator[Sequence[Task], list[Any], Any]


class Decoded(NamedTuple):
    """Decoded mono float32, in a scratch file or, for a short recording, in memory."""

    first: int
    frames: int
    samples: Path | np.ndarray


@dataclass(frozen=True)
class Mono:
    """Any stretch of a scanned recording, as one channel. PCM is read again; the rest was kept from the scan."""

    info: AudioInfo
    weights: Weights
    decoded: tuple[Decoded, ...]

    def only(self, start: int, stop: int) -> "Mono":
        return replace(self, decoded=tuple(p for p in self.decoded if p.first < stop and start < p.first + p.frames))

    def read(self, start: int, stop: int) -> np.ndarray:
        """Frames `start` to `stop` as a new (frames,) float32 array."""
        mono = np.empty(stop - start, np.float32)
        filled = 0
        for block in self._blocks(start, stop):
            mono[filled : filled + len(block)] = block
            filled += len(block)
        if filled < len(mono):
            raise UnusableAudioError("it changed while it was being read; slice again when it is complete")
        return mono

    def _blocks(self, start: int, stop: int) -> Iterator[np.ndarray]:
        if not self.decoded:
            yield from (mix(block, self.weights) for block in decode.Decoder(self.info, decode.Part(start, stop)))
        for first, frames, samples in self.only(start, stop).decoded:
            low, high = max(start - first, 0), min(stop - first, frames)
            if isinstance(samples, Path):
                yield np.fromfile(samples, np.float32, high - low, offset=4 * low)
            else:
                yield samples[low:high]


@dataclass
class Scan:
    mono: Mono
    first: int  # the frame of the file at which the scanned stretch begins
    frames: int
    track: np.ndarray  # (3, frames / hop), from `LevelMeter`
    shortfall: str | None


class TooLongForMemoryError(Exception):
    """A recording that was taken for short is not: scan it again with a scratch folder."""


class _PartScan(NamedTuple):
    frames: int
    track: Path | np.ndarray  # in a file where there are many parts: the parent would hold ten hours' twice over
    survey: ChannelSurvey
    kept: Path | np.ndarray | None
    skipped_s: float
    stopped_early: bool


IN_MEMORY_SAMPLES = 6 * 2**20


def scan(info: AudioInfo, scratch: Path | None, start_s: float = 0, end_s: float | None = None) -> Steps:
    """Yields the tasks that scan a recording, or a stretch of it, and returns its `Scan`."""
    first, stop = round(start_s * info.sample_rate), None if end_s is None else round(end_s * info.sample_rate)
    weights = even_weights(info.channels)
    surveyed = False
    while True:
        parts, window = _parts(info, first, stop)
        if scratch is None and len(parts) > 1:
            raise TooLongForMemoryError
        spools = [scratch and scratch / f"{index}.f32" for index in range(len(parts))]
        done: list[_PartScan] = yield [
            partial(_scan_part, info, part, window, weights, spool) for part, spool in zip(parts, spools, strict=True)
        ]
        broken = any(part.stopped_early for part in done)
        if broken and (info.kind == "flac" or (info.kind == "mp3" and len(parts) > 1)):
            # In one go, FFmpeg gets past the damage and finds whatever follows it.
            info = replace(probe_stream(info.path), kind="stream")
            continue
        survey = ChannelSurvey(info.channels)
        for part in done:
            survey.merge(part.survey)
        if surveyed or survey.weights() == weights:
            break
        weights, surveyed = survey.weights(), True  # rare enough to be worth a second pass

    frames = sum(part.frames for part in done)
    cut_by_caller = stop is not None and first + frames >= stop
    shortfall = decode.shortfall(info, first + frames, sum(part.skipped_s for part in done), broken)
    hop = frame_samples(info.sample_rate)
    track, decoded, position = np.empty((3, frames // hop), np.int16), [], 0
    for part in done:
        if part.kept is not None:
            decoded.append(Decoded(first + position, part.frames, part.kept))
        # Parts need not end on a frame. Placing each by its true position keeps the error under one frame.
        low, position = position // hop, position + part.frames
        levels = np.fromfile(part.track, np.int16).reshape(3, -1) if isinstance(part.track, Path) else part.track
        count = levels.shape[1]
        track[:, low : low + count] = levels
        track[:, low + count : position // hop] = track[:, low + count - 1, None] if low + count else 0
    return Scan(Mono(info, weights, tuple(decoded)), first, frames, track, None if cut_by_caller else shortfall)


def _parts(info: AudioInfo, first: int, stop: int | None) -> tuple[list[decode.Part], decode.Part]:
    """The parts to decode, and which of each part's frames to keep."""
    if (first, stop) == decode.WHOLE:
        return decode.split(info), decode.WHOLE
    if info.kind in ("pcm", "flac"):
        return [decode.Part(min(first, round(info.seconds * info.sample_rate)), stop)], decode.WHOLE
    return [decode.WHOLE], decode.Part(first, stop)


def _scan_part(
    info: AudioInfo, part: decode.Part, window: decode.Part, weights: Weights, spool: Path | None
) -> _PartScan:
    decoder, meter, survey = decode.Decoder(info, part), LevelMeter(info.sample_rate), ChannelSurvey(info.channels)
    frames = 0

    def blocks() -> Iterator[np.ndarray]:
        nonlocal frames
        for block in _within(decoder, window):
            survey.add(block)
            meter.add(mono := mix(block, weights))
            frames += len(mono)
            if spool is None and frames > IN_MEMORY_SAMPLES:
                raise TooLongForMemoryError
            yield mono

    kept: Path | np.ndarray | None = None
    track: Path | np.ndarray
    if spool is None:
        kept = np.concatenate([np.zeros(0, np.float32), *blocks()])
        track = meter.finish()
    else:
        spool.parent.mkdir(parents=True, exist_ok=True)
        if info.kind == "pcm":
            deque(blocks(), maxlen=0)
        else:
            with open(kept := spool, "wb") as file:
                file.writelines(mono.data for mono in blocks())
        (track := spool.with_suffix(".levels")).write_bytes(meter.finish().tobytes())
    return _PartScan(frames, track, survey, kept, decoder.skipped_s, decoder.stopped_early)


def _within(decoder: decode.Decoder, window: decode.Part) -> Iterator[np.ndarray]:
    for block in decoder:
        before = decoder.frames - len(block)
        block = block[max(0, window.start - before) : None if window.stop is None else max(0, window.stop - before)]
        if len(block):
            yield block
        if window.stop is not None and decoder.frames >= window.stop:
            return


def run_here(steps: Steps) -> Any:
    """Run a generator's tasks in this process, and give what it returns."""
    try:
        tasks = next(steps)
        while True:
            tasks = steps.send([watcher(tasks)(task()) for task in tasks])
    except StopIteration as end:
        return end.value


def scan_here(info: AudioInfo, scratch: Path, start_s: float = 0, end_s: float | None = None) -> Scan:
    """Scan in this process: in memory if the recording is short, else through the scratch folder."""
    scanned: Scan
    try:
        scanned = run_here(scan(info, None, start_s, end_s))
    except TooLongForMemoryError:
        scanned = run_here(scan(info, scratch, start_s, end_s))
    return scanned
