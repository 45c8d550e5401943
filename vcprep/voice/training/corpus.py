"""The training clips, and windows drawn from them.

A batch depends on its step's number alone, so resuming and the number of workers change nothing.
"""

import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np

from vcprep.runtime.parallel.local import ProcessExecutor
from vcprep.runtime.temporary import scratch_folder
from vcprep.voice.model.sizes import WINDOW
from vcprep.voice.training.preparation import TrainingFeatures
from vcprep.voice.vocoder.frames import FRAMES_PER_CONTENT, LEVEL_DB, speech_sum

_OVERHANG = 8  # frames by which a window may pass a clip's end, so that the ends are seen often enough
_FASTEST_TEMPO = 1.25
Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # content, frames and speaker, as in a `Batch`


@dataclass(frozen=True)
class Corpus:
    """An index of the clips, held as plain arrays so that half a million take a few megabytes in each worker."""

    features: TrainingFeatures
    digests: np.ndarray  # (clips,) bytes
    lengths: np.ndarray  # (clips,) content frames
    copies: np.ndarray  # (clips,) content arrays
    speakers: np.ndarray  # (clips,)

    def __len__(self) -> int:
        return len(self.digests)

    def subset(self, indices: Sequence[int] | np.ndarray) -> "Corpus":
        columns = (self.digests, self.lengths, self.copies, self.speakers)
        return Corpus(self.features, *(column[indices] for column in columns))

    def spread(self, speaker: int, frames: float) -> np.ndarray:
        """Return the indices of enough of a speaker's clips to pass so many frames, from all over their recordings."""
        own = np.flatnonzero(self.speakers == speaker)
        own = own[np.argsort(self.digests[own])]
        return own[: 1 + np.searchsorted(np.cumsum(self.lengths[own]), frames)]

    def read(self, clip: int, copy: int = 0, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Centred content (n, dimensions) and frames (n, 2, columns), as float16, for some rows of a clip, or all."""
        digest = self.digests[clip].decode()
        frames = self.features.frames.load(digest, lazily=True)
        content = self.features.contents[copy].load(digest, lazily=True)
        total, number = speech_sum(content, frames[:, LEVEL_DB])
        rows = np.arange(self.lengths[clip]) if rows is None else rows
        # Encoders differ by a frame or two in how many they give.
        centred = content[np.minimum(rows, len(content) - 1)].astype(np.float32) - total / max(1, number)
        pairs = frames.reshape(-1, FRAMES_PER_CONTENT, frames.shape[1])
        return centred.astype(np.float16), np.asarray(pairs[np.minimum(rows, len(pairs) - 1)])


class Windows:
    """Draws the random windows that make up one process's share of each step's batch."""

    def __init__(
        self, corpus: Corpus, size: int, rank: int = 0, processes: int = 1, *, stretched: bool = False
    ) -> None:
        self.corpus, self._size, self._share = corpus, size, slice(rank, None, processes)
        self._fastest = _FASTEST_TEMPO if stretched else 1.0
        self._ends = np.cumsum(corpus.lengths)

    def draw(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The clip (batch,), copy (batch,) and rows (batch, WINDOW) of each window."""
        uniform = np.random.default_rng(step).random((self._size, 4))[self._share].T
        clips = np.searchsorted(self._ends, uniform[0] * self._ends[-1], side="right")
        lengths = self.corpus.lengths[clips]
        starts = (uniform[1] * (np.maximum(lengths - WINDOW, 0) + 2 * _OVERHANG)).astype(int) - _OVERHANG
        # Rows are skipped or repeated: interpolating between them would blur the consonants.
        offsets = np.rint(np.arange(WINDOW) * self._fastest ** (2 * uniform[3, :, None] - 1)).astype(int)
        rows = np.clip(starts[:, None] + offsets, 0, lengths[:, None] - 1)
        return clips, (uniform[2] * self.corpus.copies[clips]).astype(int), rows

    def read(self, step: int) -> Arrays:
        clips, copies, rows = self.draw(step)
        windows = [self.corpus.read(*window) for window in zip(clips, copies, rows, strict=True)]
        content, frames = (np.stack(column) for column in zip(*windows, strict=True))
        return content, frames.reshape(len(clips), -1, frames.shape[-1]), self.corpus.speakers[clips]


@contextmanager
def streamed(windows: Windows, first_step: int, workers: int, prefetch: int) -> Iterator[Iterator[Arrays]]:
    """Batches from disk, in order.

    Unlike a torch DataLoader's, these workers never import torch (a sixth of the RAM), and need no /dev/shm.
    """
    if not workers:
        yield map(windows.read, count(first_step))
        return

    def in_order() -> Iterator[Arrays]:
        ahead: deque[Future[Arrays]] = deque()
        for step in count(first_step):
            ahead.append(executor.submit(partial(_read_shared, folder, step)))
            if len(ahead) > workers * prefetch:
                yield ahead.popleft().result()

    with scratch_folder() as folder, closing(ProcessExecutor(workers)) as executor:
        (folder / "windows").write_bytes(pickle.dumps(windows))  # sent once, and not with every task
        yield in_order()


@cache
def _shared_windows(folder: Path) -> Windows:
    windows: Windows = pickle.loads((folder / "windows").read_bytes())
    return windows


def _read_shared(folder: Path, step: int) -> Arrays:
    return _shared_windows(folder).read(step)
