"""Stream samples from a file, whole or in parts that different processes can take."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import soundfile

from vcprep.audio.blocks import BLOCK_SAMPLES, Block, BlockFormat, finite
from vcprep.audio.ffmpeg import FFmpegDecoder, RateChangedError
from vcprep.audio.info import AudioInfo, Faults, check_limits
from vcprep.audio.probe import open_sndfile
from vcprep.runtime.parallel.executor import Task

_PART_S = 120
_MP3_PART_BYTES = 3 * 2**20
_SIXTEEN_BITS_OR_FEWER = ("PCM_16", "PCM_S8", "PCM_U8", "ULAW", "ALAW")


class Part(NamedTuple):
    """A range of a file: frames for PCM and FLAC, bytes for MP3. `stop` is None for the last."""

    start: int = 0
    stop: int | None = None


WHOLE = Part()


def split(info: AudioInfo) -> list[Part]:
    """Split a file into parts that decode independently. They never depend on the number of jobs."""
    if info.kind in ("stream", "spool"):
        return [WHOLE]
    if info.kind == "mp3":
        first, step, end = info.first_frame_byte, _MP3_PART_BYTES, info.path.stat().st_size
    else:
        first, step, end = 0, _PART_S * info.sample_rate, round(info.seconds * info.sample_rate)
    edges = [0, *range(first + step, end - step // 2, step)]
    return [Part(*pair) for pair in pairwise(edges)] + [Part(edges[-1])]


class Decoder:
    """Iterates over the blocks of a file or a part. Damage is recorded in `faults`, not raised."""

    def __init__(self, info: AudioInfo, part: Part = WHOLE) -> None:
        self.info, self.part = info, part
        self.frames = 0
        self._faults, self._ffmpeg = info.spooled_faults, FFmpegDecoder(info, *part)

    @property
    def faults(self) -> Faults:
        """The faults met so far. Inserted silence is not counted here, but marked on its blocks."""
        return self._faults + self._ffmpeg.faults

    def __iter__(self) -> Iterator[Block]:
        readers = {"pcm": self._sndfile_blocks, "flac": self._sndfile_blocks, "spool": self._spooled_blocks}
        for block in readers.get(self.info.kind, self._ffmpeg.__iter__)():
            self.frames += len(block.samples)
            check_limits(self.info.sample_rate, self.info.channels, self.frames / self.info.sample_rate)
            yield block

    def _sndfile_blocks(self) -> Iterator[Block]:
        form = BlockFormat(0, self.info.sample_rate, self.info.channels)
        with open(self.info.path, "rb") as file, open_sndfile(file) as sound:
            dtype = "int16" if sound.subtype in _SIXTEEN_BITS_OR_FEWER else "float32"  # int16 reads ten times faster
            left = min(self.part.stop or sound.frames, sound.frames) - self.part.start
            try:
                sound.seek(self.part.start)
                while left > 0:
                    samples = sound.read(min(left, BLOCK_SAMPLES // sound.channels), dtype, always_2d=True)
                    if not len(samples):
                        break
                    left -= len(samples)
                    yield Block(finite(samples) if sound.subtype in ("FLOAT", "DOUBLE") else samples, form)
            except soundfile.SoundFileError:
                pass
            self._faults = Faults(stopped_early=left > 0)

    def _spooled_blocks(self) -> Iterator[Block]:
        start, stop = self.part
        for first, frames, form, cause, dtype, path, offset in self.info.spooled:
            low, high = max(0, start - first), frames if stop is None else min(frames, stop - first)
            if low < high:
                samples = np.empty((form.channels, high - low), dtype)
                with open(path, "rb", buffering=0) as file:
                    for number, channel in enumerate(samples):
                        file.seek(offset + (number * frames + low) * samples.itemsize)
                        file.readinto(channel.data)
                yield Block(samples.T, form, cause)


def until_decoded(
    info: AudioInfo, make_tasks: Callable[[AudioInfo], Sequence[Task]]
) -> Generator[Sequence[Task], list[Any], tuple[AudioInfo, list[Any], Faults]]:
    """Yield a task for each part of a file, and start again as one stream if its rate changes or a part breaks off.

    Each task's result has `faults`. Returns the `AudioInfo` that worked, the results, and their faults together.
    """
    while True:
        try:
            done = yield make_tasks(info)
        except RateChangedError as error:
            info = replace(info, kind="stream", sample_rate=error.sample_rate)
            continue
        faults = sum((part.faults for part in done), Faults())
        # From the start of the file, FFmpeg gets past the damage and finds whatever follows it.
        if not (faults.stopped_early and (info.kind == "flac" or (info.kind == "mp3" and len(done) > 1))):
            return info, done, faults
        info = replace(info, kind="stream")
