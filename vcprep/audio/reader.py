"""Read a recording: decode it once, mix it to mono and measure its levels; then read any range of it."""

from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vcprep.audio import channel_faults, decode
from vcprep.audio.blocks import Block, BlockFormat
from vcprep.audio.info import AudioInfo, Faults
from vcprep.audio.levels import LevelMeter, LevelTrack, frame_samples
from vcprep.audio.mixdown import ChannelStatistics, ChannelSurvey, WeightCurve, Weights, even_weights, mix, mix_by_curve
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
    """Random access to a scanned recording as one channel. PCM is read again; other formats were kept by the scan."""

    info: AudioInfo
    weights: Mapping[BlockFormat, Weights]  # for the formats whose channels are not simply averaged
    decoded: tuple[Decoded, ...]
    changes: Mapping[BlockFormat, WeightCurve] = field(default_factory=dict)  # where no fixed weights suit

    def only(self, start: int, stop: int) -> "Mono":
        """Return a copy that holds only the decoded pieces that these frames need, to send to a worker."""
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

    def mixed(self, block: Block, first: int) -> np.ndarray:
        """Mix a block to mono. It begins at frame `first` of the file."""
        channels, only = block.form.channels, self.info.channel
        if only is not None and only < channels:
            return mix(block.samples, tuple(float(number == only) for number in range(channels)))
        if changes := self.changes.get(block.form):
            return mix_by_curve(block.samples, first, changes)
        return mix(block.samples, self.weights.get(block.form) or even_weights(channels))

    def _blocks(self, start: int, stop: int) -> Iterator[np.ndarray]:
        if not self.decoded:
            decoder = decode.Decoder(self.info, decode.Part(start, stop))
            for block in decoder:
                yield self.mixed(block, start + decoder.frames - len(block.samples))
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
    track: LevelTrack
    shortfall: str | None
    notes: list[str]  # on how it was read


class TooLongForMemoryError(Exception):
    """A recording that was taken for short is not: scan it again with a scratch folder."""


class _PartScan(NamedTuple):
    frames: int
    track: Path | np.ndarray  # in a file, where there is a scratch folder
    surveys: dict[BlockFormat, ChannelSurvey]
    kept: Path | np.ndarray | None
    faults: Faults


IN_MEMORY_SAMPLES = 6 * 2**20


def scan(info: AudioInfo, scratch: Path | None, start_s: float = 0, end_s: float | None = None) -> Steps:
    """Yield the tasks that scan a recording, or a range of it, and return its `Scan`.

    The result's rate is that of `Scan.mono.info`, which is higher than this `info`'s if the file's rises midway.
    """

    def tasks(mono: Mono, firsts: Sequence[int] = ()) -> list[Task]:
        parts, window = _parts(mono.info, start_s, end_s)
        if scratch is None and len(parts) > 1:
            raise TooLongForMemoryError
        return [
            partial(_scan_part, mono, part, window, scratch and scratch / f"{n}.f32", firsts[n] if firsts else 0)
            for n, part in enumerate(parts)
        ]

    info, done, faults = yield from decode.until_decoded(info, lambda info: tasks(Mono(info, {}, ())))
    first, stop = _in_frames(info, start_s, end_s)
    parts, window = _parts(info, start_s, end_s)
    firsts = list(accumulate((part.frames for part in done[:-1]), initial=first))
    mono: Mono = yield from _choose_mixing(info, list(zip(parts, firsts, strict=True)), window, done)
    if mono.weights or mono.changes:  # which is rare enough for another pass
        done = yield tasks(mono, firsts)

    frames = sum(part.frames for part in done)
    cut_by_caller = stop is not None and first + frames >= stop
    shortfall = faults.damage if cut_by_caller else info.shortfall(first + frames, faults)
    hop = frame_samples(info.sample_rate)
    track = LevelTrack.joined(_aligned_levels(done, hop), frames // hop, scratch and scratch / "whole.levels")
    starts = accumulate((part.frames for part in done), initial=first)
    decoded = [
        Decoded(at, part.frames, part.kept) for at, part in zip(starts, done, strict=False) if part.kept is not None
    ]
    notes = [*filter(None, [info.track_note]), *faults.notes()]
    if mono.changes:
        at_s = min(changes.frames[1] for changes in mono.changes.values()) / info.sample_rate
        notes.append(f"a channel flips or drops out, first at {at_s:.1f} s, so it is mixed stretch by stretch")
    return Scan(replace(mono, decoded=tuple(decoded)), first, frames, track, shortfall, notes)


def _aligned_levels(done: Sequence[_PartScan], hop: int) -> Iterator[np.ndarray]:
    """Parts need not end on a frame. Repeating a level where one falls short keeps the error under one frame."""
    position, last = 0, np.zeros((3, 1), np.int16)
    for part in done:
        low, position = position // hop, position + part.frames
        levels = np.fromfile(part.track, np.int16).reshape(3, -1) if isinstance(part.track, Path) else part.track
        last = levels[:, -1:] if levels.size else last
        yield levels
        yield last.repeat(position // hop - low - levels.shape[1], axis=1)


def _choose_mixing(
    info: AudioInfo, parts: Sequence[tuple[decode.Part, int]], window: decode.Part, done: Sequence[_PartScan]
) -> Steps:
    """Choose the mix-down, and return it as a `Mono` with nothing decoded. Each part comes with its first frame."""
    surveys: dict[BlockFormat, ChannelSurvey] = {}
    for form, survey in (each for part in done for each in part.surveys.items()):
        surveys.setdefault(form, ChannelSurvey(form.channels)).merge(survey)
    weights, changes = {form: survey.weights() for form, survey in surveys.items()}, {}
    if references := {
        form: each.reference() for form, each in surveys.items() if channel_faults.may_change(each, info.sample_rate)
    }:
        measured = yield [partial(_measure_part, info, part, window, first, references) for part, first in parts]
        for form in references:
            own = [frames for part in measured for frames in part[form]]
            if found := channel_faults.find_changes(own, weights[form], info.sample_rate):
                changes[form] = found
    uneven = {form: own for form, own in weights.items() if own != even_weights(form.channels) and form not in changes}
    return Mono(info, uneven, (), changes)


def _measure_part(
    info: AudioInfo, part: decode.Part, window: decode.Part, first: int, references: Mapping[BlockFormat, int]
) -> dict[BlockFormat, list[ChannelStatistics]]:
    measured: dict[BlockFormat, list[ChannelStatistics]] = {form: [] for form in references}
    for block in _within(decode.Decoder(info, part), window):
        if block.form in references:
            measured[block.form].append(
                channel_faults.measure(block.samples, first, info.sample_rate, references[block.form])
            )
        first += len(block.samples)
    return measured


def _in_frames(info: AudioInfo, start_s: float, end_s: float | None) -> decode.Part:
    return decode.Part(round(start_s * info.sample_rate), None if end_s is None else round(end_s * info.sample_rate))


def _parts(info: AudioInfo, start_s: float, end_s: float | None) -> tuple[list[decode.Part], decode.Part]:
    """Return the parts to decode, and which of each part's frames to keep."""
    if (wanted := _in_frames(info, start_s, end_s)) == decode.WHOLE:
        return decode.split(info), decode.WHOLE
    if info.kind in ("pcm", "flac"):
        return [decode.Part(min(wanted.start, round(info.seconds * info.sample_rate)), wanted.stop)], decode.WHOLE
    return ([wanted], decode.WHOLE) if info.kind == "spool" else ([decode.WHOLE], wanted)


def _scan_part(whole: Mono, part: decode.Part, window: decode.Part, spool: Path | None, first: int) -> _PartScan:
    """Decode, mix and measure one part. `first`, its frame in the file, is known and needed only on a second pass."""
    info = whole.info
    decoder, meter, surveys = (
        decode.Decoder(info, part),
        LevelMeter(info.sample_rate),
        dict[BlockFormat, ChannelSurvey](),
    )
    frames, seconds_by_cause = 0, defaultdict[str | None, float](float)

    def blocks() -> Iterator[np.ndarray]:
        nonlocal frames
        for block in _within(decoder, window):
            seconds_by_cause[block.cause] += len(block.samples) / info.sample_rate
            if block.form.channels > 1 and not block.cause and info.channel is None:
                surveys.setdefault(block.form, ChannelSurvey(block.form.channels)).add(block.samples)
            meter.add(mono := whole.mixed(block, first + frames))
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
        if info.is_direct:
            deque(blocks(), maxlen=0)
        else:
            with open(kept := spool, "wb") as file:
                file.writelines(mono.data for mono in blocks())
        (track := spool.with_suffix(".levels")).write_bytes(meter.finish().tobytes())
    silences = Faults(damaged_s=seconds_by_cause["damage"], gaps_s=seconds_by_cause["gap"])
    return _PartScan(frames, track, surveys, kept, decoder.faults + silences)


def _within(decoder: decode.Decoder, window: decode.Part) -> Iterator[Block]:
    for block in decoder:
        before = decoder.frames - len(block.samples)
        stop = None if window.stop is None else max(0, window.stop - before)
        if len(samples := block.samples[max(0, window.start - before) : stop]):
            yield block._replace(samples=samples)
        if window.stop is not None and decoder.frames >= window.stop:
            return


def run_here(steps: Steps) -> Any:
    """Run a generator's tasks in this process, and give what it returns."""
    try:
        tasks = next(steps)
        while True:
            try:
                results = [watcher(tasks)(task()) for task in tasks]
            except Exception as error:
                tasks = steps.throw(error)
            else:
                tasks = steps.send(results)
    except StopIteration as end:
        return end.value


def scan_here(info: AudioInfo, scratch: Path, start_s: float = 0, end_s: float | None = None) -> Scan:
    """Scan in this process: in memory if the recording is short, else through the scratch folder."""
    try:
        return run_here(scan(info, None, start_s, end_s))
    except TooLongForMemoryError:
        return run_here(scan(info, scratch, start_s, end_s))
