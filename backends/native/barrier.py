"""Where the workers wait for each other: after each kernel, and inside a few.

`team` is a program's int64 cells: the count of arrivals, and the address of `sched_yield`.
"""

from llvmlite import ir

from trainnet.backends.native.host import processor
from trainnet.backends.native.loader import ABANDONED, GIVE_WAY
from trainnet.backends.native.vectors import INT, LONG, Cursor, Index

_SPINS = 200  # a few microseconds; after that a waiting thread gives its core away


def _arrivals(team: Cursor) -> Index:
    return Index(team.code, team.code.builder.load_atomic(team.pointer, "acquire", 8))


def is_abandoned(team: Cursor) -> Index:
    return _arrivals(team) > ABANDONED - 1


def wait_for_all(team: Cursor) -> None:
    code, builder = team.code, team.code.builder
    with code.when(code.workers > 1):
        before = Index(code, builder.atomic_rmw("add", team.pointer, LONG(1), "acq_rel"))
        everyone = ((before // code.workers + 1) * code.workers).at_most(ABANDONED)
        leave = builder.append_basic_block("leave")
        for spins in code.range(0, ABANDONED):
            with code.when(_arrivals(team) > everyone - 1):
                builder.branch(leave)
            if processor().is_x86:
                code.call("llvm.x86.sse2.pause", ir.VoidType())
            with code.when(spins > _SPINS):
                give_way = ir.FunctionType(INT, []).as_pointer()
                builder.call(builder.inttoptr(team.number(GIVE_WAY).ir, give_way), [])
        builder.branch(leave)
        builder.position_at_end(leave)
