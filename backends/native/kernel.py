"""What a native kernel is.

An op's builder is a generator that yields its scratch memory and its kernels, in order; each
is complete before the next begins. A kernel is a closure over the op's shapes. Its pointers are
named after the op's fields or the scratch, and are null for a field that is None; `team` is for
`barrier`. It must be right for any number of workers.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

Each = Literal["op", "thread", "worker"]

LINE = 16  # float32 values in a cache line, which two workers should not both write


@dataclass(frozen=True)
class Scratch:
    """Float32 memory that lasts for one op. With `each="thread"`, a kernel is given its thread's
    own, and can leave nothing there. With `each="worker"`, it is given its worker's, and the next
    worker's lies `whole_lines(size)` further on.

    Scratch that is named after one of the op's tensors takes its place, and lasts as long.
    """

    name: str
    size: int
    each: Each = "op"


@dataclass(frozen=True)
class Kernel:
    """`function(code, *cursors)` emits the kernel, through the classes in `vectors`.

    It has a worker for each thread, or several if it has enough `shares`. A kernel that uses its
    workers' scratch must give no `shares`, since there is only as much as there are threads.
    It can give `slices` instead: each worker then runs up to that many times, on a `code.slice`.
    """

    function: Callable[..., None]
    bind: dict[str, str] = field(default_factory=dict)  # parameter -> field, where they differ
    shares: int = 0  # the most that it can be cut into at little cost
    slices: int = 0  # the most that one worker's job can be cut into
    meets: bool = False  # its workers wait for each other, so each needs a thread of its own


@dataclass(frozen=True)
class ScalarKernel(Kernel):
    """`function(worker, workers, *pointers)` is the kernel, and Numba compiles it.
    Its scratch starts at the first worker's."""


Parts = Iterator[Scratch | Kernel]


def ceil_div(value: int, unit: int) -> int:
    return -(-value // unit)


def round_up(value: int, unit: int) -> int:
    return ceil_div(value, unit) * unit


def whole_lines(size: int) -> int:
    return round_up(size, LINE)


def even_block(total: int, limit: int, unit: int = 1) -> int:
    """The size of the fewest blocks of about `limit` that cover `total`, all much alike."""
    return round_up(ceil_div(total, ceil_div(total, max(limit, 1))), unit)
