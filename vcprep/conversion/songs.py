"""What `convert` does about music: the model that notices it, and taking the voice out."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from vcprep.audio.reader import Scan
from vcprep.conversion.channels import stream_of
from vcprep.errors import ModelError
from vcprep.models import separator, store
from vcprep.models.separator import RATE_HZ
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.stages.enhance.separation import OVERLAP_S, PIECE_S, write_vocals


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
    """Separate the voice with all its channels: taken out in mono, its doubles and reverb would stay in the band."""
    info = mix.mono.info
    frames, step, overlap = round(mix.frames * RATE_HZ / info.sample_rate), PIECE_S * RATE_HZ, OVERLAP_S * RATE_HZ
    stream, firsts = stream_of(mix, info.channels, RATE_HZ), range(0, max(1, frames - overlap), step)

    def pieces() -> Iterator[Path]:
        sound = stream.take(0)
        for first in firsts:
            sound = np.concatenate([sound[step:], stream.take(min(step + overlap, frames - first) - len(sound[step:]))])
            pairs = np.split(sound, range(2, info.channels, 2), axis=1)
            voice = np.hstack([separator.vocals(pair, weights, device) for pair in pairs])
            files.write_bytes(piece := scratch / "piece.vocals", voice.tobytes())
            yield piece
            advance(1 / len(firsts))

    write_vocals(path, pieces(), info.channels)
