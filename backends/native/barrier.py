"""How threads wait for each other, on the cells of `team`."""

from collections.abc import Callable

from llvmlite import ir

from trainnet.backends.native.host import processor
from trainnet.backends.native.thread_pool import (
    ACQUIRE,
    ARRIVALS,
    GIVE_WAY,
    GOAL,
    IS_ASLEEP,
    LINE_CELLS,
    LOCK,
    RELEASE,
)
from trainnet.backends.native.vectors import LONG, Cursor, Index

FOREVER = 1 << 62
_SPINS = 128  # a few microseconds; after that a waiting thread gives its core away


def current(cell: Cursor) -> Index:
    return Index(cell.code, cell.code.builder.load_atomic(cell.pointer, "seq_cst", 8))


def change(cell: Cursor, operation: str, value: Index | int) -> Index:
    """Atomically. Gives what the cell held before."""
    code = cell.code
    before = code.builder.atomic_rmw(operation, cell.pointer, code.index(value).ir, "seq_cst")
    return Index(code, before)


def wait_until(
    team: Cursor, cell: int, count: Index, lend_a_hand: Callable[[], None] | None = None
) -> None:
    """`lend_a_hand` runs once, if spinning was not enough."""
    code, builder = team.code, team.code.builder
    leave = builder.append_basic_block("leave")
    for spins in code.range(0, FOREVER):
        with code.when(current(team + cell) > count - 1):
            builder.branch(leave)
        if processor().is_x86:
            code.call("llvm.x86.sse2.pause", ir.VoidType())
        if lend_a_hand:
            with code.when(spins.equals(_SPINS)):
                lend_a_hand()
        with code.when(spins > 2 * _SPINS):
            _call(team, GIVE_WAY)
    builder.branch(leave)
    builder.position_at_end(leave)


def wait_for_all(team: Cursor) -> None:
    """Only for a kernel that `meets`."""
    code = team.code
    with code.when(code.workers > 1):
        before = change(team + ARRIVALS, "add", 1)
        wait_until(team, ARRIVALS, (before // code.workers + 1) * code.workers)


def sleep(team: Cursor, goal: Index) -> None:
    """Until `wake_all`, unless the team's goal has moved on from `goal` already."""
    code, own = team.code, team + team.code.worker * LINE_CELLS
    change(own + IS_ASLEEP, "xchg", 1)
    with code.when(~current(team + GOAL).equals(goal)):
        _wake(team, code.worker)
    _call(team, ACQUIRE, own.number(LOCK), code.index(1))


def wake_all(team: Cursor) -> None:
    for thread in team.code.range(1, team.code.workers):
        _wake(team, thread)


def _wake(team: Cursor, thread: Index) -> None:
    """Whoever clears the flag releases the lock, so that happens once for each sleep."""
    own = team + thread * LINE_CELLS
    with team.code.when(change(own + IS_ASLEEP, "xchg", 0) > 0):
        _call(team, RELEASE, own.number(LOCK))


def _call(team: Cursor, cell: int, *arguments: Index) -> None:
    builder, kind = team.code.builder, ir.FunctionType(ir.VoidType(), [LONG] * len(arguments))
    function = builder.inttoptr(team.number(cell).ir, kind.as_pointer())
    builder.call(function, [argument.ir for argument in arguments])
