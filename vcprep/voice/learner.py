"""One training step, made to survive: out of memory it splits the batch, and a non-finite loss changes nothing."""

import copy
import math
import warnings
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from vcprep import console
from vcprep.errors import VcprepError
from vcprep.voice.analysis import BANDS_HZ, ENVELOPE, LEVEL_DB, LOG_F0, VOICING
from vcprep.voice.batches import Batch, whole_clip
from vcprep.voice.corpus import Corpus, speech_sum
from vcprep.voice.muon import Muon
from vcprep.voice.network import Network
from vcprep.voice.state import State

_HALF_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
_BAD_STEPS_BEFORE_FP32 = 5
_BAD_STEPS_BEFORE_STOPPING = 25
_SURVEYED_CLIPS = 300


def is_out_of_memory(error: BaseException) -> bool:
    words = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(word in str(error) for word in words)


def fit_statistics(network: Network, corpus: Corpus) -> None:
    """Set the network's scales from a sample of each speaker's clips."""
    squares, means, spreads = [], [], []
    speakers = np.unique(corpus.speakers)
    for speaker in speakers:
        own = np.flatnonzero(corpus.speakers == speaker)
        sample = []
        for clip in own[:: 1 + len(own) * len(speakers) // _SURVEYED_CLIPS]:
            content, frames = corpus.read(clip)
            sample.append(frames.reshape(-1, frames.shape[-1]).astype(np.float32))
            squares.append(np.square(content, dtype=np.float32).mean(0))
            total, number = speech_sum(
                corpus.stores.contents[0].load(corpus.digests[clip].decode()), sample[-1][:, LEVEL_DB]
            )
            means.append(total / max(1, number))
        frames = np.concatenate(sample)
        voiced = frames[frames[:, VOICING] > 0.5, LOG_F0] if (frames[:, VOICING] > 0.5).any() else frames[:, LOG_F0]
        network.log_f0_median[speaker], network.log_f0_std[speaker] = float(np.median(voiced)), float(voiced.std())
        network.envelope_mean[speaker] = torch.from_numpy(frames[:, ENVELOPE].mean(0))
        spreads.append(frames[:, ENVELOPE].std(0))
    spread = np.mean(spreads, 0)
    # Bands that the recordings do not reach lie still, and get next to no say in the loss.
    weights = np.where(spread < 0.3, 0.05, np.where(BANDS_HZ < 8000, 1, 0.5))
    for buffer, values in (
        (network.content_mean, np.mean(means, 0)),
        (network.content_std, np.sqrt(np.mean(squares, 0)) + 1e-3),
        (network.envelope_std, np.maximum(spread, 0.3)),
        (network.band_weights, weights / weights.mean()),
    ):
        buffer.copy_(torch.from_numpy(values))


class Learner:
    def __init__(self, network: Network, state: State, device: torch.device, *, distributed: bool = False) -> None:
        self.network, self.state, self.device = network.to(device).train(), state, device
        # The average of recent weights is what is validated and used. It does what a decaying rate would do,
        # but needs no end fixed in advance, so training can stop anywhere and go on later.
        self.average = copy.deepcopy(network).requires_grad_(False).eval()
        named = dict(network.named_parameters())
        inner = ("content_in.weight", "upsample.weight", "expand.weight", "shrink.weight")
        matrices = [named.pop(name) for name in list(named) if name.endswith(inner)]
        adam = torch.optim.AdamW(named.values(), betas=(0.9, 0.98), weight_decay=0, foreach=True)
        self.optimisers: list[torch.optim.Optimizer] = [adam, Muon(matrices, weight_decay=0.25)]
        self._forward: torch.nn.Module = network
        if distributed:
            warnings.filterwarnings("ignore", "Grad strides do not match")  # they differ along an axis of length 1
            self._forward = torch.nn.parallel.DistributedDataParallel(network)
        self._distributed = distributed

    def step(self, batch: Batch, seed: int) -> float:
        """Learn from a batch, and give its loss: NaN if the step had to be skipped."""
        state = self.state
        while True:
            try:
                torch.manual_seed(seed)
                loss, norm = self.gradients(batch)
                break
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            self._halve_batch(len(batch.speaker))  # outside the handler, whose traceback holds the tensors
        state.step += 1
        if not math.isfinite(norm.item()):  # the same in every process, since the gradients are shared
            self._note_bad_step()
            return math.nan
        self.update()
        state.bad_steps = 0
        return loss.item()

    def gradients(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Accumulate over as many parts as memory requires. Returns the loss and the gradients' norm."""
        state, total = self.state, torch.zeros((), device=self.device)
        scale = state.loss_scale if state.precision == "fp16" else 1.0  # small gradients would vanish in fp16
        half = _HALF_TYPES.get(state.precision)
        self.network.zero_grad()
        parts = list(zip(*(tensor.split(state.micro_batch) for tensor in batch), strict=True))
        for index, part in enumerate(parts, 1):
            with self._forward.no_sync() if self._distributed and index < len(parts) else nullcontext():  # type: ignore[operator]
                with torch.autocast(self.device.type, half) if half else nullcontext():
                    loss = self._forward(*Batch(*part).on(self.device)) * (len(part[0]) / len(batch.speaker))
                (loss * scale).backward()
            total += loss.detach()
        if scale != 1:
            torch._foreach_div_([p.grad for p in self.network.parameters() if p.grad is not None], scale)
        return total, torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)

    @torch.no_grad()
    def update(self) -> None:
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = self.state.learning_rate
            optimiser.step()
        share = min(1.0, self.state.schedule.averaging / self.state.step)
        torch._foreach_lerp_(list(self.average.parameters()), list(self.network.parameters()), share)

    def _halve_batch(self, size: int) -> None:
        state = self.state
        if min(size, state.micro_batch) == 1 or self._distributed:
            raise VcprepError(
                f"{self.device} ran out of memory at a batch size of {state.micro_batch}. Close other programs, lower "
                '--batch-size, or set "data_on_device" to false in config.json. Training goes '
                "on from the last checkpoint."
            )
        state.micro_batch = -(-min(size, state.micro_batch) // 2)
        self.network.zero_grad()
        if self.device.type == "cuda":
            torch.cuda.empty_cache()
        self._note(
            "out-of-memory", f"Out of memory. Each step's {size} items now go through {state.micro_batch} at a time."
        )

    def _note_bad_step(self) -> None:
        state = self.state
        state.bad_steps, state.skipped_steps = state.bad_steps + 1, state.skipped_steps + 1
        state.loss_scale = max(1.0, state.loss_scale / 2)
        if state.bad_steps >= _BAD_STEPS_BEFORE_FP32 and state.precision != "fp32":
            self._note(
                "fp32-fallback", f"The loss keeps overflowing in {state.precision}, so training goes on in fp32."
            )
            state.precision, state.bad_steps = "fp32", 0
        elif state.bad_steps >= _BAD_STEPS_BEFORE_STOPPING:
            raise VcprepError(
                f"The loss has not been a number for {state.bad_steps} steps, even in fp32. The "
                "checkpoints are unharmed. "
                "Delete the dataset's features folder, which may be damaged, and train again."
            )

    def _note(self, kind: str, message: str) -> None:
        console.warn(message)
        self.state.events.append({"step": self.state.step, "event": kind, "message": message})

    @torch.no_grad()
    def validate(self, held_out: Corpus) -> float:
        """The averaged weights' loss on held-out clips, as they are and in disguise."""
        cases = [(clip, copy) for clip in range(len(held_out)) for copy in range(min(2, held_out.copies[clip]))]
        losses = [self.average(*whole_clip(held_out, *case).on(self.device)).item() for case in cases]
        return float(np.average(losses, weights=[held_out.lengths[clip] for clip, _ in cases]))
