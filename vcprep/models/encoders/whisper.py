"""Whisper's encoder, as far as the last layer that is output_layers."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vcprep.audio.spectra import slaney_filters
from vcprep.models.encoders.layers import Attention, Convolution, Norm, linear
from vcprep.models.encoders.weights import Weights
from vcprep.runtime import files

TAIL_FRAMES = 12  # Transformers pads every clip to 30 s. A short silent tail serves as well, at a quarter of the cost.
_RATE_HZ, _FFT, _MEL_HOP, _HOP = 16000, 400, 160, 320


def frame_count(clip: Tensor) -> int:
    return len(clip) // _HOP + 1 + TAIL_FRAMES


class Whisper:
    def __init__(self, weights: Weights, config: files.JsonObject, output_layers: tuple[int, ...]) -> None:
        self._output_layers, device = output_layers, weights.device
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
            for name in (f"encoder.layers.{index}" for index in range(max(output_layers)))
        ]

    def front(self, clip: Tensor) -> Tensor:
        return self.fronts([clip], None)[0]

    def fronts(self, clips: list[Tensor], mask: Tensor | None) -> Tensor:
        """Turn a batch of clips into (batch, frames, width). Clip by clip, a card's time would go into launches."""
        frames = max(map(frame_count, clips))
        padded = pad_sequence(clips, batch_first=True)
        padded = F.pad(padded, (0, frames * _HOP - padded.shape[1]))
        spectrum = torch.view_as_real(
            torch.stft(padded, _FFT, _MEL_HOP, window=self._window, return_complex=True).mT[:, :-1]
        )
        mel = ((spectrum[..., 0].square() + spectrum[..., 1].square()) @ self._mel_filters.T).clamp(min=1e-10).log10()
        hidden = (torch.maximum(mel, mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
        if mask is not None:  # zero beyond a clip's end, as the convolution's own padding is
            hidden = (hidden.unflatten(1, (frames, -1)) * mask[:, :, None, None]).flatten(1, 2)
        for convolution in self._convolutions:
            hidden = convolution(F.pad(hidden, (0, 0, 1, 1)))
        return hidden + self._positions[:frames]

    def layers(self, hidden: Tensor, mask: Tensor | None) -> list[Tensor]:
        outputs = []
        for number, (first_norm, attention, second_norm, fc1, fc2) in enumerate(self._layers, 1):
            hidden = hidden + attention(first_norm(hidden), mask)
            hidden = hidden + fc2(fc1(second_norm(hidden)))
            if number in self._output_layers:
                outputs.append(F.layer_norm(hidden, hidden.shape[-1:]))
        return outputs
