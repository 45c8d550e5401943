"""Read the weights in an ONNX file, and write a graph that ONNX Runtime runs faster than the makers' own.

The `onnx` package would do this too, but its paths are too long to install on a Windows with default settings.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

from vcprep.models.store import onnx_session

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"text": _Field.TYPE_STRING, "bytes": _Field.TYPE_BYTES, "integer": _Field.TYPE_INT64}
_DTYPES = {1: "<f4", 3: "i1", 6: "<i4", 7: "<i8", 11: "<f8"}
_CODES = {np.dtype(dtype): code for code, dtype in _DTYPES.items()}
_ATTRIBUTES = {int: ("i", 2), str: ("s", 3), tuple: ("ints", 7)}
_DOMAINS = {"": 18, "com.microsoft": 1}
# Each field's number and kind, as in onnx.proto. A star marks a repeated one.
_MESSAGES = {
    "Model": {"ir_version": (1, "integer"), "graph": (7, "Graph"), "opset_import": (8, "*Operators")},
    "Operators": {"domain": (1, "text"), "version": (2, "integer")},
    "Graph": {"node": (1, "*Node"), "initializer": (5, "*Tensor"), "input": (11, "*Value"), "output": (12, "*Value")},
    "Node": {
        "input": (1, "*text"),
        "output": (2, "*text"),
        "op_type": (4, "text"),
        "attribute": (5, "*Attribute"),
        "domain": (7, "text"),
    },
    "Attribute": {
        "name": (1, "text"),
        "i": (3, "integer"),
        "s": (4, "text"),
        "ints": (8, "*integer"),
        "type": (20, "integer"),
    },
    "Tensor": {"dims": (1, "*integer"), "data_type": (2, "integer"), "name": (8, "text"), "raw_data": (9, "bytes")},
    "Value": {"name": (1, "text"), "type": (2, "Type")},
    "Type": {"tensor_type": (1, "TensorType")},
    "TensorType": {"elem_type": (1, "integer"), "shape": (2, "Shape")},
    "Shape": {"dim": (1, "*Dimension")},
    "Dimension": {"dim_value": (1, "integer"), "dim_param": (2, "text")},
}


def constants(data: bytes) -> dict[str, np.ndarray]:
    """Return the weights in an ONNX file, by name."""
    return {
        each.name: np.frombuffer(each.raw_data, _DTYPES[each.data_type]).reshape(tuple(each.dims))
        for each in _model_class().FromString(data).graph.initializer
        if each.raw_data and each.data_type in _DTYPES
    }


class Graph:
    """A network being written. A tensor is known by its name, and an array becomes a constant."""

    def __init__(self, inputs: Mapping[str, Sequence[int | str]]) -> None:
        operators = [{"domain": domain, "version": version} for domain, version in _DOMAINS.items()]
        self._model = _model_class()(ir_version=8, opset_import=operators)
        for name, shape in inputs.items():
            dimensions = [{"dim_param" if isinstance(size, str) else "dim_value": size} for size in shape]
            self._model.graph.input.add(name=name, type={"tensor_type": {"elem_type": 1, "shape": {"dim": dimensions}}})

    def __call__(self, operator: str, *inputs: str | np.ndarray, **attributes: int | str | tuple[int, ...]) -> str:
        """Add an operator, and return its first output."""
        graph, (domain, _, name) = self._model.graph, operator.rpartition(".")
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        node = graph.node.add(op_type=name, domain=domain, input=names, output=[f"{name}{len(graph.node)}"])
        for key, value in attributes.items():
            field, code = _ATTRIBUTES[type(value)]
            node.attribute.add(name=key, type=code, **{field: value})
        return str(node.output[0])

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant{len(tensors := self._model.graph.initializer)}"
        tensors.add(name=name, dims=array.shape, data_type=_CODES[array.dtype], raw_data=array.tobytes())
        return name

    def session(self, *outputs: str) -> Any:
        for name in outputs:
            self._model.graph.output.add(name=name)
        return onnx_session(bytes(self._model.SerializeToString()))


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
