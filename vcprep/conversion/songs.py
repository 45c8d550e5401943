"""What `convert` does about music: the model that notices it, taking the voice out, and putting the band back."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import soxr

from vcprep.audio.reader import Scan
from vcprep.errors import ModelError
from vcprep.models import store
from vcprep.models.separator import RATE_HZ
from vcprep.runtime.context import Context
from vcprep.stages.enhance.separation import piece_tasks, write_vocals


def has_event_model(context: Context) -> bool:
    try:
        store.fetch(context, [store.EVENTS, store.EVENT_STATISTICS], optional=True)
    except ModelError:
        context.say("The model that knows music and singing could not be downloaded, so only the pitch is judged.")
        return False
    return True


def write_voice(
    path: Path, mix: Scan, scratch: Path, weights: Path, device: str, advance: Callable[[float], object]
) -> None:
    tasks, pieces = list(piece_tasks(mix, scratch, weights, device)), []
    for task in tasks:
        pieces.append(task())
        advance(1 / len(tasks))
    write_vocals(path, pieces)


def with_band(converted: Iterable[np.ndarray], mix: Scan, voice: Scan) -> Iterator[np.ndarray]:
    """Add the band, which is the mix less the old voice, to blocks at 44.1 kHz."""
    whole, waiting, at = _resampled(mix), np.zeros(0, np.float32), 0
    for block in converted:
        while len(waiting) < len(block):
            waiting = np.concatenate([waiting, next(whole, np.zeros(len(block), np.float32))])
        band, waiting = np.split(waiting, [len(block)])
        yield block + band - voice.mono.read(at, at + len(block))
        at += len(block)


def _resampled(mix: Scan) -> Iterator[np.ndarray]:
    rate = mix.mono.info.sample_rate
    stream = soxr.ResampleStream(rate, RATE_HZ, 1)
    for first in range(0, mix.frames, 10 * rate):
        stop = min(mix.frames, first + 10 * rate)
        yield stream.resample_chunk(mix.mono.read(first, stop), last=stop == mix.frames)
