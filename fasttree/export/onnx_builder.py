"""Write an ONNX graph an operator at a time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fasttree.extras import import_extra

if TYPE_CHECKING:
    import onnx

ML = "ai.onnx.ml"
_OPSETS = {"": 21, ML: 5}
_IR_VERSION = 10


class Graph:
    """Builds an ONNX model in place, since protobuf copies whatever is handed to it.

    As in ONNX itself, a value in the graph is known by its name: methods take and return names.
    """

    def __init__(self, input_names: Sequence[str]) -> None:
        self._onnx = import_extra("onnx", "export")
        self.model = self._onnx.ModelProto(ir_version=_IR_VERSION, producer_name="fasttree")
        for domain, version in _OPSETS.items():
            self.model.opset_import.append(self._onnx.helper.make_opsetid(domain, version))
        self._graph = self.model.graph
        self._used_names = set(input_names)
        self._n_names = 0
        self._graph.name = "fasttree"

    def _unique_name(self, name: str = "") -> str:
        self._n_names += 1
        name = name or f"_{self._n_names}"
        while name in self._used_names:
            name += "_"
        self._used_names.add(name)
        return name

    def type_of(self, dtype: DTypeLike) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _declare(
        self, name: str, dtype: DTypeLike, shape: list[int], doc: str = ""
    ) -> "onnx.ValueInfoProto":
        """Describe an input or output. `shape` is that of one row."""
        declare = self._onnx.helper.make_tensor_value_info
        return declare(name, self.type_of(dtype), ["rows", *shape], doc)

    def input(self, name: str, dtype: DTypeLike, shape: list[int], doc: str = "") -> str:
        self._graph.input.append(self._declare(name, dtype, shape, doc))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: list[int]) -> None:
        name = self._unique_name(name)
        self._graph.node.add(op_type="Identity", input=[value], output=[name])
        self._graph.output.append(self._declare(name, dtype, shape))

    def constant(self, value: ArrayLike) -> str:
        tensor = self._onnx.numpy_helper.from_array(np.asarray(value), self._unique_name())
        self._graph.initializer.append(tensor)
        return tensor.name

    def op(self, op_type: str, *inputs: ArrayLike, domain: str = "", **attributes: Any) -> str:
        """Add an operator, and return the name of its result.

        An input that is not a name becomes a constant. An attribute that is an array becomes a
        tensor, and one that is a list must hold integers. A tuple may hold text or floats.
        """
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        node = self._graph.node.add(
            op_type=op_type, domain=domain, input=names, output=[self._unique_name()]
        )
        for name, value in attributes.items():
            if isinstance(value, list):  # `make_attribute` would slowly test each element's type.
                node.attribute.add(name=name, type=self._onnx.AttributeProto.INTS, ints=value)
                continue
            if isinstance(value, np.ndarray):
                value = self._onnx.numpy_helper.from_array(value)
            node.attribute.append(self._onnx.helper.make_attribute(name, value))
        return node.output[0]

    def to_float64(self, value: str) -> str:
        return self.op("Cast", value, to=self.type_of(np.float64))


def as_tensor(values: Sequence[Any], description: str) -> np.ndarray:
    """Levels or classes as text, bool, int64 or float64, whichever holds them all exactly."""
    types = set(map(type, values))
    if all(issubclass(value_type, str) for value_type in types):
        return np.array(values, object)
    if types <= {bool, int, float}:
        tensor = np.array(values)
        if tensor.dtype.kind in "bif" and tensor.tolist() == list(values):
            return tensor
    raise ValueError(
        f"ONNX has no one type for {description}, such as {values[0]!r:.40}. Make them all text, "
        "or all numbers of 64 bits, and fit again."
    )
