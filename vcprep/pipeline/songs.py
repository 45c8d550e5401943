"""What `convert` does about music: notice it, or take the voice out and put the band back afterwards."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soxr

from vcprep.audio.probe import probe
from vcprep.audio.reader import Scan, scan_here
from vcprep.audio.wav import resample
from vcprep.errors import ModelError
from vcprep.models import filterbank, store
from vcprep.models.events import MUSIC, MUSIC_LIKELY
from vcprep.models.separator import RATE_HZ
from vcprep.runtime.context import Context
from vcprep.stages.hearing.stretches import events_of
from vcprep.stages.slicing.separation import piece_tasks, write_vocals

if TYPE_CHECKING:
    from vcprep.voice.inference.conversion import Survey

_SAMPLES, _SAMPLE_S = 6, 8


def can_hear_music(context: Context) -> bool:
    try:
        store.fetch(context, [store.EVENTS, store.EVENT_STATISTICS], optional=True)
    except ModelError:
        context.say("The input is not checked for music: the model for that could not be downloaded.")
        return False
    return True


def has_music(scanned: Scan) -> bool:
    """By a few samples from all along it."""
    rate = scanned.mono.info.sample_rate
    length = min(_SAMPLE_S * rate, scanned.frames)
    shares = []
    for first in np.linspace(0, scanned.frames - length, min(_SAMPLES, scanned.frames // length)).astype(int).tolist():
        mono = resample(scanned.mono.read(first, first + length), rate, filterbank.RATE_HZ)
        shares.append(events_of(filterbank.filterbank(filterbank.frames_of(mono)))[:, MUSIC].mean())
    return bool(np.mean(shares) > MUSIC_LIKELY)


def separated(mix: Scan, scratch: Path, weights: Path, device: str, advance: Callable[[float], object]) -> Scan:
    tasks, pieces = list(piece_tasks(mix, scratch, weights, device)), []
    for task in tasks:
        pieces.append(task())
        advance(1 / len(tasks))
    write_vocals(path := scratch / "vocals.wav", pieces)
    return scan_here(probe(path), scratch / "vocals")


def with_band(converted: Iterable[np.ndarray], mix: Scan, voice: Scan, surveyed: "Survey") -> Iterator[np.ndarray]:
    """Blocks at 44.1 kHz. The band is the mix less the old voice, and keeps its balance with the new one."""
    from vcprep.voice.inference.conversion import soften_peaks

    whole, waiting, at = _resampled(mix), np.zeros(0, np.float32), 0
    band_gain = np.float32(surveyed.output_gain * surveyed.gain)
    for block in converted:
        while len(waiting) < len(block):
            waiting = np.concatenate([waiting, next(whole, np.zeros(len(block), np.float32))])
        band, waiting = np.split(waiting, [len(block)])
        yield soften_peaks(block + (band - voice.mono.read(at, at + len(block))) * band_gain)
        at += len(block)


def _resampled(mix: Scan) -> Iterator[np.ndarray]:
    rate = mix.mono.info.sample_rate
    stream = soxr.ResampleStream(rate, RATE_HZ, 1)
    for first in range(0, mix.frames, 10 * rate):
        stop = min(mix.frames, first + 10 * rate)
        yield stream.resample_chunk(mix.mono.read(first, stop), last=stop == mix.frames)
