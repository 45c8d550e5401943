"""The loss on held-out clips, which are read once and then stay on the device."""

import numpy as np
import torch

from vcprep.voice.model.network import Network
from vcprep.voice.training.batches import whole_clip
from vcprep.voice.training.corpus import Corpus
from vcprep.voice.training.graphs import Graphed


class Validator:
    def __init__(self, network: Network, held_out: Corpus, device: torch.device, *, graphs: bool = False) -> None:
        """Each clip is scored as it is, and in its first perturbed copy."""
        cases = [(clip, copy) for clip in range(len(held_out)) for copy in range(min(2, held_out.copies[clip]))]
        self._network, self._device = network, device
        self._clips = [whole_clip(held_out, *case).uploaded(device) for case in cases]
        self._lengths = [held_out.lengths[clip] for clip, _ in cases]
        self._losses = torch.zeros(len(cases), device=device)
        self._run = Graphed(self._fill_losses, device, enabled=graphs)

    def loss(self) -> float:
        """Return the loss of the network's current weights. It synchronises with the device once."""
        self._run()
        return float(np.average(self._losses.tolist(), weights=self._lengths))

    @torch.no_grad()
    def _fill_losses(self) -> None:
        self._losses.copy_(torch.stack([self._network(*clip.on(self._device)) for clip in self._clips]))
