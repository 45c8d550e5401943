"""The network: content, pitch and speaker in; the vocoder's amplitudes and shares out."""

import threading
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vcprep.voice.model.sizes import SIZES
from vcprep.voice.vocoder import VOCODERS
from vcprep.voice.vocoder.frames import ENVELOPE, FRAMES_PER_CONTENT, LOG_F0, VOICING

# torch has one random state for the whole process. Whoever seeds it or draws from it holds this, so that a run in one
# thread stays the same whatever another thread does.
RANDOM_LOCK = threading.Lock()
_KERNEL = 5


@dataclass(frozen=True)
class Shape:
    dimensions: int
    width: int
    content_blocks: int
    frame_blocks: int
    speakers: int
    vocoder: int  # its version


def shape_of(model_size: str, dimensions: int, speakers: int, vocoder: int) -> Shape:
    size = SIZES[model_size]
    return Shape(dimensions, size.width, size.content_blocks, size.frame_blocks, speakers, vocoder)


def _drop_channels(hidden: Tensor, share: float, training: bool) -> Tensor:
    """Apply dropout with one mask for a whole window, since neighbouring frames could fill in a per-frame mask."""
    return hidden * F.dropout(torch.ones_like(hidden[:, :1]), share) if training else hidden


class Block(nn.Module):
    """ConvNeXt on (batch, frames, width)."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self._dropout = dropout
        # As a channels-last image, the depthwise convolution needs no copy and takes the CPU's fast path.
        self.mix_time = nn.Conv2d(width, width, (1, _KERNEL), padding=(0, _KERNEL // 2), groups=width)
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 2 * width)
        self.shrink = nn.Linear(2 * width, width)
        self.scale = nn.Parameter(torch.full((width,), 0.3))

    def forward(self, hidden: Tensor) -> Tensor:
        change = self.mix_time(hidden[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0]
        change = self.shrink(F.gelu(self.expand(self.norm(change))))
        scale = _drop_channels(self.scale.expand(len(hidden), 1, -1), self._dropout, self.training)
        return torch.addcmul(hidden, change, scale)


class Network(nn.Module):
    content_mean: Tensor  # of uncentred content: what a very short input is taken to average
    content_std: Tensor
    envelope_mean: Tensor
    envelope_std: Tensor
    band_weights: Tensor
    log_f0_median: Tensor
    log_f0_std: Tensor

    def __init__(self, shape: Shape, dropout: float = 0.0, *, detunes: bool = False) -> None:
        """`dropout` and `detunes` act only in training."""
        super().__init__()
        self._dropout, self._detunes = dropout, detunes
        self.shape, self.vocoder, width = shape, VOCODERS[shape.vocoder], shape.width
        self.content_in = nn.Linear(shape.dimensions, width)
        self.pitch_in = nn.Linear(2 * FRAMES_PER_CONTENT, width)
        self.speaker_in = nn.Embedding(shape.speakers, width)
        nn.init.zeros_(self.speaker_in.weight)
        self.content_blocks = nn.Sequential(*(Block(width, dropout) for _ in range(shape.content_blocks)))
        self.upsample = nn.Linear(width, FRAMES_PER_CONTENT * width)
        self.pitch_again = nn.Linear(2, width)
        self.frame_blocks = nn.Sequential(*(Block(width, dropout) for _ in range(shape.frame_blocks)))
        self.norm = nn.LayerNorm(width)
        self.out = nn.Linear(width, self.vocoder.shares.stop)
        for name, size in (
            *(("content_mean", shape.dimensions), ("content_std", shape.dimensions)),
            *(("envelope_std", self.vocoder.amplitudes.stop), ("band_weights", ENVELOPE.stop)),
            *(("log_f0_median", shape.speakers), ("log_f0_std", shape.speakers)),
        ):
            self.register_buffer(name, torch.ones(size))
        self.register_buffer("envelope_mean", torch.zeros(shape.speakers, self.vocoder.amplitudes.stop))

    def _pitch(self, frames: Tensor, speaker: Tensor) -> Tensor:
        # A song may lie octaves from any speech heard. The vocoder still sings it; the timbre must not run wild.
        relative = (frames[..., LOG_F0] - self.log_f0_median[speaker, None]).clamp(-0.8, 0.8)
        if self.training and self._detunes:  # an exact contour would tell the network which clip this is
            stretch, shift = (spread * torch.randn_like(relative[:, :1]) for spread in (0.15, 0.04))
            relative = relative * (1 + stretch) + shift
        return torch.stack([3 * relative, 2 * frames[..., VOICING] - 1], dim=-1)

    def encode(self, content: Tensor, frames: Tensor, speaker: Tensor) -> Tensor:
        """Content (batch, n, dimensions), frames (batch, 2n, COLUMNS), speaker (batch,) -> (batch, n, width)."""
        scale = _drop_channels((1 / self.content_std).expand(len(content), 1, -1), self._dropout, self.training)
        pitch = self._pitch(frames, speaker).reshape(len(content), content.shape[1], -1)
        hidden = self.content_in(content * scale) + self.pitch_in(pitch) + self.speaker_in(speaker)[:, None]
        return self.content_blocks(hidden)

    def decode(self, hidden: Tensor, frames: Tensor, speaker: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, n, width) -> the amplitudes and the shares of (batch, 2n) frames, in float32."""
        hidden = self.upsample(hidden).reshape(len(hidden), -1, self.shape.width)
        hidden = self.frame_blocks(hidden + self.pitch_again(self._pitch(frames, speaker)))
        out = self.out(self.norm(hidden)).float()
        amplitudes = out[..., self.vocoder.amplitudes] * self.envelope_std + self.envelope_mean[speaker, None]
        return amplitudes, out[..., self.vocoder.shares].sigmoid()

    def forward(self, content: Tensor, frames: Tensor, speaker: Tensor) -> Tensor:
        """Return the training loss against the true frames."""
        amplitudes, shares = self.decode(self.encode(content, frames, speaker), frames, speaker)
        envelope = amplitudes[..., ENVELOPE]
        error, weights = envelope - frames[..., ENVELOPE], self.band_weights
        loss = (error.abs() * weights).mean() + (shares - frames[..., self.vocoder.shares]).abs().mean()
        if len(self.vocoder.floor_hz):
            loss = loss + 0.1 * (amplitudes[..., self.vocoder.floor] - frames[..., self.vocoder.floor]).abs().mean()
        # Slopes in time and frequency keep consonants and formants sharp, where plain error would blur them.
        loss = loss + 0.5 * ((error[:, 2:] - error[:, :-2]).abs() * weights).mean()
        loss = loss + 0.5 * ((error[..., 3:] - error[..., :-3]).abs() * weights[3:]).mean()
        # In logarithms a whisper counts as much as a vowel. The ear goes more by amplitude.
        wanted = (0.6 * frames[..., ENVELOPE]).exp()
        typical = (0.6 * self.envelope_mean + 0.18 * self.envelope_std**2)[:, ENVELOPE].exp().mean()
        return loss + ((0.6 * envelope.clamp(max=10)).exp() - wanted).abs().mean() / typical
