"""Helpers for the kernels that Numba compiles, which branch on each value."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

Helper = TypeVar("Helper", bound=Callable[..., Any])

unregistered: list[Callable[..., Any]] = []  # the helpers that Numba has yet to be told of


class Pointer(Protocol):
    def __getitem__(self, index: int) -> Any: ...
    def __setitem__(self, index: int, value: Any) -> None: ...
    def __add__(self, offset: int) -> "Pointer": ...


def jitable(function: Helper) -> Helper:
    """Let scalar kernels call this function."""
    unregistered.append(function)
    return function


@jitable
def partition(total: int, unit: int, worker: int, workers: int) -> tuple[int, int]:
    """Return a worker's (start, stop) of `total` items.

    The range starts at a multiple of `unit`, and may be empty.
    """
    units = (total + unit - 1) // unit
    start = units * worker // workers * unit
    stop = units * (worker + 1) // workers * unit
    return min(start, total), min(stop, total)


@jitable
def zero(count: int, target: Pointer) -> None:
    for at in range(count):
        target[at] = 0
