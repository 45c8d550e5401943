"""What a trained model must offer for `convert` to use it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from vcprep.audio.reader import Scan
from vcprep.conversion.melody import PitchMap, PitchRange
from vcprep.conversion.survey import Survey
from vcprep.runtime.context import Context

RATE_HZ = 44100


class Converter(Protocol):
    """One voice, loaded."""

    device: str
    pitch_range: PitchRange | None  # a model from elsewhere does not tell

    def convert(self, recording: Scan, survey: Survey, pitch_map: PitchMap) -> Iterator[np.ndarray]:
        """Blocks of float32 at `RATE_HZ`: exactly as long as the recording, and about as loud."""


class Model(Protocol):
    """A model that has been found and described, and is yet to be loaded."""

    @property
    def file(self) -> Path:
        """The weights that are used."""

    @property
    def speakers(self) -> list[str]: ...

    def load(self, context: Context, speaker: str, encoder: str | None) -> Converter: ...
