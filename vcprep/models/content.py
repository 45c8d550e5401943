"""Content encoders: 16 kHz audio in, one vector per 20 ms out."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from vcprep.errors import VcprepError
from vcprep.models.encoders import hubert, whisper
from vcprep.models.encoders.layers import DTYPES, Network
from vcprep.models.encoders.weights import Weights
from vcprep.models.hub import EncoderSource, Precision
from vcprep.runtime import files
from vcprep.runtime.machine.shortage import is_out_of_memory
from vcprep.runtime.machine.transfer import upload

RATE_HZ = 16000
HOP = 320
_LONGEST_SAMPLES = 1450 * HOP  # Whisper has positions for 30 s
_FIRST_WINDOW = 400
_BATCH_S = 120  # with its padding
_LOADING = threading.Lock()


def load_encoder(
    source: EncoderSource, device: str, precision: Precision = "fp32", *, batched: bool = False
) -> "Encoder":
    """Return the process's one encoder, loading it at the first call from any thread."""
    with _LOADING:
        return _cached_encoder(source, device, precision, batched=batched)


def _network(source: EncoderSource, device: torch.device, precision: Precision) -> Network:
    config, dtype = files.read_json(source.folder / "config.json"), DTYPES[precision]
    try:
        if source.family == "whisper":
            return whisper.Whisper(Weights(source.folder, device, dtype), config, source.layers)
        # With AMX, oneDNN's bf16 gets the positional convolution wrong where a group has under 16 channels.
        if device.type == "cpu" and source.width < 16 * config.get("num_conv_pos_embedding_groups", 16):
            dtype = torch.float32 if dtype == torch.bfloat16 else dtype
        if hubert.is_base(config):
            return hubert.Hubert(
                Weights(source.folder, device, dtype, quantizes=precision == "int8"), config, source.layers
            )
        from vcprep.models.encoders.transformers_encoder import TransformersEncoder

        return TransformersEncoder(source.folder, device, dtype, source.layers)
    except Exception as error:  # the readers of weights raise many kinds
        if isinstance(error, VcprepError) or is_out_of_memory(error):
            raise
        raise VcprepError(f"The encoder in {source.folder} cannot be loaded ({error}). Download it again.") from None


class Encoder:
    def __init__(
        self, source: EncoderSource, device: str, precision: Precision = "fp32", *, batched: bool = False
    ) -> None:
        self.source, self.device, self.precision = source, torch.device(device), precision
        self._batch_samples = _BATCH_S * RATE_HZ if batched else 0
        self._network = _network(source, self.device, precision)

    @torch.no_grad()
    def encode(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each (samples,) float32 -> (frames, dimensions) float16. A clip's result does not depend on its batch.

        Whisper gives samples // 320 + 1 frames, and the others (samples - 400) // 320 + 1.
        """
        pieces = [self._split(clip) for clip in clips]
        encoded = iter(self._encode_with_fallbacks([piece for group in pieces for piece in group]) if clips else [])
        results = []
        for group in pieces:
            parts = [next(encoded) for _ in group]
            whole = [part[: (len(piece) - 80) // HOP] for part, piece in zip(parts[:-1], group, strict=False)]
            results.append(np.concatenate([*whole, parts[-1]]) if whole else parts[-1])
        return results

    def _encode_with_fallbacks(self, pieces: list[np.ndarray]) -> list[np.ndarray]:
        """Encode, switching for good to smaller batches if memory runs out, and to fp32 if fp16 overflows."""
        while True:
            try:
                encoded, finite = self._encode_sorted(pieces)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self._batch_samples < max(map(len, pieces)):
                    raise
                self._batch_samples //= 2
                continue
            if finite or self.precision != "fp16":
                return encoded
            self._network, self.precision = _network(self.source, self.device, "fp32"), "fp32"

    def _encode_sorted(self, pieces: list[np.ndarray]) -> tuple[list[np.ndarray], bool]:
        """Encode in batches of similar length, with one copy to the device and one back. Also says if all is finite."""
        waveforms = upload(torch.from_numpy(np.concatenate(pieces)), self.device).split(list(map(len, pieces)))
        waiting, found = sorted(range(len(pieces)), key=lambda index: -len(pieces[index])), {}
        while waiting:
            size = max(1, self._batch_samples // len(pieces[waiting[0]]))
            batch, waiting = waiting[:size], waiting[size:]
            # Cloned, so that a waveform lies at the same alignment, and is summed alike, wherever it stood.
            for index, content in zip(batch, self.encode_batch([waveforms[i].clone() for i in batch]), strict=True):
                found[index] = content.half()
        contents = [found[index] for index in range(len(pieces))]
        joined = torch.cat(contents)
        on_host = joined.cpu().numpy()
        return np.split(on_host, np.cumsum(list(map(len, contents)))[:-1]), bool(joined.isfinite().all())

    def _split(self, clip: np.ndarray) -> list[np.ndarray]:
        clip = np.pad(clip, (0, max(0, _FIRST_WINDOW - len(clip))))
        count = -(-len(clip) // _LONGEST_SAMPLES)
        step = len(clip) // count // HOP * HOP
        return [clip[index * step : (index + 1) * step + 80 if index < count - 1 else None] for index in range(count)]

    def encode_batch(self, clips: list[torch.Tensor]) -> list[torch.Tensor]:
        if isinstance(self._network, whisper.Whisper):
            mask = self._mask(lengths := list(map(whisper.frame_count, clips)))
            hidden, tail = self._network.fronts(clips, mask), whisper.TAIL_FRAMES
        else:
            if self.source.normalize:
                clips = [(clip - clip.mean()) / (clip.var() + 1e-7).sqrt() for clip in clips]
            fronts = [self._network.front(clip) for clip in clips]
            mask = self._mask(lengths := list(map(len, fronts)))
            hidden, tail = pad_sequence(fronts, batch_first=True), 0
        joined = torch.cat(self._network.layers(hidden, mask), dim=-1)
        return [joined[index, : length - tail] for index, length in enumerate(lengths)]

    def _mask(self, lengths: list[int]) -> torch.Tensor | None:
        """Return a mask (batch, frames) that is False on padding, or None if there is no padding."""
        if len(set(lengths)) == 1:
            return None
        return upload(torch.arange(max(lengths)) < torch.tensor(lengths)[:, None], self.device)


_cached_encoder = lru_cache(maxsize=1)(Encoder)
