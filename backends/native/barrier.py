"""How threads wait for each other, on the cells of `team`."""

from collections.abc import Callable

from llvmlite import ir

from trainnet.backends.native.host import processor
from trainnet.backends.native.team import ABANDONED, ARRIVALS, GIVE_WAY
from trainnet.backends.native.vectors import INT, Cursor, Index

_SPINS = 128  # a few microseconds; after that a waiting thread gives its core away


def current(cell: Cursor) -> Index:
    return Index(cell.code, cell.code.builder.load_atomic(cell.pointer, "acquire", 8))


def change(cell: Cursor, operation: str, value: Index | int) -> Index:
    """Atomically. Gives what the cell held before."""
    code = cell.code
    before = code.builder.atomic_rmw(operation, cell.pointer, code.index(value).ir, "acq_rel")
    return Index(code, before)


def wait_until(
    team: Cursor, cell: int, count: Index, lend_a_hand: Callable[[], None] | None = None
) -> None:
    """`lend_a_hand` runs once, if spinning was not enough."""
    code, builder = team.code, team.code.builder
    leave = builder.append_basic_block("leave")
    for spins in code.range(0, ABANDONED):
        with code.when(current(team + cell) > count - 1):
            builder.branch(leave)
        if processor().is_x86:
            code.call("llvm.x86.sse2.pause", ir.VoidType())
        if lend_a_hand:
            with code.when(spins.equals(_SPINS)):
                lend_a_hand()
        with code.when(spins > 2 * _SPINS):
            give_way = ir.FunctionType(INT, []).as_pointer()
            builder.call(builder.inttoptr(team.number(GIVE_WAY).ir, give_way), [])
    builder.branch(leave)
    builder.position_at_end(leave)


def wait_for_all(team: Cursor) -> None:
    """Only for a kernel that `meets`."""
    code = team.code
    with code.when(code.workers > 1):
        before = change(team + ARRIVALS, "add", 1)
        everyone = ((before // code.workers + 1) * code.workers).at_most(ABANDONED)
        wait_until(team, ARRIVALS, everyone)
