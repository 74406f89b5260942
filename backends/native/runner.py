"""The loop that each thread runs: every kernel of a program in turn.

A kernel is cut into pieces in advance, so its results do not depend on who runs them. A thread
runs its own pieces, and then any that others have not begun. The next kernel starts when the
pieces are done, not when the threads have arrived, so one that lost its core between pieces holds
nobody up, unless the kernel `meets`.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from trainnet.backends.native.barrier import FOREVER, change, current, sleep, wait_until, wake_all
from trainnet.backends.native.host import processor
from trainnet.backends.native.thread_pool import (
    ADDRESS,
    CLAIMS,
    DISMISSED,
    FINISHED,
    GOAL,
    LINE_CELLS,
    MEETS,
    MOST_PIECES,
    PIECES,
    POINTERS,
    ROW_CELLS,
    TURN,
)
from trainnet.backends.native.vectors import INT, LONG, Code, Cursor, Index

_FLUSH_DENORMALS = 0x8040  # in x86's MXCSR; a denormal costs a hundred cycles there
_BYTES = ir.IntType(8).as_pointer()


def _call(row: Cursor, piece: Index, each: Index) -> None:
    """Numba's convention: a result slot and an exception slot, then the arguments. Every kernel
    is given all the cells of its row; C's conventions let it ignore those that it lacks.
    The result slot brings it the thread's number, and the pieces of `each` thread."""
    code, builder = row.code, row.code.builder
    pointers = [row.number(cell).ir for cell in range(POINTERS, ROW_CELLS)]
    slot = code.slot(LONG, 2)
    for cell, value in enumerate((code.worker, each)):
        Cursor(code, slot, LONG).set_number(cell, value)
    pieces = code.workers * each
    arguments = [*[builder.ptrtoint(slot, LONG)] * 2, piece.ir, pieces.ir, *pointers]
    signature = ir.FunctionType(INT, [LONG] * len(arguments))
    builder.call(builder.inttoptr(row.number(ADDRESS).ir, signature.as_pointer()), arguments)


def _run_unclaimed(team: Cursor, row: Cursor, turn: Index, owner: Index) -> None:
    code, each = team.code, row.number(PIECES)
    claims, first = team + (owner * LINE_CELLS + CLAIMS), turn * MOST_PIECES
    for _ in code.range(0, each):  # a claim fails only when another has succeeded
        seen = current(claims)
        piece = (seen - first).at_least(0)
        with code.when(piece < each):
            swap = code.builder.cmpxchg(claims.pointer, seen.ir, (first + piece + 1).ir, "acquire")
            with code.when(Index(code, code.builder.extract_value(swap, 1))):
                _call(row, owner * each + piece, each)
                with code.when(change(team + FINISHED, "add", 1).equals(code.workers * each - 1)):
                    change(team + FINISHED, "xchg", 0)
                    change(team + TURN, "xchg", turn + 1)


def _take_turn(team: Cursor, row: Cursor, turn: Index) -> None:
    code = team.code

    def lend_a_hand() -> None:
        with code.when(row.number(MEETS).equals(0)):
            for other in code.range(code.worker + 1, code.worker + code.workers):
                _run_unclaimed(team, row, turn, other % code.workers)

    _run_unclaimed(team, row, turn, code.worker)
    wait_until(team, TURN, turn + 1, lend_a_hand)


@contextmanager
def _denormals_flushed(code: Code) -> Iterator[None]:
    if not processor().is_x86:
        yield
        return
    builder, old, new = code.builder, code.slot(INT), code.slot(INT)
    code.call("llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(old, _BYTES))
    builder.store(builder.or_(builder.load(old), INT(_FLUSH_DENORMALS)), new)
    code.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(new, _BYTES))
    yield
    code.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(old, _BYTES))


def _work(table: Cursor, rows: Index, team: Cursor) -> None:
    """Thread 0 leaves at the goal. The others sleep there, until there is a new one."""
    code = team.code
    leave = code.builder.append_basic_block("leave")
    for _ in code.range(0, FOREVER):
        turn, goal = current(team + TURN), current(team + GOAL)
        with code.when(turn < goal):
            _take_turn(team, table + turn % rows * ROW_CELLS, turn)
        with code.when(~(turn < goal)):
            with code.when(code.worker.equals(0) | goal.equals(DISMISSED)):
                code.builder.branch(leave)
            sleep(team, goal)
    code.builder.branch(leave)
    code.builder.position_at_end(leave)


def run(code: Code, table: Cursor, job: Cursor, team: Cursor) -> None:
    """`job` holds the table's rows, and for thread 0 the times to run it, or DISMISSED."""
    rows, times = job.number(0), job.number(1)
    with _denormals_flushed(code):
        with code.when(code.workers.equals(1)):
            for _ in code.range(0, times):
                for row in code.range(0, rows):
                    _call(table + row * ROW_CELLS, code.worker, code.workers)
        with code.when(code.workers > 1):
            with code.when(code.worker.equals(0)):
                goal = current(team + TURN) + times * rows
                change(team + GOAL, "xchg", goal.unless(times.equals(DISMISSED), DISMISSED))
                wake_all(team)
            _work(table, rows, team)
