"""Divide audio into segments of up to two seconds, each of one speaker or of overlap. Lengths are in 10 ms frames."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import require_fields

from vcprep.audio.windows import edges, sliding_max, sliding_mean, sliding_min
from vcprep.models import speaker
from vcprep.models.events import MUSIC, SINGING, events_of, is_voice
from vcprep.models.filterbank import HOP, filterbank, frames_of
from vcprep.models.segmentation import ALONE, OVERLAP, SILENCE, WINDOW_FRAMES, segment

SEGMENT = np.dtype(
    [
        ("start", "<i4"),
        ("end", "<i4"),
        # For each window of the segmentation model that holds it: where that starts, and who speaks (0 for no one).
        ("window", "<i4", 2),
        ("local_speaker", "u1", 2),
        ("overlap", "<f2"),  # its highest probability, or 0 for one speaker
        ("doubt", "<f2"),  # the mean probability that anyone but its local speaker is speaking
        ("singing", "<f2"),  # the event model's mean probabilities
        ("music", "<f2"),
        ("periodic", "<f2"),  # least in a whisper
        ("level_db", "<f2"),
        ("rise_db", "<f2"),  # above the quietest moment nearby
        ("treble_db", "<f2"),  # above 4 kHz, against the rest: it tells microphones and lines apart
        ("voice", "<f2", speaker.DIMENSIONS),  # the embedding, or zeros where none was needed
    ]
)
NO_SEGMENTS = np.zeros(0, SEGMENT)
SHORTEST_FRAMES = 10
STEP_FRAMES = WINDOW_FRAMES // 2  # between windows
WORKER_BYTES = 500 * 2**20
LIKELY_OVERLAP = 0.3
_PAUSE_FRAMES, _PAUSE_DB = 11, 28  # the silence before a p, t or k is shorter
_LONG_PAUSE_FRAMES = 25
_PHRASE_FRAMES = 40  # the shortest phrase, and the shortest pause between two
_SHORTEST_HALF = 60
_OVERLAP_POSSIBLE, _OVERLAP_MARGIN = 0.1, 5
_SAME_VOICE_COSINE = 0.45  # between a long segment and the mean of a few others


def lengths(segments: np.ndarray) -> np.ndarray:
    return segments["end"] - segments["start"]


def upgraded(segments: np.ndarray) -> np.ndarray:
    """Read segments that were stored with fewer fields as speech with no overlap. Their recording may be gone."""
    if segments.dtype != SEGMENT:
        segments = require_fields(segments, SEGMENT)
        segments["window"], segments["local_speaker"] = segments["start"][:, None], 1
    return segments


def shifted(segments: np.ndarray, frames: int) -> np.ndarray:
    """Move segments later in time, in place."""
    for name in ("start", "end", "window"):
        segments[name] += frames
    return segments


def speaker_changes(segments: np.ndarray) -> np.ndarray:
    """Return the segmentation model's vote on each pair of neighbours: 1 for two speakers, -1 for one, 0 for none."""
    window, who = segments["window"], segments["local_speaker"]
    before, after = who[:-1, :, None], who[1:, None]
    shared = (window[:-1, :, None] == window[1:, None]) & (before > 0) & (after > 0)
    return np.where(before != after, 1, -1).sum((1, 2), where=shared) / np.maximum(shared.sum((1, 2)), 1)


class Segmentation(NamedTuple):
    """The analysis of one piece of audio. Its segments have no embeddings yet, since a GPU may make those."""

    segments: np.ndarray
    banks: list[np.ndarray]  # (frames, 80) for each
    events: np.ndarray  # (frames, 3)

    def embedded(self, device: str | None = None) -> np.ndarray:
        """Return the segments with embeddings. Those cost most, so in a monologue only a sample gets them."""
        segments = self.segments

        def embed(rows: np.ndarray) -> np.ndarray:
            segments["voice"][rows] = found = speaker.embed([self.banks[row] for row in rows], device)
            return found

        todo, is_speech = np.flatnonzero(segments["overlap"] == 0), segments["local_speaker"].max(1) > 0
        has_others = (segments["overlap"] >= LIKELY_OVERLAP).any() or (speaker_changes(segments[is_speech]) > -1).any()
        if is_speech.any() and not has_others:
            found = embed(sample := np.flatnonzero(is_speech)[_sample(segments[is_speech])])
            others = found.sum(0) - found
            needed = _SAME_VOICE_COSINE * np.minimum(1, lengths(segments[sample]) / 150) ** 0.5
            is_one_voice = ((found * others).sum(1) > needed * np.linalg.norm(others, axis=1)).all()
            todo = np.setdiff1d(todo[~is_speech[todo]] if is_one_voice else todo, sample)
        embed(todo)
        return segments


def _sample(segments: np.ndarray) -> np.ndarray:
    """Return the rows of the two longest segments, and of the longest in each phrase, or each 5 s of a long one."""
    starts, longest = segments["start"], np.argsort(-lengths(segments), kind="stable")
    begins_phrase = np.append(True, starts[1:] - segments["end"][:-1] >= _PHRASE_FRAMES)
    phrase_starts = np.maximum.accumulate(starts * begins_phrase)
    parts = starts - (starts - phrase_starts) % STEP_FRAMES
    chosen = longest[np.unique(parts[longest], return_index=True)[1]]
    return np.union1d(longest[:2], chosen[lengths(segments[chosen]) >= _PHRASE_FRAMES])


def segment_audio(mono: np.ndarray, first: int = 0, stop: int | None = None, *, in_int8: bool = False) -> Segmentation:
    """Segment (samples,) at 16 kHz from frame `first` to `stop`; the rest is context."""
    bank = filterbank(frames := frames_of(mono))
    events, level_db = events_of(bank), 10 * np.log10(sliding_mean(np.exp(bank[:, :60]).sum(1), 3))
    windows = _windows(mono, stop or len(bank), in_int8)
    speech, overlap, is_change = _combine(windows, len(bank))
    brief_db = sliding_max(level_db, _PAUSE_FRAMES)
    floor_db, depth_db = sliding_min(brief_db, 301), brief_db + sliding_mean(level_db, 21)
    is_pause = _pauses(level_db, brief_db, floor_db)
    is_long_pause = sliding_max(sliding_min(is_pause, _LONG_PAUSE_FRAMES), _LONG_PAUSE_FRAMES)
    # The segmentation model learnt only speech: it may miss singing, and take an instrument for a speaker.
    is_overlap = sliding_max(overlap > _OVERLAP_POSSIBLE, 2 * _OVERLAP_MARGIN + 1)
    is_music = (events[:, MUSIC] > 0.5) & ~is_voice(events)
    is_overlap &= ~is_music & (sliding_mean(events[:, SINGING], 101) < 0.5)
    is_alone = (((speech > 0.5) & ~is_long_pause & ~is_music) | (is_voice(events) & ~is_pause)) & ~is_overlap
    spans = [(start, end) for start, end in edges(is_overlap[first:stop]) + first]
    for start, end in edges(is_alone[first:stop]) + first:
        for low, high in pairwise([start, *np.flatnonzero(is_change[start:end]) + start, end]):
            spans += _split(low, high, depth_db) if high - low >= SHORTEST_FRAMES else ()
    spans.sort()
    found = np.zeros(len(spans), SEGMENT)
    for row, (start, end) in zip(found, spans, strict=True):
        row["start"], row["end"] = start, end
        row["singing"], row["music"] = events[start:end, [SINGING, MUSIC]].mean(0)
        loudest = start + np.argsort(level_db[start:end], kind="stable")[-40::4]
        row["periodic"], row["level_db"] = _periodicity(frames[loudest]), level_db[loudest].mean()
        row["rise_db"] = row["level_db"] - floor_db[start:end].min()
        row["treble_db"] = 10 * np.log10(np.exp(bank[loudest, 64:]).sum(1)).mean() - row["level_db"]
        if is_overlap[start]:
            row["overlap"] = max(overlap[start:end].max(), _OVERLAP_POSSIBLE)
            continue
        holding = [at for at in windows if 0 <= (start + end) // 2 - at < WINDOW_FRAMES][:2]
        for slot, at in enumerate(holding):
            alone = (mean := windows[at][max(0, start - at) : end - at].mean(0))[ALONE]
            row["doubt"] += (1 - mean[SILENCE] - alone.max()) / len(holding)
            row["window"][slot], row["local_speaker"][slot] = at, (1 + alone.argmax()) * (alone.max() > 0.3)
    return Segmentation(found, [bank[start:end] for start, end in spans], events[first:stop])


def _windows(mono: np.ndarray, stop: int, in_int8: bool) -> dict[int, np.ndarray]:
    """Return the segmentation model's probabilities for windows that start before `stop`, by their first frame."""
    last = max(0, len(mono) // HOP - WINDOW_FRAMES)
    starts = [at for at in (*range(0, last, STEP_FRAMES), last) if at < stop]
    windows = np.stack([mono[at * HOP :][: WINDOW_FRAMES * HOP] for at in starts])
    return dict(zip(starts, segment(windows, in_int8=in_int8), strict=True))


def _combine(windows: dict[int, np.ndarray], frames: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return for each frame the probabilities of speech and of overlap, and whether any window changes speaker."""
    total, is_change = np.full((frames, OVERLAP + 1), 1e-9), np.zeros(frames, bool)
    for at, window in windows.items():
        total[at : at + len(window)] += window * np.hamming(len(window))[:, None]  # its middle has most context
        spoken = np.flatnonzero(window[:, ALONE].sum(1) > 0.5)
        is_change[at + spoken[1:][np.diff(window[spoken, ALONE].argmax(1)) != 0]] = True
    total /= total.sum(1, keepdims=True)
    return 1 - total[:, SILENCE], total[:, OVERLAP], is_change


def _pauses(level_db: np.ndarray, brief_db: np.ndarray, floor_db: np.ndarray) -> np.ndarray:
    near_db = sliding_max(level_db, 101)
    around = np.pad(near_db, 50, mode="edge")
    # Against the quieter side, so that a soft speaker beside a loud one is no pause.
    peak_db = np.maximum(np.minimum(around[:-100], around[100:]), near_db - 15)
    is_quiet = (brief_db < peak_db - _PAUSE_DB) | ((brief_db < floor_db + 4) & (brief_db < peak_db - 12))
    return sliding_max(is_quiet, _PAUSE_FRAMES)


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
