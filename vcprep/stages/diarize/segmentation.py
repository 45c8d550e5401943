"""Sound as stretches of up to two seconds, each short enough to hold one person. Lengths are in 10 ms frames."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vcprep.audio.windows import edges, sliding_max, sliding_mean, sliding_min
from vcprep.models import speaker
from vcprep.models.events import MUSIC, SINGING, SPEECH, detect_events
from vcprep.models.filterbank import filterbank, frames_of

STRETCH = np.dtype(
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
NO_STRETCHES = np.zeros(0, STRETCH)
SHORTEST_FRAMES = 10
WORKER_BYTES = 300 * 2**20
_VOICE_LIKELY = 0.3
_PAUSE_FRAMES, _PAUSE_DB = 11, 28  # the silence before a p, t or k is shorter
_SHORTEST_HALF = 60
_USUAL_LOG_POWER, _MOST_LIFT, _LOG_FLOOR = 24.0, 8.0, 7.0  # in the filter bank's natural logarithms


def lengths(stretches: np.ndarray) -> np.ndarray:
    return stretches["end"] - stretches["start"]


class Hearing(NamedTuple):
    """What is heard in one piece of sound. Its stretches have no embeddings yet, since a GPU may make those."""

    stretches: np.ndarray
    banks: list[np.ndarray]  # (frames, 80) for each
    events: np.ndarray  # (frames, 3)

    def embedded(self, device: str | None = None) -> np.ndarray:
        self.stretches["voice"] = speaker.embed(self.banks, device)
        return self.stretches


def events_of(bank: np.ndarray) -> np.ndarray:
    """The event model misses speech that is very quiet, or that a filter has left with empty bands."""
    loud = np.percentile(np.log(np.exp(bank).sum(1)), 95)
    return detect_events(np.logaddexp(bank + np.clip(_USUAL_LOG_POWER - loud, 0, _MOST_LIFT), np.float32(_LOG_FLOOR)))


def is_voice(events: np.ndarray) -> np.ndarray:
    return events[:, SPEECH] + events[:, SINGING] > _VOICE_LIKELY


def hear(mono: np.ndarray, first: int = 0, stop: int | None = None) -> Hearing:
    """(samples,) at 16 kHz. Frames `first` to `stop` are heard; the rest is context."""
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
    found = np.zeros(len(spans), STRETCH)
    for row, span in zip(found, spans, strict=True):
        row["start"], row["end"] = span.start, span.stop
        row["singing"], row["music"] = events[span, [SINGING, MUSIC]].mean(0)
        loudest = span.start + np.argsort(level_db[span], kind="stable")[-40::4]
        row["periodic"], row["level_db"] = _periodicity(frames[loudest]), level_db[loudest].mean()
        row["rise_db"] = row["level_db"] - floor_db[span].min()
    return Hearing(found, [bank[span] for span in spans], events[first:stop])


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
