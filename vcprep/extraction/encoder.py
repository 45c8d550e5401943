"""Content encoders: 16 kHz audio in, one vector per 20 ms out."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

from vcprep.errors import VcprepError
from vcprep.extraction.hub import EncoderSource

RATE_HZ = 16000
HOP = 320
_LONGEST = 1450 * HOP  # Whisper has positions for 30 s
_WHISPER_TAIL_FRAMES = 12
_FIRST_WINDOW = 400


@lru_cache(maxsize=1)
def load_encoder(source: EncoderSource, device: str) -> "Encoder":
    """One model for each process, however many tasks it runs."""
    return Encoder(source, device)


class Encoder:
    def __init__(self, source: EncoderSource, device: str) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.source, self.device = source, torch.device(device)
        try:
            model, report = transformers.AutoModel.from_pretrained(
                source.folder, dtype=torch.float32, weights_only=True, output_loading_info=True
            )
        except Exception as error:
            raise VcprepError(
                f"The encoder in {source.folder} cannot be loaded ({error}). Download it again."
            ) from None
        if missing := [key for key in report["missing_keys"] if "encoder." in key]:
            raise VcprepError(
                f"The encoder in {source.folder} lacks weights such as {min(missing)}. Download it again."
            )
        self._model: Any = (model.encoder if source.family == "whisper" else model).eval().to(self.device)
        if source.family == "whisper":
            filters = transformers.WhisperFeatureExtractor(feature_size=model.config.num_mel_bins).mel_filters
            self._mel_filters = torch.tensor(filters.T, dtype=torch.float32, device=self.device)

    @torch.no_grad()
    def encode(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each (samples,) float32 -> (frames, dimensions) float16. A clip's result does not depend on its batch.

        Whisper gives samples // 320 + 1 frames, and the others (samples - 400) // 320 + 1.
        """
        pieces = [self._split(clip) for clip in clips]
        encoded = iter(self.encode_batch([torch.from_numpy(p).to(self.device) for group in pieces for p in group]))
        results = []
        for group in pieces:
            parts = [next(encoded) for _ in group]
            whole = [part[: (len(piece) - 80) // HOP] for part, piece in zip(parts[:-1], group, strict=False)]
            results.append(torch.cat([*whole, parts[-1]]).half().cpu().numpy())
        return results

    def _split(self, clip: np.ndarray) -> list[np.ndarray]:
        clip = np.pad(clip, (0, max(0, _FIRST_WINDOW - len(clip))))
        count = -(-len(clip) // _LONGEST)
        step = len(clip) // count // HOP * HOP
        return [clip[index * step : (index + 1) * step + 80 if index < count - 1 else None] for index in range(count)]

    def encode_batch(self, clips: list[torch.Tensor]) -> list[torch.Tensor]:
        # The front ends normalise over a whole clip, so padding would change them. Only the transformer is batched.
        whisper = self.source.family == "whisper"
        fronts = [self._whisper_front(clip) if whisper else self._wave_front(clip) for clip in clips]
        hidden = pad_sequence(fronts, batch_first=True)  # (batch, frames, width)
        lengths = [len(front) for front in fronts]
        mask = None
        if len(set(lengths)) > 1:
            mask = torch.arange(max(lengths), device=self.device) < torch.tensor(lengths, device=self.device)[:, None]
        joined = torch.cat(self._whisper_layers(hidden, mask) if whisper else self._wave_layers(hidden, mask), dim=-1)
        return [joined[index, : length - _WHISPER_TAIL_FRAMES * whisper] for index, length in enumerate(lengths)]

    def _whisper_front(self, clip: torch.Tensor) -> torch.Tensor:
        # Transformers pads every clip to 30 s. A short silent tail serves as well, at a quarter of the cost.
        frames = len(clip) // HOP + 1 + _WHISPER_TAIL_FRAMES
        window = torch.hann_window(400, device=self.device)
        spectrum = torch.stft(F.pad(clip, (0, frames * HOP - len(clip))), 400, 160, window=window, return_complex=True)
        mel = (self._mel_filters @ spectrum[:, :-1].abs().square()).clamp(min=1e-10).log10()
        mel = (torch.maximum(mel, mel.max() - 8) + 4) / 4
        front = F.gelu(self._model.conv2(F.gelu(self._model.conv1(mel[None]))))[0].T
        return front + self._model.embed_positions.weight[:frames]

    def _whisper_layers(self, hidden: torch.Tensor, mask: torch.Tensor | None) -> list[torch.Tensor]:
        bias = None if mask is None else torch.where(mask, 0.0, -1e9)[:, None, None].expand(-1, 1, mask.shape[1], -1)
        outputs = []
        for number, layer in enumerate(self._model.layers[: max(self.source.layers)], 1):
            hidden = layer(hidden, bias)
            hidden = hidden[0] if isinstance(hidden, tuple) else hidden
            if number in self.source.layers:
                outputs.append(F.layer_norm(hidden, hidden.shape[-1:]))
        return outputs

    def _wave_front(self, clip: torch.Tensor) -> torch.Tensor:
        if self.source.normalize:
            clip = (clip - clip.mean()) / (clip.var() + 1e-7).sqrt()
        front = self._model.feature_projection(self._model.feature_extractor(clip[None]).transpose(1, 2))
        return (front[0] if isinstance(front, tuple) else front)[0]

    def _wave_layers(self, hidden: torch.Tensor, mask: torch.Tensor | None) -> list[torch.Tensor]:
        outputs: list[torch.Tensor] = []

        def keep(_layer: Any, _inputs: Any, output: Any) -> None:
            outputs.append(output[0] if isinstance(output, tuple) else output)

        layers = self._model.encoder.layers
        hooks = [layers[number - 1].register_forward_hook(keep) for number in self.source.layers]
        try:
            last = self._model.encoder(hidden, attention_mask=mask)[0]
        finally:
            for hook in hooks:
                hook.remove()
        if self.source.layers[-1] == len(layers):
            outputs[-1] = last  # after the closing norm, in the models that have one
        return outputs
