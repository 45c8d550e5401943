"""The finished voice: the network, a bank of the target's own frames, and its settings, in one file."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vcprep.voice.analysis import ENVELOPE, FRAMES_PER_CONTENT, PERIODICITY
from vcprep.voice.archive import read_archive, write_archive
from vcprep.voice.batches import Batch, whole_clip
from vcprep.voice.corpus import Corpus
from vcprep.voice.network import Network, Shape

_KIND = "model"
_BANK_FRAMES = 30_000  # ten minutes, for each speaker
_ALL_BANKS_FRAMES = 150_000
_NEIGHBOURS = 4
# A network trained on error answers with an average. These move its answer towards frames that the target really spoke.
_HIDDEN_PULL = 0.4
_ENVELOPE_PULL = 0.4


def arrays_of(module: torch.nn.Module, prefix: str) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": tensor.detach().cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def tensors_under(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, Tensor]:
    return {name[len(prefix) + 1 :]: torch.from_numpy(a) for name, a in arrays.items() if name.startswith(f"{prefix}.")}


@dataclass
class Voice:
    network: Network
    banks: list[tuple[Tensor, Tensor]]  # per speaker: hidden (n, width) and envelopes (n, 2, 128), float16
    speakers: list[str]
    encoder: str
    encoder_key: str
    step: int

    @staticmethod
    @torch.no_grad()
    def gather_banks(network: Network, corpus: Corpus) -> list[tuple[Tensor, Tensor]]:
        device, banks = network.content_std.device, []
        wanted = min(_BANK_FRAMES, _ALL_BANKS_FRAMES // network.shape.speakers)
        for speaker in range(network.shape.speakers):
            own = np.flatnonzero(corpus.speakers == speaker)
            own = own[np.argsort(corpus.digests[own])]  # a spread over all recordings
            own = own[: 1 + np.searchsorted(np.cumsum(corpus.lengths[own]), wanted)]
            hidden = torch.empty(int(corpus.lengths[own].sum()), network.shape.width, dtype=torch.float16)
            envelopes = torch.empty(len(hidden), FRAMES_PER_CONTENT, ENVELOPE.stop, dtype=torch.float16)
            for clip, end in zip(own, np.cumsum(corpus.lengths[own]), strict=True):
                batch, rows = whole_clip(corpus, int(clip)), slice(end - corpus.lengths[clip], end)
                hidden[rows] = network.listen(*batch.on(device))[0].cpu()
                envelopes[rows] = batch.frames[0, :, ENVELOPE].unflatten(0, (-1, FRAMES_PER_CONTENT))
            banks.append((hidden, envelopes))
        return banks

    def save(self, path: Path) -> None:
        arrays = arrays_of(self.network, "network")
        for speaker, (hidden, envelopes) in enumerate(self.banks):
            arrays |= {f"bank.{speaker}.hidden": hidden.numpy(), f"bank.{speaker}.envelopes": envelopes.numpy()}
        about = {"speakers": self.speakers, "encoder": self.encoder, "encoder_key": self.encoder_key, "step": self.step}
        write_archive(path, _KIND, arrays, about | {"shape": asdict(self.network.shape)})

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Voice":
        arrays, about = read_archive(path, _KIND)
        network = Network(Shape(**about["shape"]))
        network.load_state_dict(tensors_under(arrays, "network"))
        stored = tensors_under(arrays, "bank")
        banks = [(stored[f"{n}.hidden"], stored[f"{n}.envelopes"]) for n in range(network.shape.speakers)]
        return cls(
            network.to(device).eval(), banks, about["speakers"], about["encoder"], about["encoder_key"], about["step"]
        )


class Speaker:
    """One of a model's voices, ready on the network's device."""

    def __init__(self, voice: Voice, number: int) -> None:
        self._network, self.device = voice.network, voice.network.content_std.device
        self._number = torch.tensor([number], device=self.device)
        self._hidden, self._envelopes = (tensor.to(self.device) for tensor in voice.banks[number])
        keys = self._hidden.float()
        self._centre = keys.mean(0)
        self._keys = F.normalize(keys.sub_(self._centre), out=keys)

    @torch.no_grad()
    def respeak(self, content: Tensor, frames: Tensor) -> Tensor:
        """Centred content (n, dimensions) and frames (2n, COLUMNS) with their pitch -> the frames in this voice."""
        content, frames, number = Batch(content[None], frames[None], self._number).on(self.device)
        hidden = self._network.listen(content, frames, number)
        if retrieves := len(self._keys) >= _NEIGHBOURS:  # a speaker whose clips have all been excluded has no bank
            queries = (hidden[0] - self._centre).split(64)
            nearest = torch.cat([(part @ self._keys.T).topk(_NEIGHBOURS).indices for part in queries])
            hidden = hidden.lerp(self._hidden[nearest].float().mean(1), _HIDDEN_PULL)
        envelope, periodicity = (part[0] for part in self._network.speak(hidden, frames, number))
        if retrieves:
            detail = self._envelopes[nearest[:, 0]].flatten(0, 1) - envelope
            detail = detail - (detail * self._network.band_weights).mean(1, keepdim=True)  # its shape, not its level
            envelope = envelope + _ENVELOPE_PULL * detail
        return torch.cat([envelope, periodicity, frames[0, :, PERIODICITY.stop :]], dim=1)
