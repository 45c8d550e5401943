"""Divide audio into segments of up to two seconds, short enough to hold one speaker. Lengths are in 10 ms frames."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vcprep.audio.windows import edges, sliding_max, sliding_mean, sliding_min
from vcprep.models import speaker
from vcprep.models.events import MUSIC, SINGING, events_of, is_voice
from vcprep.models.filterbank import filterbank, frames_of

SEGMENT = np.dtype(
    [
        ("start", "<i4"),
        ("end", "<i4"),
        ("singing", "<f2"),  # the event model's mean probabilities
        ("music", "<f2"),
        ("periodic", "<f2"),  # least in a whisper
        ("level_db", "<f2"),
        ("rise_db", "<f2"),  # above the quietest moment nearby
        ("voice", "<f2", speaker.DIMENSIONS),  # the embedding
    ]
)
NO_SEGMENTS = np.zeros(0, SEGMENT)
SHORTEST_FRAMES = 10
WORKER_BYTES = 300 * 2**20
_PAUSE_FRAMES, _PAUSE_DB = 11, 28  # the silence before a p, t or k is shorter
_SHORTEST_HALF = 60


def lengths(segments: np.ndarray) -> np.ndarray:
    return segments["end"] - segments["start"]


class Segmentation(NamedTuple):
    """The analysis of one piece of audio. Its segments have no embeddings yet, since a GPU may make those."""

    segments: np.ndarray
    banks: list[np.ndarray]  # (frames, 80) for each
    events: np.ndarray  # (frames, 3)

    def embedded(self, device: str | None = None) -> np.ndarray:
        self.segments["voice"] = speaker.embed(self.banks, device)
        return self.segments


def segment_audio(mono: np.ndarray, first: int = 0, stop: int | None = None) -> Segmentation:
    """Segment (samples,) at 16 kHz from frame `first` to `stop`; the rest is context."""
    bank = filterbank(frames := frames_of(mono))
    events, level_db = events_of(bank), 10 * np.log10(sliding_mean(np.exp(bank[:, :60]).sum(1), 3))
    brief_db, near_db = sliding_max(level_db, _PAUSE_FRAMES), sliding_max(level_db, 101)
    around = np.pad(near_db, 50, mode="edge")
    # Against the quieter side, so that a soft speaker beside a loud one is no pause.
    peak_db = np.maximum(np.minimum(around[:-100], around[100:]), near_db - 15)
    floor_db = sliding_min(brief_db, 301)
    is_pause = (brief_db < peak_db - _PAUSE_DB) | ((brief_db < floor_db + 4) & (brief_db < peak_db - 12))
    sounding, depth_db = ~sliding_max(is_pause, _PAUSE_FRAMES) & is_voice(events), brief_db + sliding_mean(level_db, 21)
    spans = [
        slice(*part)
        for start, end in edges(sounding[first:stop]) + first
        if end - start >= SHORTEST_FRAMES
        for part in _split(start, end, depth_db)
    ]
    found = np.zeros(len(spans), SEGMENT)
    for row, span in zip(found, spans, strict=True):
        row["start"], row["end"] = span.start, span.stop
        row["singing"], row["music"] = events[span, [SINGING, MUSIC]].mean(0)
        loudest = span.start + np.argsort(level_db[span], kind="stable")[-40::4]
        row["periodic"], row["level_db"] = _periodicity(frames[loudest]), level_db[loudest].mean()
        row["rise_db"] = row["level_db"] - floor_db[span].min()
    return Segmentation(found, [bank[span] for span in spans], events[first:stop])


def _split(start: int, end: int, depth_db: np.ndarray) -> Iterator[tuple[int, int]]:
    """At the deepest dips, where a turn is most likely to end."""
    waiting = [(start, end)]
    while waiting:
        start, end = waiting.pop()
        if end - start <= speaker.LONGEST_FRAMES:
            yield start, end
        else:
            cut = start + _SHORTEST_HALF + int(depth_db[start + _SHORTEST_HALF : end - _SHORTEST_HALF].argmin())
            waiting += [(cut, end), (start, cut)]


def _periodicity(frames: np.ndarray) -> float:
    """(n, 400) -> the usual height of the cepstrum's peak between 70 and 500 Hz."""
    spectrum = np.abs(np.fft.rfft(frames * np.hanning(frames.shape[1]), 1024))[:, :257]
    cepstrum = np.fft.irfft(np.log(spectrum + 1e-3 * spectrum.max() + 1e-12))
    return float(np.median(cepstrum[:, 16:115].max(1)))
