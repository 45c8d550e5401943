"""Reduce a recording to three figures per 10 ms, which is all that choosing its cuts needs."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

FULL, HIGH, TONAL = range(3)  # the rows of a level track
SILENCE_DB = -140.0
_ANALYSIS_HZ = 16000
_FLUSH_FRAMES, _HASHED_FRAMES = 2000, 2**18
_TONE_EVERY_FRAMES = 50
_TONE_WINDOW = np.hanning(1024).astype(np.float32)
_TONE_GROUP_BINS = 16


def frame_samples(sample_rate: int) -> int:
    return round(sample_rate / 100)


@dataclass(frozen=True)
class LevelTrack:
    """A recording's track from `LevelMeter`. A long one's lies in a scratch file, row after row."""

    frames: int
    stored: np.ndarray | Path

    @staticmethod
    def joined(parts: Iterable[np.ndarray], frames: int, path: Path | None) -> "LevelTrack":
        if path is None:
            return LevelTrack(frames, np.concatenate(list(parts), axis=1))
        with open(path, "wb") as file:
            first = 0
            for part in parts:
                for row, levels in enumerate(part):
                    file.seek(2 * (row * frames + first))
                    file.write(levels.tobytes())
                first += part.shape[1]
        return LevelTrack(frames, path)

    def row(self, row: int, first: int = 0, stop: int | None = None) -> np.ndarray:
        stop = self.frames if stop is None else min(stop, self.frames)
        if isinstance(self.stored, Path):
            return np.fromfile(self.stored, np.int16, stop - first, offset=2 * (row * self.frames + first))
        return self.stored[row, first:stop]

    def fingerprint(self) -> str:
        known = hashlib.blake2b(digest_size=10)
        for row, first in ((row, first) for row in range(3) for first in range(0, self.frames, _HASHED_FRAMES)):
            known.update(self.row(row, first, first + _HASHED_FRAMES).tobytes())
        return known.hexdigest()


class LevelMeter:
    """Takes mono blocks of any size, and gives the same track however they were divided.

    Records store a hash of the track to recognise their recording, so its values must never change.
    """

    def __init__(self, sample_rate: int) -> None:
        self._hop = frame_samples(sample_rate)
        # Every nth sample with no filter: aliasing moves energy about, but keeps its amount.
        self._stride = max(1, round(sample_rate / _ANALYSIS_HZ))
        self._analysis_hz = sample_rate / self._stride
        self._frames = np.empty((_FLUSH_FRAMES, -(-self._hop // self._stride)), np.float32)
        self._steps = np.empty_like(self._frames)  # reused, as allocating it takes longer than filling it
        self._filled = 0
        self._rest = np.zeros(0, np.float32)
        self._tracks = [np.zeros((3, 0), np.int16)]

    def add(self, mono: np.ndarray) -> None:
        if len(self._rest):
            needed = self._hop - len(self._rest)
            self._rest, mono = np.concatenate([self._rest, mono[:needed]]), mono[needed:]
            if len(self._rest) < self._hop:
                return
            self._store(self._rest[None])
        whole = len(mono) // self._hop * self._hop
        self._store(mono[:whole].reshape(-1, self._hop))
        self._rest = mono[whole:].copy()

    def _store(self, frames: np.ndarray) -> None:
        while len(frames):
            taken = min(len(frames), _FLUSH_FRAMES - self._filled)
            self._frames[self._filled : self._filled + taken] = frames[:taken, :: self._stride]
            self._filled, frames = self._filled + taken, frames[taken:]
            if self._filled == _FLUSH_FRAMES:
                self._flush()

    def finish(self) -> np.ndarray:
        """Return (3, frames) int16, in hundredths: level in dBFS, level of the highs in dB, and tonality, 0 to 1."""
        if self._filled:
            self._flush()
        return np.concatenate(self._tracks, axis=1)

    def _flush(self) -> None:
        frames, self._filled = self._frames[: self._filled], 0
        width = frames.shape[1]
        track = np.empty((3, len(frames)), np.int16)
        track[TONAL] = np.rint(100 * self._tonality(frames))  # first, as the next line gives hum overtones
        # Without each frame's mean, DC offset and most rumble are gone. Differences stress the consonants.
        frames -= (frames @ np.full(width, 1 / width, np.float32))[:, None]
        steps = self._steps[: len(frames)]
        np.subtract(frames.reshape(-1)[1:], frames.reshape(-1)[:-1], out=steps.reshape(-1)[:-1])
        power = np.stack([np.einsum("fn,fn->f", rows, rows) for rows in (frames, steps[:, :-1])]) / width
        track[:TONAL] = np.rint(1000 * np.log10(power + 10 ** (SILENCE_DB / 10)))
        self._tracks.append(track)

    def _tonality(self, frames: np.ndarray) -> np.ndarray:
        """Return the share of energy in narrow peaks above mains hum, which tells a held note from hiss."""
        flat, size = frames.reshape(-1), len(_TONE_WINDOW)
        if len(flat) < size:
            return np.zeros(len(frames))
        starts = np.minimum(np.arange(0, len(flat), _TONE_EVERY_FRAMES * frames.shape[1]), len(flat) - size)
        windows = np.lib.stride_tricks.sliding_window_view(flat, size)[starts]
        windows -= windows.mean(1, keepdims=True)
        power = np.abs(np.fft.rfft(windows * _TONE_WINDOW)[:, 1:]) ** 2 + np.float32(1e-20)
        groups = power.reshape(len(power), -1, _TONE_GROUP_BINS)
        background = np.exp(np.log(groups).mean(2, keepdims=True))
        peaks = np.where(groups > 15 * background, groups, 0).reshape(power.shape)
        share = peaks[:, round(95 / self._analysis_hz * size) :].sum(1) / power.sum(1)
        return np.repeat(share, _TONE_EVERY_FRAMES)[: len(frames)]
