"""The first pass over a recording that is to be converted: its pitch, its loudness, and what kind of sound it is."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from vcprep.audio.filters import high_pass
from vcprep.audio.loudness import block_powers
from vcprep.audio.reader import Scan
from vcprep.audio.wav import resample
from vcprep.models import filterbank, pitch
from vcprep.models.events import MUSIC, MUSIC_LIKELY, events_of
from vcprep.runtime.machine.limits import usable_cores

_PART_S = 16  # a whole number of pitch frames


@dataclass(frozen=True)
class Survey:
    track_hz: np.ndarray
    powers: np.ndarray  # of its loudness blocks
    events: np.ndarray  # (10 ms frames, 3) from the event model; with no frames where that is not at hand

    @property
    def has_music(self) -> bool:
        return bool(self.events[:, MUSIC].sum() > MUSIC_LIKELY * len(self.events))


def conversion_threads() -> int:
    return min(usable_cores(), 8)


def read_stretch(scanned: Scan, start_s: float, end_s: float) -> np.ndarray:
    """Read a stretch at 16 kHz, without DC offset."""
    rate = scanned.mono.info.sample_rate
    mono = scanned.mono.read(round(start_s * rate), min(round(end_s * rate), scanned.frames))
    # Taking the mean away spares the filter a step at the start, but alone would leave an offset in digital silence.
    return high_pass(resample(mono - mono.mean(), rate, pitch.RATE_HZ), 0.995)


def survey(scanned: Scan, *, with_events: bool) -> Survey:
    threads, seconds = conversion_threads(), scanned.frames / scanned.mono.info.sample_rate
    margin_s = 16 * pitch.FRAME_S  # the tracker's reach
    tracks, powers, events = [], [], [np.zeros((0, 3), np.float32)]
    with ThreadPoolExecutor(threads) as pool:
        for round_s in np.arange(0, seconds, threads * _PART_S):  # in rounds, so that little audio is held
            starts_s = np.arange(round_s, seconds, _PART_S)[:threads]
            parts = [read_stretch(scanned, max(0, at_s - margin_s), at_s + _PART_S + margin_s) for at_s in starts_s]
            found = pool.map(pitch.track, parts)
            events += pool.map(_events, parts) if with_events else []
            for start_s, track_hz in zip(starts_s, found, strict=True):
                first = round(min(start_s, margin_s) / pitch.FRAME_S)
                tracks.append(track_hz[first : first + round(_PART_S / pitch.FRAME_S)])
            powers += [block_powers(audio, pitch.RATE_HZ) for audio in parts]
    return Survey(np.concatenate(tracks), np.concatenate(powers), np.concatenate(events))


def _events(mono: np.ndarray) -> np.ndarray:
    return events_of(filterbank.filterbank(filterbank.frames_of(mono)))
