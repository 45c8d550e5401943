"""Find takes that occur twice, by landmarks that survive encoding, gain and other cuts.

Equal landmarks are found by sorting, on disk where there are many, so no clip is compared with every other.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from vcprep.audio.windows import sliding_max

_PEAK_FRAMES, _PEAK_BINS = 15, 11  # within which a peak is the highest
_HIGHEST_BIN = 128  # 4 kHz: what even a telephone copy keeps
_LONGEST_STEP = 63
_COMPANIONS = ((1, 2), (1, 3), (2, 4), (3, 5))
_BETTER_COPIES = 3
_SHARD_ROWS = 2_000_000
_LEAST_VOTES = 6
_LEAST_DENSITY = 0.02  # of the clip's landmarks in the matching stretch
_COVERED = 0.5


def landmarks(power: np.ndarray) -> np.ndarray:
    """(frames, bins) -> (n, 2) int64: a code for three spectral peaks and their spacing, and the first one's frame."""
    power = power[:, 3:_HIGHEST_BIN]
    around = sliding_max(sliding_max(power.T, _PEAK_BINS).T, _PEAK_FRAMES)
    # Peaks must stand out in their own band too, or steady hum would match itself everywhere.
    frame, band = np.nonzero((power == around) & (power > 1e-4 * power.max()) & (power > 6 * np.median(power, axis=0)))
    found = [np.zeros((0, 2), np.int64)]
    for second, third in _COMPANIONS:
        a = np.arange(max(0, len(frame) - third))
        a = a[frame[a + third] - frame[a] <= _LONGEST_STEP]
        code = band[a] << 26 | band[a + second] << 19 | band[a + third] << 12
        code |= (frame[a + second] - frame[a]) << 6 | (frame[a + third] - frame[a])
        found.append(np.column_stack([code, frame[a]]))
    return np.concatenate(found).astype(np.int64)


class _Shards:
    """Rows of three numbers, divided by their first among files that each fit in memory."""

    def __init__(self, folder: Path, expected_rows: float) -> None:
        folder.mkdir(parents=True)
        self._paths = [folder / str(index) for index in range(1 + int(expected_rows // _SHARD_ROWS))]
        self._waiting: list[np.ndarray] = []
        self._rows = 0

    def add(self, rows: np.ndarray) -> None:
        self._waiting.append(rows)
        self._rows += len(rows)
        if self._rows > _SHARD_ROWS:
            self._flush()

    def _flush(self) -> None:
        rows = np.concatenate([np.zeros((0, 3), np.int64), *self._waiting])
        self._waiting, self._rows = [], 0
        shard = rows[:, 0] % 1_000_003 % len(self._paths)
        order = np.argsort(shard, kind="stable")
        parts = np.split(rows[order], np.searchsorted(shard[order], np.arange(1, len(self._paths))))
        for path, part in zip(self._paths, parts, strict=True):
            with open(path, "ab") as file:
                file.write(part.tobytes())

    def __iter__(self) -> Iterator[np.ndarray]:
        self._flush()
        return (np.fromfile(path, np.int64).reshape(-1, 3) for path in self._paths)


def find_duplicates(load: Callable[[int], np.ndarray], clips: int, seconds: float, scratch: Path) -> dict[int, int]:
    """Clips are numbered from the best down. Maps each clip that better ones mostly repeat to the chief of those."""
    by_code, by_clip = (_Shards(scratch / name, 150 * seconds) for name in ("codes", "votes"))
    for clip in range(clips):
        marks = load(clip)
        by_code.add(np.column_stack([marks[:, 0], np.full(len(marks), clip), marks[:, 1]]))
    for rows in by_code:
        code, owner, frame = rows[np.argsort(rows[:, 0], kind="stable")].T
        group_start = np.asarray(np.searchsorted(code, code))
        for place in range(_BETTER_COPIES):  # each occurrence votes for the first few, which are the best
            later = np.flatnonzero(np.arange(len(code)) > group_start + place)
            later = later[owner[later] != owner[group_start[later] + place]]
            first = group_start[later] + place
            by_clip.add(
                np.column_stack(
                    [owner[later], owner[first] << 16 | (frame[first] - frame[later] + 2**15), frame[later]]
                )
            )

    stretches: dict[int, list[tuple[int, np.ndarray]]] = defaultdict(list)
    for rows in by_clip:
        worse, alignment, frame = rows[np.lexsort((rows[:, 1], rows[:, 0]))].T
        # The same take agrees on one time offset, give or take a frame. Chance does not.
        starts = np.flatnonzero((np.diff(worse, prepend=-1) != 0) | (np.diff(alignment, prepend=-9) > 1))
        ends = np.append(starts[1:], len(worse))[: len(starts)]
        for start, end in zip(starts[ends - starts >= _LEAST_VOTES], ends[ends - starts >= _LEAST_VOTES], strict=True):
            stretches[int(worse[start])].append((int(alignment[start] >> 16), frame[start:end]))

    found = {}
    for clip, matches in stretches.items():
        frames = load(clip)[:, 1]
        covered, chief = np.zeros(len(frames), bool), (0, 0)
        for better, votes in matches:
            inside = (frames >= votes.min()) & (frames <= votes.max())
            if len(votes) >= _LEAST_DENSITY * inside.sum() and len(np.unique(votes // 10)) >= 4:
                covered |= inside
                chief = max(chief, (len(votes), -better))
        if covered.mean() >= _COVERED:
            found[clip] = -chief[1]
    return found
