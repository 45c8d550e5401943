"""Batches as tensors: gathered on the device where the data fits there, else streamed from disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vcprep.runtime.machine.transfer import upload
from vcprep.sizing.cost import Settings
from vcprep.voice.training.corpus import Corpus, Windows, streamed
from vcprep.voice.vocoder.frames import FRAMES_PER_CONTENT


class Batch(NamedTuple):
    content: Tensor  # (batch, n, dimensions), centred
    frames: Tensor  # (batch, 2n, columns)
    speaker: Tensor  # (batch,)

    def uploaded(self, device: torch.device) -> "Batch":
        return Batch(*(upload(tensor, device) for tensor in self))

    def on(self, device: torch.device) -> "Batch":
        """Return the batch on `device` in float32, as the network takes it."""
        content, frames, speaker = self.uploaded(device)
        return Batch(content.float(), frames.float(), speaker)


def whole_clip(corpus: Corpus, clip: int, copy: int = 0) -> Batch:
    content, frames = map(torch.from_numpy, corpus.read(clip, copy))
    return Batch(content[None], frames.flatten(0, 1)[None], torch.tensor([int(corpus.speakers[clip])]))


def _resident(windows: Windows, first_step: int, device: torch.device) -> Iterator[Batch]:
    """The same batches as from disk, gathered from two tensors that stay on the device."""
    corpus = windows.corpus
    frame_starts = np.cumsum(corpus.lengths) - corpus.lengths
    content_starts = np.cumsum(corpus.lengths * corpus.copies) - corpus.lengths * corpus.copies
    dimensions, columns = (array.shape[-1] for array in corpus.read(0))
    content = torch.empty(int(corpus.lengths @ corpus.copies), dimensions, dtype=torch.float16, device=device)
    frames = torch.empty(int(corpus.lengths.sum()), FRAMES_PER_CONTENT, columns, dtype=torch.float16, device=device)
    for clip, length in enumerate(corpus.lengths):
        for copy in range(corpus.copies[clip]):
            arrays = corpus.read(clip, copy)
            content[content_starts[clip] + copy * length :][:length] = torch.from_numpy(arrays[0]).to(device)
        frames[frame_starts[clip] :][:length] = torch.from_numpy(arrays[1]).to(device)

    def gather(step: int) -> Batch:
        clips, copies, rows = windows.draw(step)
        content_rows = (content_starts[clips] + copies * corpus.lengths[clips])[:, None] + rows
        indices = np.column_stack([content_rows, frame_starts[clips, None] + rows, corpus.speakers[clips]])
        in_content, in_frames, speakers = upload(torch.from_numpy(indices), device).split(rows.shape[1], dim=1)
        return Batch(content[in_content], frames[in_frames].flatten(1, 2), speakers[:, 0])

    return map(gather, count(first_step))


@contextmanager
def batches(windows: Windows, settings: Settings, first_step: int, device: torch.device) -> Iterator[Iterator[Batch]]:
    if settings.data_on_device:
        yield _resident(windows, first_step, device)
        return
    with streamed(windows, first_step, settings.num_workers, settings.prefetch) as arrays:
        yield (Batch(*map(torch.from_numpy, each)) for each in arrays)
