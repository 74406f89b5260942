"""Collects ONNX nodes and constants under names that never clash."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from trainnet.backends.interface import Array
from trainnet.models.engine import State
from trainnet.netcfg.layers.base import Layer

Dimension = int | str  # a name stands for any size


@dataclass(frozen=True)
class Value:
    """A batch as it leaves a layer: [batch, *dims], or [batch, steps, *dims]."""

    name: str
    lengths: str | None = None  # int64 [batch], when they vary; padded steps may hold anything


Translation = Callable[["Graph", Layer, Any, Value], Value]  # the third argument is the spec


class Graph:
    def __init__(self, state: State, translations: Mapping[str, Translation]) -> None:
        self.state = state
        self.translations = translations
        self.scope = "input"
        self.prefix = ""  # of the names of one member's nodes and tensors
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self._count = 0

    def translate(self, layers: tuple[Layer, ...], value: Value) -> Value:
        """Add the nodes of `layers`, one after another, and return the last one's output."""
        for layer in layers:
            self.scope = layer.name
            value = self.translations[layer.spec.type](self, layer, layer.spec, value)
        return value

    def _name(self, kind: str) -> str:
        self._count += 1
        return f"{self.prefix}{self.scope}/{kind}_{self._count}"

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[Dimension]) -> str:
        self.inputs.append(value_info(name, dtype, shape))
        return name

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32, name: str = "") -> str:
        name = name or self._name("constant")
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def int64(self, values: ArrayLike) -> str:
        """Add a constant of whole numbers, such as a shape or indices."""
        return self.constant(values, np.int64)

    def tensor(self, name: str) -> Array:
        """Return a tensor of the layer that is being translated."""
        return self.state[f"{self.scope}.{name}"]

    def weight(self, name: str) -> str:
        return self.constant(self.tensor(name), name=f"{self.prefix}{self.scope}.{name}")

    def outputs_of(self, count: int, kind: str, *inputs: str, **attributes: Any) -> list[str]:
        names = [self._name(kind) for _ in range(count)]
        self.nodes.append(helper.make_node(kind, inputs, names, names[0], **attributes))
        return names

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.outputs_of(1, kind, *inputs, **attributes)[0]

    def cast(self, x: str, dtype: DTypeLike) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, x: str, *shape: int) -> str:
        """Reshape `x`. A 0 in `shape` keeps the size that `x` has on that axis."""
        return self.op("Reshape", x, self.int64(shape))

    def take(self, x: str, places: ArrayLike, axis: int) -> str:
        return self.op("Gather", x, self.int64(places), axis=axis)

    def step_numbers(self, x: str) -> str:
        """Number the steps of `x` [batch, steps, ...] from 0."""
        steps = self.take(self.op("Shape", x), 1, axis=0)
        return self.op("Range", self.int64(0), steps, self.int64(1))

    def masked(self, value: Value, filler: float = 0.0, rank: int = 3) -> str:
        """Return `value` [batch, steps, ...] with `filler` past each sample's length."""
        if value.lengths is None:
            return value.name
        features = [1] * (rank - 2)
        steps = self.reshape(self.step_numbers(value.name), 1, -1, *features)
        is_real = self.op("Less", steps, self.reshape(value.lengths, -1, 1, *features))
        return self.op("Where", is_real, value.name, self.constant(filler))


def value_info(name: str, dtype: DTypeLike, shape: Sequence[Dimension]) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape)


def signature(tensors: Iterable[onnx.ValueInfoProto]) -> list[dict[str, Any]]:
    """List the name, type and shape of a graph's inputs or outputs."""

    def of(name: str, tensor: onnx.TypeProto.Tensor) -> dict[str, Any]:
        kind = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name.replace("object", "string")
        shape = [size.dim_param or size.dim_value for size in tensor.shape.dim]
        return {"name": name, "type": kind, "shape": shape}

    return [of(item.name, item.type.tensor_type) for item in tensors]
