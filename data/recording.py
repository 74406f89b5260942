"""Samples as a source delivers them: not yet split, scaled or labelled."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainnet.netcfg.errors import DataError, Diagnostic, byte_size

Array = NDArray[Any]

KERNEL_DTYPES = ("uint8", "int16", "int32", "int64", "float32", "float64")  # read as they are
_CHUNK_VALUES = 1 << 20
_MAP = "use fewer samples, or a folder of `.npy` files, which are memory-mapped"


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
    warnings: tuple[Diagnostic, ...] = ()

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

    def digest(self) -> str:
        """Of the values, so that saving the same data again changes nothing."""
        digest = hashlib.sha256()
        for array in (self.inputs, self.targets, self.lengths):
            if array is not None:
                for ids in chunks(np.arange(self.rows), array[0].size):
                    digest.update(array[ids[0] : ids[-1] + 1].tobytes())
        return digest.hexdigest()[:32]

    def require_finite(self, padded_targets: bool = True) -> None:
        """Padded steps may hold anything. Without `padded_targets`, checks the targets alone."""
        arrays = {"x": self.inputs} if padded_targets else {}
        for name, array in (arrays | {"y": self.targets}).items():
            if array.dtype.kind != "f":
                continue
            is_padded = name == "x" or (padded_targets and self.has_step_targets)
            for ids in chunks(np.arange(self.rows), array[0].size):
                part = array[ids[0] : ids[-1] + 1]
                wrong = ~(np.abs(part) <= np.finfo(np.float32).max)
                if is_padded and (real := self.real_steps(ids)) is not None:
                    wrong[~real] = False
                if wrong.any():
                    first, *rest = np.argwhere(wrong)[0]
                    place = ", ".join(map(str, [ids[0] + first, *rest]))
                    raise DataError(
                        f"in {self.origin}, `{name}[{place}]` is {part[(first, *rest)]}",
                        help="every value must be a finite float32: fill or remove that sample; "
                        "if it is padding, save `lengths` too",
                        file=self.origin,
                    )

    @cached_property
    def distinct_targets(self) -> Array:
        ordered = np.sort(self.real_targets(), axis=None, kind="stable")
        distinct: Array = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        return distinct


def chunks(ids: Array, values_each: int) -> Iterator[Array]:
    """Stretches of `ids` whose values are few enough to hold as float64."""
    size = max(_CHUNK_VALUES // values_each, 1)
    return (ids[start : start + size] for start in range(0, len(ids), size))


def require_path(path: Path) -> None:
    if not path.exists():
        raise DataError(
            f"there is no file or folder {path}",
            help="a path in a config starts from the config's folder, and one on the command line "
            "from the working folder",
            file=path,
        )


def require_fit(origin: str, nbytes: int, memory: int, advice: str = _MAP) -> None:
    if nbytes > memory:
        raise DataError(
            f"{origin} needs {byte_size(nbytes)} of memory, and the limit is the "
            f"{byte_size(memory)} that is free on this machine",
            help=advice,
            file=origin,
        )
