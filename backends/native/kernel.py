"""What a native kernel is, and the few things that all of them use.

An op's builder is a generator that yields its scratch memory and its kernels, in order, with a
barrier after each kernel. A kernel is a closure over the op's shapes. It takes `worker` and
`workers`, then pointers named after the op's fields or the scratch, null for a field that is
None. It must be right for any number of workers.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from numba import types
from numba.extending import lower_builtin, register_jitable, type_callable

from trainnet.backends.native.vectors import Cursor, spanwise

LINE = 16  # float32 values in a cache line, which two workers should not both write


class Pointer(Protocol):
    def __getitem__(self, index: int) -> Any: ...
    def __setitem__(self, index: int, value: Any) -> None: ...
    def __add__(self, offset: int) -> "Pointer": ...


@dataclass(frozen=True)
class Scratch:
    """Float32 memory that lasts for one op. With `each`, worker w's starts at `w * size`."""

    name: str
    size: int
    each: bool = False


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., None]
    bind: dict[str, str] = field(default_factory=dict)  # parameter -> field, where they differ


Parts = Iterator[Scratch | Kernel]


def jitable(function: Any) -> Any:
    return register_jitable(error_model="numpy", _nrt=False, forceinline=True)(function)


def ceil_div(value: int, unit: int) -> int:
    return -(-value // unit)


def round_up(value: int, unit: int) -> int:
    return ceil_div(value, unit) * unit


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


def _share(total: int, unit: int, worker: int, workers: int) -> tuple[int, int]:
    """A worker's stretch of `total` items. It starts at a multiple of `unit`, and may be empty."""
    units = (total + unit - 1) // unit
    start, stop = units * worker // workers * unit, units * (worker + 1) // workers * unit
    return min(start, total), min(stop, total)


def _zero(target: Cursor) -> None:
    target[0] = 0


def _copy(source: Cursor, target: Cursor) -> None:
    target[0] = source[0]


def _add(source: Cursor, target: Cursor) -> None:
    target[0] += source[0]


share: Callable[[int, int, int, int], tuple[int, int]] = jitable(_share)
zero: Callable[[int, Pointer], None] = spanwise(_zero)
copy: Callable[[int, Pointer, Pointer], None] = spanwise(_copy)
add_to: Callable[[int, Pointer, Pointer], None] = spanwise(_add)
