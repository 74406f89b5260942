"""The ops of `dropout`."""

from math import prod

import numpy as np

from trainnet.backends import hashing, ops
from trainnet.backends.interface import Array
from trainnet.backends.ops import Tensor
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.dropout import DropoutSpec
from trainnet.network.builder import Builder, Value


def dropout(builder: Builder, layer: Layer, spec: DropoutSpec, value: Value) -> Value:
    return emit_dropout(builder, value, spec.probability, spec.seed, layer.name, spec.spatial)


def emit_dropout(
    builder: Builder,
    value: Value,
    probability: float,
    own_seed: int | None,
    name: str,
    spatial: bool = False,
) -> Value:
    """Return `value` after dropout, which acts only in training.

    The draws follow from `name` and from `own_seed`, or the run's seed if that is None. The
    backward pass makes the same draws again, so no mask is stored.
    """
    if not builder.training or not probability:
        return value
    value = builder.arranged(value) if spatial else value
    positions_per_draw = prod(value.shape.dims[1:]) if spatial else 1
    out = builder.output(value)
    shape = (value.rows, positions_per_draw, -1)

    def key(run_seed: int) -> Array:
        return np.array([hashing.key_of(run_seed if own_seed is None else own_seed, name)])

    seed = builder.constant(key, 1, dtype="int32")

    def drop(x: Tensor, y: Tensor) -> None:
        x = x.view(*shape)
        y = y.view(*shape)
        builder.emit(ops.Dropout(probability=probability, seed=seed, clock=builder.clock, x=x, y=y))

    drop(value.tensor, out.tensor)
    builder.on_backward(out, lambda dy: drop(dy, builder.needed_gradient(value)))
    return out
