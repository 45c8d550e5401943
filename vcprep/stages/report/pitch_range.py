"""Find the pitch range that each speaker's clips cover."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from vcprep.dataset.folder import Dataset
from vcprep.errors import DamagedFileError
from vcprep.runtime import wording
from vcprep.stages.features.records import latest_pitch_set

_PERCENTILES = (2.5, 97.5)  # beyond them lie creak, slips of the tracker, and notes too rare to learn
_SAMPLED_CLIPS, _FEWEST_CLIPS = 2000, 20  # in all, and of one speaker


@dataclass(frozen=True)
class CoveredPitch:
    low_hz: int
    high_hz: int
    low_note: str
    high_note: str

    def __str__(self) -> str:
        return wording.pitch_span(self.low_hz, self.high_hz)


def covered_pitch(dataset: Dataset, digests: Mapping[str, Sequence[str]]) -> dict[str, CoveredPitch]:
    """Given the digests of each speaker's clips, return the range of each speaker who has a pitch."""
    store, ranges = latest_pitch_set(dataset), {}
    for speaker, own in digests.items() if store.folder.exists() else ():
        tracks_hz = [np.zeros(0, np.float32)]
        for digest in own[:: 1 + len(own) // max(_FEWEST_CLIPS, _SAMPLED_CLIPS // len(digests))]:
            with suppress(DamagedFileError):  # the page shows a dataset whose pitch is still to be tracked
                tracks_hz.append(store.load(digest))
        if (f0_hz := np.concatenate(tracks_hz)).any():
            low_hz, high_hz = (round(hz) for hz in np.percentile(f0_hz[f0_hz > 0], _PERCENTILES).tolist())
            ranges[speaker] = CoveredPitch(low_hz, high_hz, wording.note(low_hz), wording.note(high_hz))
    return ranges
