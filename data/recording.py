"""Samples as a source delivers them: not yet split, scaled or labelled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainnet.netcfg.errors import DataError, byte_size

Array = NDArray[Any]

KERNEL_DTYPES = ("uint8", "int16", "int32", "int64", "float32", "float64")  # read as they are
_CHUNK_VALUES = 1 << 20


@dataclass(frozen=True)
class Windows:
    """Sample s is rows s to s + window; its targets start `lead` rows after the last of them."""

    window: int
    horizon: int
    lead: int

    @property
    def first_target(self) -> int:
        return self.window + self.lead - 1

    @property
    def span(self) -> int:
        return self.first_target + self.horizon


@dataclass(frozen=True, kw_only=True)
class Recording:
    """Each array has a row for each sample; with `windows`, for each moment."""

    origin: str  # what messages call it
    load_inputs: Callable[[], Array]  # so that `validate` need not unpack a built-in data set
    row_shape: tuple[int, ...]
    dtype: str
    targets: Array
    lengths: Array | None = None
    windows: Windows | None = None

    @classmethod
    def of(cls, origin: str, inputs: Array, targets: Array, **rest: Any) -> "Recording":
        return cls(
            origin=origin,
            load_inputs=lambda: inputs,
            row_shape=inputs.shape[1:] or (1,),
            dtype=inputs.dtype.name,
            targets=targets,
            **rest,
        )

    @cached_property
    def inputs(self) -> Array:
        return self.load_inputs().reshape(self.rows, *self.row_shape)

    @property
    def rows(self) -> int:
        return len(self.targets)

    @property
    def row_size(self) -> int:
        return prod(self.row_shape)

    @property
    def nbytes(self) -> int:
        return self.rows * self.row_size * np.dtype(self.dtype).itemsize

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return (self.windows.window, *self.row_shape) if self.windows else self.row_shape

    @property
    def target_shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self.targets.shape[1:]
        return (self.windows.horizon * prod(shape),) if self.windows else shape

    @property
    def shortest(self) -> int | None:
        """Set only when lengths vary."""
        if self.lengths is None or self.lengths.min() == self.row_shape[0]:
            return None
        return int(self.lengths.min())

    def samples(self, ids: Array) -> Array:
        """[len(ids), values]."""
        rows = ids[:, None] + np.arange(self.windows.window) if self.windows else ids
        picked: Array = self.inputs[rows].reshape(len(ids), -1)
        return picked

    def real_steps(self, ids: Array) -> Array | None:
        """[len(ids), steps], or None when every step is real."""
        if self.lengths is None:
            return None
        real: Array = np.arange(self.row_shape[0]) < self.lengths[ids, None]
        return real

    @property
    def has_step_targets(self) -> bool:
        """The targets run along the inputs' padded steps, so their padding means nothing."""
        return self.shortest is not None and self.targets.shape[1:2] == self.row_shape[:1]

    def real_targets(self) -> Array:
        real = self.real_steps(np.arange(self.rows)) if self.has_step_targets else None
        return self.targets if real is None else self.targets[real]

    @cached_property
    def distinct_targets(self) -> Array:
        ordered = np.sort(self.real_targets(), axis=None, kind="stable")
        distinct: Array = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        return distinct


def chunks(ids: Array, values_each: int) -> Iterator[Array]:
    """Stretches of `ids` whose values are few enough to hold as float64."""
    size = max(_CHUNK_VALUES // values_each, 1)
    return (ids[start : start + size] for start in range(0, len(ids), size))


def require_fit(origin: str, nbytes: int, memory: int) -> None:
    if nbytes > memory:
        raise DataError(
            f"{origin} needs {byte_size(nbytes)} of memory, and the limit is the "
            f"{byte_size(memory)} that is free on this machine",
            help="use fewer samples, or a folder of `.npy` files, which are memory-mapped",
            file=origin,
        )
