"""Helpers for the kernels that Numba compiles, which branch on each value."""

import operator
from collections.abc import Callable
from typing import Any, Protocol

from numba import types
from numba.extending import lower_builtin, register_jitable, type_callable


class Pointer(Protocol):
    def __getitem__(self, index: int) -> Any: ...
    def __setitem__(self, index: int, value: Any) -> None: ...
    def __add__(self, offset: int) -> "Pointer": ...


def jitable(function: Any) -> Any:
    return register_jitable(error_model="numpy", _nrt=False, forceinline=True)(function)


def _type_pointer_sum(_: Any) -> Callable[[Any, Any], Any]:
    def typer(pointer: Any, offset: Any) -> Any:
        is_sum = isinstance(pointer, types.CPointer) and isinstance(offset, types.Integer)
        return pointer if is_sum else None

    return typer


def _emit_pointer_sum(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(
        values[0], [context.cast(builder, values[1], signature.args[1], types.int64)]
    )


type_callable(operator.add)(_type_pointer_sum)
lower_builtin(operator.add, types.CPointer, types.Integer)(_emit_pointer_sum)


def _partition(total: int, unit: int, worker: int, workers: int) -> tuple[int, int]:
    """Return a worker's (start, stop) of `total` items.

    The range starts at a multiple of `unit`, and may be empty.
    """
    units = (total + unit - 1) // unit
    start = units * worker // workers * unit
    stop = units * (worker + 1) // workers * unit
    return min(start, total), min(stop, total)


def _zero(count: int, target: Pointer) -> None:
    for at in range(count):
        target[at] = 0


partition: Callable[[int, int, int, int], tuple[int, int]] = jitable(_partition)
zero: Callable[[int, Pointer], None] = jitable(_zero)
