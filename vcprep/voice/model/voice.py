"""The finished voice: the network, a bank of the target's own frames, and its settings, in one file."""

from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vcprep.audio.windows import sliding_gaussian
from vcprep.voice.model.archive import CHECKPOINT, MODEL, pack_archive, read_archive, read_metadata
from vcprep.voice.model.network import RANDOM_LOCK, Network, Shape, shape_of
from vcprep.voice.vocoder.frames import BAND_SHARES, ENVELOPE, LOG_F0

_NEIGHBOURS = 8  # k, of the kNN search in the bank
_PULL = 0.2  # towards frames that the target really spoke: more sounds more alike, and costs words
# A network trained on an L1 loss predicts an average, whose formants are too shallow.
_SHARPENING, _FORMANT_BANDS = 0.27, 6


def arrays_of(tensors: dict[str, Tensor], prefix: str) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": tensor.cpu().numpy() for name, tensor in tensors.items()}


def tensors_under(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, Tensor]:
    return {name[len(prefix) + 1 :]: torch.from_numpy(a) for name, a in arrays.items() if name.startswith(f"{prefix}.")}


@dataclass
class Voice:
    network: Network
    banks: list[Tensor]  # per speaker: the network's hidden frames (n, width), float16
    speakers: list[str]
    encoder: str | None
    encoder_key: str
    step: int

    def pack(self) -> bytes:
        arrays = arrays_of(self.network.state_dict(), "network")
        arrays |= {f"bank.{speaker}.hidden": hidden.numpy() for speaker, hidden in enumerate(self.banks)}
        about = {"speakers": self.speakers, "encoder": self.encoder, "encoder_key": self.encoder_key, "step": self.step}
        return pack_archive(MODEL, arrays, about | {"shape": asdict(self.network.shape)})

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Voice":
        """Load a model, or a checkpoint's averaged weights. With no bank, those sound a little less alike."""
        (arrays, about), metadata = read_archive(path, MODEL, CHECKPOINT), read_metadata(path)
        if about["kind"] == MODEL:
            shape, weights = Shape(**about["shape"]), tensors_under(arrays, "network")
        else:
            weights = tensors_under(arrays, "average")
            shape = shape_of(
                about["state"]["model_size"], len(weights["content_std"]), len(metadata.speakers), metadata.vocoder
            )
        with RANDOM_LOCK:
            network = Network(shape)
        network.load_state_dict(weights)
        stored = tensors_under(arrays, "bank")
        banks = [stored.get(f"{n}.hidden", torch.empty(0, shape.width)) for n in range(shape.speakers)]
        return cls(
            network.to(device).eval(), banks, metadata.speakers, metadata.encoder, metadata.encoder_key, metadata.step
        )


class Speaker:
    """One speaker of a model, with its kNN bank on the network's device."""

    def __init__(self, voice: Voice, number: int) -> None:
        self._network, self.device = voice.network, voice.network.content_std.device
        self._number = torch.tensor([number], device=self.device)
        self._hidden = voice.banks[number].to(self.device)
        keys = self._hidden.float()
        self._centre = keys.mean(0)
        self._keys = F.normalize(keys.sub_(self._centre), out=keys)

    @torch.no_grad()
    def convert_frames(self, content: Tensor, frames: Tensor) -> Tensor:
        """Centred content (n, dimensions) and frames (2n, columns) with their pitch -> the frames in this voice."""
        content, frames = (each[None].to(self.device).float() for each in (content, frames))
        hidden = self._network.encode(content, frames, self._number)
        if len(self._keys) >= _NEIGHBOURS:  # a speaker whose clips have all been excluded has no bank
            queries = (hidden[0] - self._centre).split(256)
            nearest = torch.cat([(part @ self._keys.T).topk(_NEIGHBOURS).indices for part in queries])
            hidden = hidden.lerp(self._hidden[nearest].float().mean(1), _PULL)
        amplitudes, shares = (part[0] for part in self._network.decode(hidden, frames, self._number))
        amplitudes[:, ENVELOPE] = sharpen_formants(amplitudes[:, ENVELOPE])
        return torch.cat([amplitudes, shares, frames[0, :, LOG_F0:]], dim=1)


@cache
def _blur() -> np.ndarray:
    return np.stack([sliding_gaussian(row, _FORMANT_BANDS) for row in np.eye(len(BAND_SHARES), dtype=np.float32)])


def sharpen_formants(envelope: Tensor) -> Tensor:
    """(frames, 128) -> the same with deeper peaks and valleys, each frame at its former power."""
    blur, log_shares = (
        torch.from_numpy(array).to(envelope.device) for array in (_blur(), np.log(BAND_SHARES, dtype=np.float32))
    )
    sharper = envelope + _SHARPENING * (envelope - envelope @ blur)
    before, after = ((2 * each + log_shares).logsumexp(1, keepdim=True) for each in (envelope, sharper))
    return sharper + (before - after) / 2
