"""Activations, softmax, dropout and batch norm."""

from math import prod

import numpy as np

from trainnet.backends import hashing, ops
from trainnet.backends.interface import Array
from trainnet.backends.ops import Tensor
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.pointwise import (
    ActivationSpec,
    BatchNormSpec,
    DropoutSpec,
    LeakyReluSpec,
    SoftmaxSpec,
)
from trainnet.network.builder import Builder, Value


def activation(
    builder: Builder, layer: Layer, spec: ActivationSpec | LeakyReluSpec, value: Value
) -> Value:
    function = ops.Activation(spec.type, spec.slope if isinstance(spec, LeakyReluSpec) else 0.0)
    out = builder.output(value)
    builder.emit(ops.Activate(activation=function, x=value.tensor, y=out.tensor))

    def backward(dy: Tensor) -> None:
        saved = out.tensor if function.derives_from_output else value.tensor
        dx = builder.needed_gradient(value)
        builder.emit(ops.ActivateBackward(activation=function, saved=saved, dy=dy, dx=dx))

    builder.on_backward(out, backward)
    return out


def softmax(builder: Builder, layer: Layer, spec: SoftmaxSpec, value: Value) -> Value:
    value = builder.arranged(value)
    out, shape, log = builder.output(value), (-1, value.shape.channels), spec.type != "softmax"
    y = out.tensor.view(*shape)
    builder.emit(ops.Softmax(log=log, x=value.tensor.view(*shape), y=y))

    def backward(dy: Tensor) -> None:
        dx = builder.needed_gradient(value, *shape)
        builder.emit(ops.SoftmaxBackward(log=log, y=y, dy=dy.view(*shape), dx=dx))

    builder.on_backward(out, backward)
    return out


def dropout(builder: Builder, layer: Layer, spec: DropoutSpec, value: Value) -> Value:
    return dropped(builder, value, spec.probability, spec.seed, layer.name, spec.spatial)


def dropped(
    builder: Builder,
    value: Value,
    probability: float,
    own_seed: int | None,
    name: str,
    spatial: bool = False,
) -> Value:
    if not builder.training or not probability:
        return value
    value = builder.arranged(value) if spatial else value
    shared = prod(value.shape.dims[1:]) if spatial else 1
    out, shape = builder.output(value), (value.rows, shared, -1)

    def key(run_seed: int) -> Array:
        return np.array([hashing.key_of(run_seed if own_seed is None else own_seed, name)])

    seed = builder.constant(key, 1, dtype="int32")

    def drop(x: Tensor, y: Tensor) -> None:
        x, y = x.view(*shape), y.view(*shape)
        builder.emit(ops.Dropout(probability=probability, seed=seed, clock=builder.clock, x=x, y=y))

    drop(value.tensor, out.tensor)
    builder.on_backward(out, lambda dy: drop(dy, builder.needed_gradient(value)))
    return out


def batch_norm(builder: Builder, layer: Layer, spec: BatchNormSpec, value: Value) -> Value:
    value = builder.arranged(value)
    weight, bias, mean, variance = (
        builder.parameter(layer, name, start, is_constant=True)
        for name, start in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items()
    )
    out = builder.output(value, learns=weight.is_trained)
    shape = (builder.batch, value.steps, -1, value.shape.channels)
    # Not a temporary, whose memory the next op could take while some threads still read it.
    statistics = builder.named(f"{layer.name}.statistics", 2, value.shape.channels)
    x = value.tensor.view(*shape)
    builder.emit(
        ops.BatchNorm(
            x=x,
            y=out.tensor.view(*shape),
            lengths=value.lengths,
            weight=builder.weight(weight),
            bias=builder.weight(bias),
            running_mean=builder.weight(mean),
            running_variance=builder.weight(variance),
            statistics=statistics,
            momentum=spec.momentum if builder.training and not spec.frozen else None,
            epsilon=spec.epsilon,
        )
    )

    def backward(dy: Tensor) -> None:
        builder.emit(
            ops.BatchNormBackward(
                x=x,
                dy=dy.view(*shape),
                dx=builder.gradient(value, *shape),
                lengths=value.lengths,
                weight=builder.weight(weight),
                statistics=statistics,
                dweight=builder.weight_gradient(weight),
                dbias=builder.weight_gradient(bias),
            )
        )

    builder.on_backward(out, backward)
    return out
