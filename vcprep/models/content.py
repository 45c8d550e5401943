"""Content encoders: 16 kHz audio in, one vector per 20 ms out."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

from vcprep.errors import VcprepError
from vcprep.models.hub import EncoderSource
from vcprep.runtime.machine.shortage import is_out_of_memory
from vcprep.runtime.machine.transfer import upload

RATE_HZ = 16000
HOP = 320
_LONGEST = 1450 * HOP  # Whisper has positions for 30 s
_WHISPER_TAIL_FRAMES = 12
_FIRST_WINDOW = 400
_BATCH_S = 120  # with its padding


@lru_cache(maxsize=1)
def load_encoder(source: EncoderSource, device: str, *, half: bool = False, batched: bool = False) -> "Encoder":
    """One model for each process, however many tasks it runs."""
    return Encoder(source, device, half=half, batched=batched)


class Encoder:
    def __init__(self, source: EncoderSource, device: str, *, half: bool = False, batched: bool = False) -> None:
        """`half` is fp16 even where training uses bf16: nothing is accumulated here, and it keeps three more bits."""
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.source, self.device = source, torch.device(device)
        self._lock = threading.Lock()  # threads share one model, and its layers' outputs are caught by hooks
        self._half, self._batch_samples = half, _BATCH_S * RATE_HZ if batched else 0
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
            self._window = torch.hann_window(400, device=self.device)

    @torch.no_grad()
    def encode(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each (samples,) float32 -> (frames, dimensions) float16. A clip's result does not depend on its batch.

        Whisper gives samples // 320 + 1 frames, and the others (samples - 400) // 320 + 1.
        """
        pieces = [self._split(clip) for clip in clips]
        with self._lock:
            encoded = iter(self._encode_surely([piece for group in pieces for piece in group]) if clips else [])
        results = []
        for group in pieces:
            parts = [next(encoded) for _ in group]
            whole = [part[: (len(piece) - 80) // HOP] for part, piece in zip(parts[:-1], group, strict=False)]
            results.append(np.concatenate([*whole, parts[-1]]) if whole else parts[-1])
        return results

    def _encode_surely(self, pieces: list[np.ndarray]) -> list[np.ndarray]:
        """Falls back, for good, to smaller batches when memory runs out, and to fp32 when fp16 overflows."""
        while True:
            try:
                encoded, finite = self._encode_sorted(pieces)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self._batch_samples < max(map(len, pieces)):
                    raise
                self._batch_samples //= 2
                continue
            if finite or not self._half:
                return encoded
            self._half = False

    def _encode_sorted(self, pieces: list[np.ndarray]) -> tuple[list[np.ndarray], bool]:
        """Batches of like lengths, with one copy to the device and one back. Also says whether all is finite."""
        sounds = upload(torch.from_numpy(np.concatenate(pieces)), self.device).split(list(map(len, pieces)))
        waiting, found = sorted(range(len(pieces)), key=lambda index: -len(pieces[index])), {}
        with torch.autocast(self.device.type, torch.float16) if self._half else nullcontext():
            while waiting:
                size = max(1, self._batch_samples // len(pieces[waiting[0]]))
                batch, waiting = waiting[:size], waiting[size:]
                # Cloned, so that a sound lies at the same alignment, and is summed alike, wherever it stood.
                for index, content in zip(batch, self.encode_batch([sounds[i].clone() for i in batch]), strict=True):
                    found[index] = content.half()
        contents = [found[index] for index in range(len(pieces))]
        joined = torch.cat(contents)
        on_host = joined.cpu().numpy()
        return np.split(on_host, np.cumsum(list(map(len, contents)))[:-1]), bool(joined.isfinite().all())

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
            mask = upload(torch.arange(max(lengths)) < torch.tensor(lengths)[:, None], self.device)
        joined = torch.cat(self._whisper_layers(hidden, mask) if whisper else self._wave_layers(hidden, mask), dim=-1)
        return [joined[index, : length - _WHISPER_TAIL_FRAMES * whisper] for index, length in enumerate(lengths)]

    def _whisper_front(self, clip: torch.Tensor) -> torch.Tensor:
        # Transformers pads every clip to 30 s. A short silent tail serves as well, at a quarter of the cost.
        frames = len(clip) // HOP + 1 + _WHISPER_TAIL_FRAMES
        padded = F.pad(clip, (0, frames * HOP - len(clip)))
        spectrum = torch.stft(padded, 400, 160, window=self._window, return_complex=True)
        with torch.autocast(self.device.type, enabled=False) if self._half else nullcontext():  # 80 dB of range
            mel = (self._mel_filters @ spectrum[:, :-1].abs().square()).clamp(min=1e-10).log10()
        mel = (torch.maximum(mel, mel.max() - 8) + 4) / 4
        front = F.gelu(self._model.conv2(F.gelu(self._model.conv1(mel[None]))))[0].T
        return front + self._model.embed_positions.weight[:frames]

    def _whisper_layers(self, hidden: torch.Tensor, mask: torch.Tensor | None) -> list[torch.Tensor]:
        bias = None if mask is None else torch.where(mask, 0.0, -1e4)[:, None, None].expand(-1, 1, mask.shape[1], -1)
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
