"""Whisper's decoder, a token at a time for a batch of sounds."""

from collections import defaultdict
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from vcprep.models.encoders.layers import Linear, Norm, joined_linear, linear
from vcprep.models.encoders.weights import Weights
from vcprep.runtime import files


@dataclass
class KeyValueCache:
    """For each layer, keys and values as (2, batch, heads, positions, width)."""

    cross_kv: list[Tensor]
    self_kv: list[Tensor]
    is_sound: Tensor | None  # (batch, 1, 1, frames), where the sounds differ in length
    length: int = 0

    def keep(self, rows: Tensor) -> None:
        for layers in (self.cross_kv, self.self_kv):
            for index, both in enumerate(layers):  # one by one, so that they are never all held twice
                layers[index] = both[:, rows]
        self.is_sound = None if self.is_sound is None else self.is_sound[rows]


class _Layer:
    def __init__(self, weights: Weights, name: str) -> None:
        own, cross = f"{name}.self_attn", f"{name}.encoder_attn"
        self.norms = [Norm(weights, f"{part}_layer_norm", 1e-5) for part in (own, cross, f"{name}.final")]
        self.own, self.own_out = joined_linear(weights, own, "qkv"), linear(weights, f"{own}.out_proj")
        self.query, self.cross = joined_linear(weights, cross, "q"), joined_linear(weights, cross, "kv")
        self.cross_out = linear(weights, f"{cross}.out_proj")
        self.widen, self.narrow = linear(weights, f"{name}.fc1", gelu=True), linear(weights, f"{name}.fc2")


class Decoder:
    def __init__(self, weights: Weights, config: files.JsonObject, timing_heads: list[list[int]] | None) -> None:
        """`timing_heads` are the (layer, head) pairs whose attention follows the speech."""
        depth, self._heads = config["decoder_layers"], config["decoder_attention_heads"]
        self._tokens = weights["decoder.embed_tokens.weight"].to(weights.dtype)
        self._positions = weights["decoder.embed_positions.weight"]
        self._layers = [_Layer(weights, f"decoder.layers.{index}") for index in range(depth)]
        self._norm, self._out = Norm(weights, "decoder.layer_norm", 1e-5), Linear(self._tokens, None, weights.dtype)
        self._timing: dict[int, list[int]] = defaultdict(list)
        # A distilled model may name heads of its teacher's.
        for layer, head in [pair for pair in timing_heads or () if pair[0] < depth] or [
            [depth - 1, head] for head in range(self._heads)
        ]:
            self._timing[layer].append(head)

    @property
    def most_tokens(self) -> int:
        return len(self._positions)

    def new_cache(self, sounds: list[Tensor], tokens: int) -> KeyValueCache:
        """Make the cache from the encoder's (frames, width) for each sound, with room for so many tokens."""
        lengths = torch.tensor([len(sound) for sound in sounds])
        shape = 2, len(sounds), self._heads, int(lengths.max()), self._tokens.shape[1] // self._heads
        cross_kv = [self._tokens.new_zeros(shape) for _ in self._layers]
        for layer, both in zip(self._layers, cross_kv, strict=True):
            for row, sound in enumerate(sounds):
                both[:, row, :, : len(sound)] = (
                    layer.cross(sound).unflatten(1, (2, self._heads, -1)).permute(1, 2, 0, 3)
                )
        is_sound = (torch.arange(shape[3]) < lengths[:, None])[:, None, None].to(self._tokens.device)
        self_kv = [self._tokens.new_zeros(*shape[:3], tokens, shape[4]) for _ in self._layers]
        return KeyValueCache(cross_kv, self_kv, is_sound if lengths.min() < lengths.max() else None)

    def step(self, tokens: Tensor, cache: KeyValueCache) -> tuple[Tensor, Tensor]:
        """The last token (batch,) -> the next's logits (batch, vocabulary), and attention (batch, heads, frames)."""
        at, attention = cache.length, []
        hidden = self._tokens[tokens] + self._positions[at]
        for index, layer in enumerate(self._layers):
            past, cross = cache.self_kv[index][:, :, :, : at + 1], cache.cross_kv[index]
            new = layer.own(layer.norms[0](hidden)).unflatten(1, (3, self._heads, 1, -1)).transpose(0, 1)
            past[:, :, :, at:] = new[1:]
            hidden = hidden + layer.own_out(F.scaled_dot_product_attention(new[0], *past).flatten(1))
            query = layer.query(layer.norms[1](hidden)).unflatten(1, (self._heads, 1, -1))
            scores = (query * query.shape[3] ** -0.5) @ cross[0].mT
            shares = (scores if cache.is_sound is None else scores.where(cache.is_sound, -torch.inf)).softmax(3)
            hidden = hidden + layer.cross_out((shares @ cross[1]).flatten(1))
            hidden = hidden + layer.narrow(layer.widen(layer.norms[2](hidden)))
            attention += [shares[:, head, 0] for head in self._timing.get(index, ())]
        cache.length += 1
        return self._out(self._norm(hidden)).float(), torch.stack(attention, 1)
