"""Training steps with recovery: out of memory splits the batch, and repeated overflows fall back to fp32."""

import math

import torch
from torch import Tensor

from vcprep.errors import VcprepError
from vcprep.runtime.context import Context
from vcprep.runtime.machine.shortage import is_out_of_memory
from vcprep.voice.training.batches import Batch
from vcprep.voice.training.step import Stepper

_BAD_STEPS_BEFORE_FP32 = 5
_BAD_STEPS_BEFORE_STOPPING = 25


class Learner:
    def __init__(self, context: Context, stepper: Stepper) -> None:
        self._context, self.stepper, self.state = context, stepper, stepper.state
        self._unread: list[Tensor] = []

    def step(self, batch: Batch, seed: int) -> None:
        """Learn from a batch. On a card this returns before the work is done; `read_losses` waits for it."""
        while True:
            try:
                self.stepper.backward(batch, seed)
                break
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            self._halve_batch(len(batch.speaker))  # outside the handler, whose traceback holds the tensors
        self.state.step += 1
        self._unread.append(self.stepper.update())

    def read_losses(self) -> list[float]:
        """Return each step's loss since the last call, NaN if skipped. Too many NaNs switch to fp32, then raise."""
        state, losses = self.state, torch.stack(self._unread).tolist()
        self._unread = []
        if state.precision == "fp16":
            state.loss_scale = max(1.0, self.stepper.scaler.get_scale())
        for loss in losses:
            state.bad_steps = 0 if math.isfinite(loss) else state.bad_steps + 1
            state.skipped_steps += not math.isfinite(loss)
        if state.bad_steps >= _BAD_STEPS_BEFORE_FP32 and state.precision != "fp32":
            self._note(
                "fp32-fallback", f"The loss keeps overflowing in {state.precision}, so training goes on in fp32."
            )
            state.precision, state.bad_steps = "fp32", 0
            self.stepper.reset()
        elif state.bad_steps >= _BAD_STEPS_BEFORE_STOPPING:
            raise VcprepError(
                f"The loss has not been a number for {state.bad_steps} steps, even in fp32. The checkpoints are "
                "unharmed. Delete the dataset's features folder, which may be damaged, and train again."
            )
        return losses

    def _halve_batch(self, size: int) -> None:
        state, device = self.state, self.stepper.device
        if min(size, state.micro_batch) == 1:
            raise VcprepError(
                f"{device} ran out of memory at a batch size of {state.micro_batch}. Close other programs, or set "
                '"data_on_device" to false in config.json. Training goes on from the last checkpoint.'
            )
        state.micro_batch = -(-min(size, state.micro_batch) // 2)
        self.stepper.reset()
        if device.type == "cuda":
            torch.cuda.empty_cache()
        self._note(
            "out-of-memory", f"Out of memory. Each step's {size} items now go through {state.micro_batch} at a time."
        )

    def _note(self, kind: str, message: str) -> None:
        self._context.warn(message)
        self.state.events.append({"step": self.state.step, "event": kind, "message": message})
