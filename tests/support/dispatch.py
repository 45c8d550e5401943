"""What a card would see, found without one through torch's dispatch mode."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
_ANSWERS = (aten._local_scalar_dense.default, aten.is_nonzero.default, aten.equal.default, aten.nonzero.default)
_NOT_ON_META = (
    aten._fused_adamw_.tensor_lr,
    aten._amp_foreach_non_finite_check_and_unscale_.default,
    aten._amp_update_scale_.default,
)


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class OneDevice(TorchDispatchMode):
    """`meta` lets convolutions and products mix devices, where a GPU would refuse."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        kinds = {tensor.device.type for tensor in _tensors((arguments, options)) if tensor.dim()}
        if len(kinds) > 1 and operation is not aten.copy_.default:
            raise AssertionError(f"{operation} mixes devices")
        return operation(*arguments, **(options or {}))


class Counts(TorchDispatchMode):
    """With `meta` as the card: the operators that it is sent, and the calls in which the host would wait for it."""

    def __init__(self):
        super().__init__()
        self.operators = self.waits = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        if operation in _ANSWERS and arguments[0].is_meta:
            self.waits += 1
            return True if arguments[0].dtype == torch.bool else 1.0
        if operation is aten._to_copy.default and options.get("device", arguments[0].device) != arguments[0].device:
            self.waits += not options.get("non_blocking")
            if arguments[0].is_meta:
                return torch.ones(arguments[0].shape, dtype=arguments[0].dtype)
        result = None if operation in _NOT_ON_META else operation(*arguments, **options)
        self.operators += not operation.is_view and any(each.is_meta for each in _tensors((arguments, result)))
        return result


class RecordedGraph(TorchDispatchMode):
    """Keeps a CUDA graph's rules on the CPU. Capturing changes nothing and may ask for no value; a replay repeats the
    operators on the same tensors with the same Python numbers, and runs no other code."""

    def __init__(self):
        super().__init__()
        self._calls, self._before = [], []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation in _ANSWERS:
            raise RuntimeError("operation not permitted when stream is capturing")
        for parameter, value in zip(operation._schema.arguments, arguments, strict=False):
            if parameter.alias_info and parameter.alias_info.is_write:
                self._before += [(tensor, tensor.clone()) for tensor in _tensors(value)]
        result = operation(*arguments, **(options or {}))
        if not operation.is_view and operation.namespace == "aten":
            self._calls.append((operation, arguments, options or {}, result))
        return result

    @contextmanager
    def capturing(self, **options):
        try:
            with torch.random.fork_rng([]), self:
                yield
        finally:
            for tensor, value in reversed(self._before):
                tensor.data.copy_(value)

    @torch.no_grad()
    def replay(self):
        with torch.autocast("cpu", enabled=False):
            for operation, arguments, options, result in self._calls:
                for old, new in zip(_tensors(result), _tensors(operation(*arguments, **options)), strict=True):
                    old.data.copy_(new)


def emulate_graphs(monkeypatch):
    stream = SimpleNamespace(device=SimpleNamespace(index=0), wait_stream=lambda other: None)
    generator = SimpleNamespace(clone_state=lambda: None, graphsafe_set_state=lambda state: None)
    for name, value in {
        "Stream": lambda device: stream,
        "current_stream": lambda device=None: stream,
        "stream": nullcontext,
        "default_generators": [generator],
        "CUDAGraph": RecordedGraph,
        "graph": RecordedGraph.capturing,
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
