"""The base models of HuBERT and wav2vec2, ContentVec among them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vcprep.models.encoders.layers import Attention, Convolution, Linear, Norm, linear
from vcprep.models.encoders.weights import Weights
from vcprep.runtime import files

_CPU_FRAMES = 64  # at once through the convolutions: the first one's output for a whole clip is 65 MB
_BASE_CONFIG = {
    "feat_extract_norm": "group",
    "do_stable_layer_norm": False,
    "conv_pos_batch_norm": False,
    "add_adapter": False,
    "feat_proj_layer_norm": True,
    "hidden_act": "gelu",
    "feat_extract_activation": "gelu",
}


def is_base(config: files.JsonObject) -> bool:
    return config["model_type"] != "wavlm" and all(
        config.get(key, usual) == usual for key, usual in _BASE_CONFIG.items()
    )


class Hubert:
    def __init__(self, weights: Weights, config: files.JsonObject, output_layers: tuple[int, ...]) -> None:
        self._output_layers, self._dtype, epsilon = output_layers, weights.dtype, config.get("layer_norm_eps", 1e-5)
        front, strides = "feature_extractor.conv_layers", config.get("conv_stride", (5, 2, 2, 2, 2, 2, 2))
        self._filters, self._first_stride = weights[f"{front}.0.conv.weight"][:, 0], strides[0]
        self._gain, self._shift = (weights[f"{front}.0.layer_norm.{name}"] for name in ("weight", "bias"))
        self._convolutions = [Convolution(weights, f"{front}.{n}.conv", strides[n]) for n in range(1, len(strides))]
        self._front_norm = Norm(weights, "feature_projection.layer_norm", epsilon)
        # Never in int8, which the front does not bear.
        weight, bias = (weights[f"feature_projection.projection.{name}"] for name in ("weight", "bias"))
        self._projection = Linear(weight, bias, self._dtype)
        length, direction = (weights[f"encoder.pos_conv_embed.conv.weight_{part}"] for part in "gv")
        position = (direction * (length / direction.norm(dim=(0, 1), keepdim=True)))[:, :, None].to(self._dtype)
        self._position = position.contiguous(memory_format=torch.channels_last)
        self._position_bias = weights["encoder.pos_conv_embed.conv.bias"].to(self._dtype)
        self._norm = Norm(weights, "encoder.layer_norm", epsilon)
        self._layers = [
            (
                Attention(weights, f"{name}.attention", config.get("num_attention_heads", 12)),
                Norm(weights, f"{name}.layer_norm", epsilon),
                linear(weights, f"{name}.feed_forward.intermediate_dense", gelu=True),
                linear(weights, f"{name}.feed_forward.output_dense"),
                Norm(weights, f"{name}.final_layer_norm", epsilon),
            )
            for name in (f"encoder.layers.{index}" for index in range(max(output_layers)))
        ]

    def front(self, clip: Tensor) -> Tensor:
        windows = clip.unfold(0, self._filters.shape[1], self._first_stride)
        first, windows = self._first_layer(windows - windows.mean(0))
        step, receptive_field = math.prod(each.stride for each in self._convolutions), 1
        for each in reversed(self._convolutions):
            receptive_field = (receptive_field - 1) * each.stride + each.kernel
        frames = (len(windows) - receptive_field) // step + 1
        at_once, parts = _CPU_FRAMES if clip.device.type == "cpu" else frames, []
        for start in range(0, frames, at_once):
            hidden = first(windows[start * step : (min(frames, start + at_once) - 1) * step + receptive_field])
            for convolution in self._convolutions:
                hidden = convolution(hidden)
            parts.append(hidden)
        return self._projection(self._front_norm(torch.cat(parts))).float()

    def _first_layer(self, centred: Tensor) -> tuple[Linear, Tensor]:
        """Fold the whole clip's group norm into the first convolution. Returns that layer, and its input rows."""
        if centred.device.type == "cpu":
            exact, filters = centred.double(), self._filters.double()
            variance = ((filters @ (exact.T @ exact / len(exact))) * filters).sum(1).float()
        else:  # not every card has fp64
            variance = (centred @ self._filters.T).square().mean(0)
        filters = self._filters * (self._gain / (variance + 1e-5).sqrt())[:, None]
        if self._dtype != torch.float32:
            # Samples need more bits than these types have, so each side goes in as a rough part and a remainder.
            rough, rough_filters = centred.to(self._dtype), filters.to(self._dtype)
            centred = torch.cat([rough, (centred - rough).to(self._dtype), rough], 1)
            filters = torch.cat([rough_filters, rough_filters, (filters - rough_filters).to(self._dtype)], 1)
        return Linear(filters, self._shift, self._dtype, gelu=True), centred

    def layers(self, hidden: Tensor, mask: Tensor | None) -> list[Tensor]:
        # Padding is zero here, as the convolution's own is.
        image, kernel = hidden.to(self._dtype)[:, None].permute(0, 3, 1, 2), self._position.shape[3]
        groups = hidden.shape[2] // self._position.shape[1]
        position = F.conv2d(image, self._position, self._position_bias, padding=(0, kernel // 2), groups=groups)
        hidden, outputs = self._norm(hidden + F.gelu(position[:, :, 0, : hidden.shape[1]].transpose(1, 2))), []
        for number, (attention, first_norm, fc1, fc2, second_norm) in enumerate(self._layers, 1):
            hidden = first_norm(hidden + attention(hidden, mask))
            hidden = second_norm(hidden + fc2(fc1(hidden)))
            if number in self._output_layers:
                outputs.append(hidden)
        return outputs
