"""Whisper's encoder, as far as the last layer that is wanted."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcprep.audio.spectra import slaney_filters
from vcprep.models.encoders.layers import Attention, Convolution, Norm, linear
from vcprep.models.encoders.weights import Weights
from vcprep.runtime import files

TAIL_FRAMES = 12  # Transformers pads every clip to 30 s. A short silent tail serves as well, at a quarter of the cost.
_RATE_HZ, _FFT, _MEL_HOP, _HOP = 16000, 400, 160, 320


class Whisper:
    def __init__(self, weights: Weights, config: files.JsonObject, wanted: tuple[int, ...]) -> None:
        self._wanted, device = wanted, weights.device
        self._mel_filters = torch.from_numpy(slaney_filters(_RATE_HZ, _FFT, config.get("num_mel_bins", 80))).to(device)
        self._window = torch.hann_window(_FFT, device=device)
        self._convolutions = [Convolution(weights, f"encoder.conv{stride}", stride) for stride in (1, 2)]
        self._positions = weights["encoder.embed_positions.weight"]
        self._layers = [
            (
                Norm(weights, f"{name}.self_attn_layer_norm", 1e-5),
                Attention(weights, f"{name}.self_attn", config.get("encoder_attention_heads", 6)),
                Norm(weights, f"{name}.final_layer_norm", 1e-5),
                linear(weights, f"{name}.fc1", gelu=True),
                linear(weights, f"{name}.fc2"),
            )
            for name in (f"encoder.layers.{index}" for index in range(max(wanted)))
        ]

    def front(self, clip: Tensor) -> Tensor:
        frames = len(clip) // _HOP + 1 + TAIL_FRAMES
        padded = F.pad(clip, (0, frames * _HOP - len(clip)))
        spectrum = torch.view_as_real(
            torch.stft(padded, _FFT, _MEL_HOP, window=self._window, return_complex=True).T[:-1]
        )
        mel = ((spectrum[..., 0].square() + spectrum[..., 1].square()) @ self._mel_filters.T).clamp(min=1e-10).log10()
        hidden = (torch.maximum(mel, mel.max() - 8) + 4) / 4
        for convolution in self._convolutions:
            hidden = convolution(F.pad(hidden, (0, 0, 1, 1)))
        return hidden + self._positions[:frames]

    def layers(self, hidden: Tensor, mask: Tensor | None) -> list[Tensor]:
        outputs = []
        for number, (first_norm, attention, second_norm, widen, narrow) in enumerate(self._layers, 1):
            hidden = hidden + attention(first_norm(hidden), mask)
            hidden = hidden + narrow(widen(second_norm(hidden)))
            if number in self._wanted:
                outputs.append(F.layer_norm(hidden, hidden.shape[-1:]))
        return outputs
