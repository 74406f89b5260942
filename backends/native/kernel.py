"""What a native kernel is.

An op's builder is a generator that yields its scratch memory and its kernels, in order. Each kernel
is complete before the next begins. A kernel is a closure over the op's shapes. Its pointers are
named after the op's fields or the scratch, and are null for a field that is None. The pointer
`sync` is for `barrier`.

A kernel's work is partitioned among workers, and it must be right for any number of them. A task is
what a thread runs in one call: a worker's partition, or one slice of it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from trainnet.common.arithmetic import ceil_div, round_up

Scope = Literal["op", "thread", "worker"]

LINE = 16  # float32 values in a cache line, which two workers should not both write


@dataclass(frozen=True)
class Scratch:
    """Float32 memory that lasts for one op.

    With `scope="op"`, all workers see the same memory. With `scope="thread"`, a kernel is given its
    thread's own, and can leave nothing there. With `scope="worker"`, it is given its worker's, and
    the next worker's lies `whole_lines(size)` further on.

    Scratch that is named after one of the op's tensors takes its place, and lasts as long.
    """

    name: str
    size: int
    scope: Scope = "op"


@dataclass(frozen=True)
class Kernel:
    """A kernel that `function(code, *cursors)` emits, through the classes in `vectors`.

    It has one worker for each thread, or several if `max_workers` allows. A kernel with worker
    scratch must leave `max_workers` at 0, since there is only one copy for each thread. It can give
    `slices` instead: each worker then runs up to that many times, on a `code.slice`.
    """

    function: Callable[..., None]
    bind: dict[str, str] = field(default_factory=dict)  # parameter -> field, where they differ
    pointers: tuple[str, ...] = ()  # their names, for a function that takes any number of them
    max_workers: int = 0  # the most workers that it can be partitioned among at little cost
    slices: int = 0  # the most tasks that one worker's partition can be cut into
    has_barriers: bool = False  # its workers wait for each other, so each needs a thread of its own


@dataclass(frozen=True)
class ScalarKernel(Kernel):
    """A kernel that Numba compiles from `function(worker, workers, *pointers)`.

    Its scratch pointers start at the first worker's copy.
    """


Parts = Iterator[Scratch | Kernel]


def whole_lines(size: int) -> int:
    return round_up(size, LINE)


def odd_lines(size: int) -> int:
    """Round a stride up to an odd number of cache lines, so that rows fall in different sets."""
    return (ceil_div(size, LINE) | 1) * LINE


def even_block(total: int, limit: int, unit: int = 1) -> int:
    """Return the size of the fewest near-equal blocks of about `limit` that cover `total`."""
    return round_up(ceil_div(total, ceil_div(total, max(limit, 1))), unit)
