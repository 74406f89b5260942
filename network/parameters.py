"""A network's stored tensors: PyTorch's layout outside, channels last inside."""

from dataclasses import dataclass
from math import prod, sqrt
from typing import Literal

import numpy as np

from trainnet.backends import hashing
from trainnet.backends.interface import Array
from trainnet.backends.ops import Tensor
from trainnet.netcfg.layers.base import Filler

# The copies that training may keep of each parameter.
Role = Literal["weight", "gradient", "total", "first", "second", "average"]


@dataclass(frozen=True)
class Order:
    """Values that users see as [outer, channels, positions] lie as [outer, positions, channels]."""

    outer: int
    channels: int
    positions: int

    @classmethod
    def of(cls, outer: int, channels: int, positions: int) -> "Order":
        """Return this order, or the plain one when swapping the two axes moves nothing."""
        if 1 in (channels, positions):
            return cls.plain(outer * channels * positions)
        return cls(outer, channels, positions)

    @classmethod
    def plain(cls, size: int) -> "Order":
        """Return the order in which values lie just as users see them."""
        return cls(1, size, 1)

    @classmethod
    def channels_last(cls, dims: tuple[int, ...]) -> "Order":
        return cls.of(1, dims[0], prod(dims[1:]))

    @property
    def is_plain(self) -> bool:
        return self.positions == 1


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """A tensor that a model stores: a weight, a bias or a running statistic."""

    name: str  # as in a state_dict
    shape: tuple[int, ...]  # PyTorch's: outputs first
    inputs: Order  # how the values that it multiplies lie
    is_trained: bool
    filler: Filler
    default: float  # what the default filler stays within, or with `is_constant` starts at
    is_constant: bool = False
    deviation: float = 0  # of normal draws that the default filler adds to that constant
    gradient_scope: str = ""  # starts the gradient's name, if that is of only a part of a batch

    def tensor(self, role: Role = "weight") -> Tensor:
        """Return the copy with this role, shaped [inputs, outputs] or [outputs]."""
        outputs = self.shape[0]
        shape = (prod(self.shape) // outputs, outputs) if len(self.shape) > 1 else (outputs,)
        scope = self.gradient_scope if role == "gradient" else ""
        return Tensor(f"{scope}{role}:{self.name}", shape)

    def to_inside(self, values: Array) -> Array:
        """Convert values from PyTorch's layout to the one that kernels read."""
        order = self.inputs
        split = values.reshape(-1, order.outer, order.channels, order.positions)
        return np.ascontiguousarray(split.transpose(1, 3, 2, 0), np.float32)

    def to_outside(self, values: Array) -> Array:
        """Convert values from the layout that kernels read to PyTorch's."""
        order = self.inputs
        split = values.reshape(order.outer, order.positions, order.channels, -1)
        return np.ascontiguousarray(split.transpose(3, 0, 2, 1)).reshape(self.shape)

    def initial(self, seed: int) -> Array:
        """Return the values before training, in PyTorch's layout."""
        kind = self.filler.type
        size = prod(self.shape)
        key = hashing.key_of(seed, self.name)
        is_weight = "weight" in self.name.rpartition(".")[2]
        fan_in = size // self.shape[0]
        fan_out = self.shape[0] * prod(self.shape[2:])
        if kind == "constant" and is_weight:
            values = np.full(size, self.filler.value)
        elif self.deviation and kind == "default":
            values = self.default + self.deviation * _normal(key, size)
        elif self.is_constant and not self.deviation:
            values = np.full(size, self.default)
        elif kind != "default" and not is_weight:
            values = np.zeros(size)
        elif kind == "he":
            values = _normal(key, size) * sqrt(2 / fan_in)
        else:
            bound = sqrt(6 / (fan_in + fan_out)) if kind == "glorot" else self.default
            values = (2 * hashing.uniform(key, size) - 1) * bound
        return values.astype(np.float32).reshape(self.shape)


def _normal(key: int, size: int) -> Array:
    """Return standard normal draws, by the Box-Muller transform."""
    radius = np.sqrt(-2 * np.log(hashing.uniform(key, size)))
    draws: Array = radius * np.cos(2 * np.pi * hashing.uniform(key, size, start=size))
    return draws
