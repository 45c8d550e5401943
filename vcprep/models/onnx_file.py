"""The few parts of an ONNX file that vcprep edits. Protobuf carries the others along unread.

The `onnx` package would do this too, but its paths are too long to install on a Windows with default settings.
"""

from functools import cache
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"text": _Field.TYPE_STRING, "bytes": _Field.TYPE_BYTES, "integer": _Field.TYPE_INT64}
_FLOAT = 1
_DTYPES = {_FLOAT: "<f4", 6: "<i4", 7: "<i8"}
# Each field's number and kind, as in onnx.proto. A star marks a repeated one.
_MESSAGES = {
    "Model": {"graph": (7, "Graph")},
    "Graph": {"node": (1, "*Node"), "initializer": (5, "*Tensor"), "input": (11, "*Value")},
    "Node": {"input": (1, "*text"), "output": (2, "*text")},
    "Tensor": {"dims": (1, "*integer"), "data_type": (2, "integer"), "name": (8, "text"), "raw_data": (9, "bytes")},
    "Value": {"name": (1, "text"), "type": (2, "Type")},
    "Type": {"tensor_type": (1, "TensorType")},
    "TensorType": {"elem_type": (1, "integer"), "shape": (2, "Shape")},
    "Shape": {"dim": (1, "*Dimension")},
    "Dimension": {"dim_value": (1, "integer"), "dim_param": (2, "text")},
}


class OnnxFile:
    def __init__(self, data: bytes) -> None:
        self._model = _model_class().FromString(data)

    def constant(self, name: str) -> np.ndarray:
        return _array(next(each for each in self._model.graph.initializer if each.name == name))

    def widen(self, channels: int, wider: int) -> None:
        """Pad with zeros, to `wider`, every constant's axes of length `channels`."""
        for tensor in self._model.graph.initializer:
            if channels in tensor.dims:
                array = np.pad(_array(tensor), [(0, (wider - size) * (size == channels)) for size in tensor.dims])
                tensor.dims[:], tensor.raw_data = array.shape, array.tobytes()

    def begin_at(self, name: str, shape: tuple[int | str, ...]) -> None:
        """Drops the nodes up to the one that makes this float tensor, which becomes an input."""
        graph = self._model.graph
        del graph.node[: 1 + next(index for index, node in enumerate(graph.node) if name in node.output)]
        used = {each for node in graph.node for each in node.input}
        for tensors in (graph.input, graph.initializer):
            for unused in [each for each in tensors if each.name not in used]:
                tensors.remove(unused)
        dimensions = [{"dim_param" if isinstance(size, str) else "dim_value": size} for size in shape]
        graph.input.add(name=name, type={"tensor_type": {"elem_type": _FLOAT, "shape": {"dim": dimensions}}})

    def as_bytes(self) -> bytes:
        return bytes(self._model.SerializeToString())


def _array(tensor: Any) -> np.ndarray:
    return np.frombuffer(tensor.raw_data, _DTYPES[tensor.data_type]).reshape(tuple(tensor.dims))


@cache
def _model_class() -> Any:
    schema = descriptor_pb2.FileDescriptorProto(name="vcprep_onnx.proto")
    for message, fields in _MESSAGES.items():
        described = schema.message_type.add(name=message)
        for name, (number, marked) in fields.items():
            kind = marked.removeprefix("*")
            described.field.add(
                name=name,
                number=number,
                label=_Field.LABEL_OPTIONAL if kind == marked else _Field.LABEL_REPEATED,
                type=_SCALARS.get(kind, _Field.TYPE_MESSAGE),
                type_name=None if kind in _SCALARS else f".{kind}",
            )
    return message_factory.GetMessages([schema])["Model"]
