"""Collects a plan's ops: forward as the layers are lowered, then backward from a tape."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from trainnet.backends import ops
from trainnet.backends.interface import Array
from trainnet.backends.ops import Op, Tensor
from trainnet.netcfg.layers.base import Layer, WeightedSpec
from trainnet.netcfg.shapes import Shape
from trainnet.network.parameters import Order, Parameter, Role

Constant = Callable[[int], Array]  # from the run's seed; made only when a plan is bound


@dataclass(frozen=True)
class Value:
    """A batch as it leaves a layer."""

    tensor: Tensor
    shape: Shape
    order: Order  # of each step's values
    lengths: Tensor
    learns: bool  # something before it is trained, so it needs a gradient

    @property
    def steps(self) -> int:
        return self.shape.steps or 1

    @property
    def rows(self) -> int:
        """Return the number of steps in the whole batch, padding included."""
        return self.lengths.size * self.steps


Lowering = Callable[["Builder", Layer, Any, Value], Value]  # the third argument is the spec


class Builder:
    """A builder collects the ops, parameters and constants of one plan.

    A layer's lowering emits its forward ops at once, and leaves a function on the tape that emits
    its backward ops. `scope` starts the name of each tensor that belongs to this plan alone. With
    `averaged`, layers read the weight average.
    """

    def __init__(
        self,
        lowerings: Mapping[str, Lowering],
        *,
        scope: str,
        batch: int,
        training: bool,
        averaged: bool = False,
    ) -> None:
        self.scope = scope
        self.temporary_prefix = f"{scope}/"  # starts the name of each temporary, and of no other
        self.batch = batch
        self.training = training
        self.averaged = averaged
        self.lowerings = lowerings
        self.ops: list[Op] = []
        self.parameters: list[Parameter] = []
        self.constants: dict[Tensor, Constant] = {}
        self.layer = ""
        self.clock = self.named("clock", len(ops.Clock), dtype="int32")
        self._gradient_scope = ""
        self._count = 0
        self.is_backward = False
        self._tape: list[tuple[str, Value, Callable[[Tensor], None]]] = []
        self._gradients: dict[str, list[Tensor]] = defaultdict(list)

    def for_part(self, name: str, batch: int) -> "Builder":
        """Return a builder for some samples of this one's batch, with its own ops and gradients."""
        part = copy(self)
        part.scope = f"{self.scope}.{name}"
        part.temporary_prefix = f"{self.temporary_prefix}{name}/"
        part.batch = batch
        part.ops = []
        part.parameters = []
        part._gradient_scope = f"{part.scope}."
        part._tape = []
        return part

    def lower(self, layers: tuple[Layer, ...], value: Value) -> Value:
        """Emit the ops of `layers`, one after another, and return the last one's output."""
        for layer in layers:
            self.layer = layer.name
            value = self.lowerings[layer.spec.type](self, layer, layer.spec, value)
        return value

    def named(self, name: str, *shape: int, dtype: str = "float32") -> Tensor:
        """Return a tensor that keeps its contents between batches, or that the host accesses."""
        return Tensor(f"{self.scope}.{name}", shape, dtype)

    def temporary(self, *shape: int, dtype: str = "float32") -> Tensor:
        """Return a tensor that lives from the first op that names it to the last."""
        self._count += 1
        return Tensor(f"{self.temporary_prefix}{self.layer}/{self._count}", shape, dtype)

    def constant(self, make: Constant, *shape: int, dtype: str = "float32") -> Tensor:
        """Return a tensor that `make` fills once, when the plan is bound."""
        tensor = self.named(f"constant{len(self.constants)}", *shape, dtype=dtype)
        self.constants[tensor] = make
        return tensor

    def emit(self, op: Op) -> None:
        """Append an op, marked with the current layer and pass."""
        self.ops.append(replace(op, layer=self.layer, backward=self.is_backward))

    def output(self, source: Value, shape: Shape | None = None, learns: bool = False) -> Value:
        """Return a new value, laid out like `source`, or channels last in `shape`."""
        order = Order.channels_last(shape.dims) if shape else source.order
        shape = shape or source.shape
        tensor = self.temporary(self.batch * shape.size)
        return Value(tensor, shape, order, source.lengths, source.learns or learns)

    def parameter(
        self,
        layer: Layer,
        name: str,
        default: float,
        inputs: Order | None = None,
        is_constant: bool = False,
        deviation: float = 0,
    ) -> Parameter:
        """Register one of a layer's stored tensors. `Parameter` explains the arguments."""
        spec = layer.spec
        shapes = layer.parameter_shapes
        assert isinstance(spec, WeightedSpec)
        shape = shapes.get(name, (layer.input.channels,))  # else a running statistic
        parameter = Parameter(
            name=f"{layer.name}.{name}",
            shape=shape,
            inputs=inputs or Order.plain(prod(shape[1:])),
            is_trained=name in shapes and not spec.frozen,
            filler=spec.filler,
            default=default,
            is_constant=is_constant,
            deviation=deviation,
            gradient_scope=self._gradient_scope,
        )
        self.parameters.append(parameter)
        return parameter

    def weight(self, parameter: Parameter) -> Tensor:
        """Return the copy of a parameter that the layers read: itself, or its average."""
        role: Role = "average" if self.averaged and parameter.is_trained else "weight"
        return parameter.tensor(role)

    @staticmethod
    def weight_gradient(parameter: Parameter | None) -> Tensor | None:
        """Return a parameter's gradient, or None if it is absent or not trained."""
        return parameter.tensor("gradient") if parameter and parameter.is_trained else None

    def on_backward(self, output: Value, emit_backward: Callable[[Tensor], None]) -> None:
        """Have `emit_backward` called with the gradient of `output`, if that needs one."""
        if self.training and output.learns:
            self._tape.append((self.layer, output, emit_backward))

    def gradient(self, value: Value, *shape: int) -> Tensor | None:
        """Return a tensor for one consumer's term of the gradient of `value`, if it needs one."""
        if not value.learns:
            return None
        tensor = self.temporary(value.tensor.size)
        self.pass_back(value, tensor)
        return tensor.view(*(shape or (-1,)))

    def needed_gradient(self, value: Value, *shape: int) -> Tensor:
        """Return the tensor that `gradient` gives, where `value` is known to need one.

        That holds in a layer without weights, whose backward pass runs only when `value` learns.
        """
        tensor = self.gradient(value, *shape)
        assert tensor is not None
        return tensor

    def pass_back(self, value: Value, gradient: Tensor) -> None:
        """Add an existing tensor as a term of the gradient of `value`."""
        self._gradients[value.tensor.name].append(gradient.view(-1))

    def emit_backward_pass(self) -> None:
        """Run the tape in reverse, summing the terms of each output's gradient first."""
        self.is_backward = True
        for layer, output, emit_backward in reversed(self._tape):
            self.layer = layer
            total, *others = self._gradients.pop(output.tensor.name)
            for other in others:
                summed = self.temporary(total.size)
                self.emit(ops.Add(x=total, other=other, y=summed))
                total = summed
            emit_backward(total)
        self.is_backward = False

    def arranged(self, value: Value, order: Order | None = None) -> Value:
        """Return `value` with its memory in `order`, which is channels last by default."""
        order = order or Order.channels_last(value.shape.dims)
        if value.order == order:
            return value
        if not value.order.is_plain:
            plain = Order.plain(value.shape.step_size)
            value = self._transposed(value, value.order.positions, value.order.channels, plain)
        if not order.is_plain:
            value = self._transposed(value, order.channels, order.positions, order)
        return value

    def _transposed(self, value: Value, a: int, b: int, order: Order) -> Value:
        """Transpose each [a, b] matrix of `value`, which leaves its memory in `order`."""
        out = replace(self.output(value), order=order)
        self.emit(ops.Transpose(x=value.tensor.view(-1, a, b), y=out.tensor.view(-1, b, a)))

        def backward(dy: Tensor) -> None:
            self.emit(ops.Transpose(x=dy.view(-1, b, a), y=self.needed_gradient(value, -1, a, b)))

        self.on_backward(out, backward)
        return out
