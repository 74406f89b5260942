"""Atomics, barriers and sleep, on the `sync` cells that `thread_pool` lays out."""

from collections.abc import Callable

from llvmlite import ir

from trainnet.backends.native.host import processor
from trainnet.backends.native.thread_pool import (
    ACQUIRE,
    ARRIVALS,
    END_LAUNCH,
    IS_ASLEEP,
    LINE_CELLS,
    LOCK,
    RELEASE,
    YIELD,
)
from trainnet.backends.native.vectors import LONG, Cursor, Index

FOREVER = 1 << 62
_SPINS = 128  # a few microseconds; after that a waiting thread yields its core


def atomic_load(cell: Cursor) -> Index:
    return Index(cell.code, cell.code.builder.load_atomic(cell.pointer, "seq_cst", 8))


def atomic_update(cell: Cursor, operation: str, value: Index | int) -> Index:
    """Apply an atomic read-modify-write operation, and return what the cell held before."""
    code = cell.code
    before = code.builder.atomic_rmw(operation, cell.pointer, code.index(value).ir, "seq_cst")
    return Index(code, before)


def wait_until(
    sync: Cursor, cell: int, count: Index, steal_tasks: Callable[[], None] | None = None
) -> None:
    """Spin until a cell reaches `count`. If the wait is long, `steal_tasks` runs once."""
    code = sync.code
    builder = sync.code.builder
    leave = builder.append_basic_block("leave")
    for spins in code.range(0, FOREVER):
        with code.when(atomic_load(sync + cell) > count - 1):
            builder.branch(leave)
        if processor().is_x86:
            code.call("llvm.x86.sse2.pause", ir.VoidType())
        if steal_tasks:
            with code.when(spins.equals(_SPINS)):
                steal_tasks()
        with code.when(spins > 2 * _SPINS):
            _call(sync, YIELD)
    builder.branch(leave)
    builder.position_at_end(leave)


def barrier(sync: Cursor) -> None:
    """Wait until every worker has arrived. The kernel must declare `has_barriers`."""
    code = sync.code
    with code.when(code.workers > 1):
        before = atomic_update(sync + ARRIVALS, "add", 1)
        wait_until(sync, ARRIVALS, (before // code.workers + 1) * code.workers)


def sleep(sync: Cursor, end_launch: Index) -> None:
    """Block until `wake_all`, unless END_LAUNCH already differs from `end_launch`."""
    code = sync.code
    own = sync + sync.code.worker * LINE_CELLS
    atomic_update(own + IS_ASLEEP, "xchg", 1)
    with code.when(~atomic_load(sync + END_LAUNCH).equals(end_launch)):
        _wake(sync, code.worker)
    _call(sync, ACQUIRE, own.load_index(LOCK), code.index(1))


def wake_all(sync: Cursor) -> None:
    for thread in sync.code.range(1, sync.code.workers):
        _wake(sync, thread)


def _wake(sync: Cursor, thread: Index) -> None:
    """Wake a thread. Whoever clears its flag releases its lock, so that happens once a sleep."""
    own = sync + thread * LINE_CELLS
    with sync.code.when(atomic_update(own + IS_ASLEEP, "xchg", 0) > 0):
        _call(sync, RELEASE, own.load_index(LOCK))


def _call(sync: Cursor, cell: int, *arguments: Index) -> None:
    builder = sync.code.builder
    kind = ir.FunctionType(ir.VoidType(), [LONG] * len(arguments))
    function = builder.inttoptr(sync.load_index(cell).ir, kind.as_pointer())
    builder.call(function, [argument.ir for argument in arguments])
