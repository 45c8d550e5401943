"""Replay work of a fixed shape as a CUDA graph: one launch in place of hundreds, which the card would wait for."""

from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UP_CALLS = 2  # lazy set-up, such as an optimiser's moments and cuDNN's plans, must not be captured


class Graphed:
    """Calls `work(*inputs)`, which returns nothing and leaves its results in tensors that outlive it.

    Whatever else it reads must stay at the same address, and no Python value in it may change between calls.
    """

    def __init__(self, work: Callable[..., None], device: torch.device, *, enabled: bool) -> None:
        self._work, self._device = work, device
        self._stream = torch.cuda.Stream(device) if enabled else None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._calls = 0
        self.failure: str | None = None  # why it could not be captured

    @property
    def captured(self) -> bool:
        return self._graph is not None

    def __call__(self, *inputs: Tensor) -> None:
        self._calls += 1
        if self._stream and self._calls == _WARM_UP_CALLS + 1:
            self._capture(self._stream, inputs)
        if self._graph:
            for fixed, given in zip(self._inputs, inputs, strict=True):
                fixed.copy_(given)
            self._graph.replay()
        elif self._stream:
            self._warm_up(self._stream, inputs)
        else:
            self._work(*inputs)

    def _warm_up(self, stream: torch.cuda.Stream, inputs: tuple[Tensor, ...]) -> None:
        """Real work, but on the stream of the capture, since libraries set up each stream by itself."""
        usual = torch.cuda.current_stream(self._device)
        stream.wait_stream(usual)
        try:
            with torch.cuda.stream(stream):
                self._work(*inputs)
        finally:
            usual.wait_stream(stream)

    def _capture(self, stream: torch.cuda.Stream, inputs: tuple[Tensor, ...]) -> None:
        """Capturing runs nothing, so a failure leaves every tensor as it was."""
        generator = torch.cuda.default_generators[stream.device.index]
        random_state = generator.clone_state()
        graph, fixed = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        try:
            # A failed capture does not leave its stream by itself. "thread_local" lets NCCL's watchdog work on.
            with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self._work(*fixed)
        except RuntimeError as error:
            generator.graphsafe_set_state(random_state)  # it would go on believing that it is being captured
            self._stream, self.failure = None, str(error).partition("\n")[0]
        else:
            self._graph, self._inputs = graph, fixed
