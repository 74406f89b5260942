"""The loop that each thread runs: every kernel of a program in turn, with a barrier between."""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from trainnet.backends.native.host import processor
from trainnet.backends.native.loader import ABANDONED, ROW_CELLS
from trainnet.backends.native.vectors import INT, LONG, Code, Cursor, Index

_SPINS = 200  # a few microseconds; after that a waiting thread gives its core away
_FLUSH_DENORMALS = 0x8040  # in x86's MXCSR; a denormal costs a hundred cycles there
_BYTES = ir.IntType(8).as_pointer()


def _call(code: Code, row: Cursor) -> None:
    """Numba's convention: a result slot and an exception slot, then the arguments. Every kernel
    is given all the cells of its row; C's conventions let it ignore those that it lacks."""
    builder = code.builder
    address, *pointers = (builder.load((row + cell).pointer) for cell in range(ROW_CELLS))
    unused = builder.ptrtoint(code.stack(2, LONG).pointer, LONG)
    arguments = [unused, unused, code.worker.ir, code.workers.ir, *pointers]
    signature = ir.FunctionType(INT, [LONG] * len(arguments))
    builder.call(builder.inttoptr(address, signature.as_pointer()), arguments)


def _wait(code: Code, counter: Cursor, arrivals: Index, give_way: Index) -> Index:
    """Arrive, and wait for the count to reach `arrivals`. Returns the count."""
    builder = code.builder
    builder.atomic_rmw("add", counter.pointer, LONG(1), "acq_rel")
    leave = builder.append_basic_block("leave")
    for spins in code.range(0, ABANDONED):
        with code.when(_count(counter) > arrivals - 1):
            builder.branch(leave)
        if processor().is_x86:
            code.call("llvm.x86.sse2.pause", ir.VoidType())
        with code.when(spins > _SPINS):
            builder.call(builder.inttoptr(give_way.ir, ir.FunctionType(INT, []).as_pointer()), [])
    builder.branch(leave)
    builder.position_at_end(leave)
    return _count(counter)


def _count(counter: Cursor) -> Index:
    return Index(counter.code, counter.code.builder.load_atomic(counter.pointer, "acquire", 8))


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


def run(code: Code, table: Cursor, job: Cursor, counter: Cursor) -> None:
    """`job` holds the table's rows, the times to run it, and the address of `sched_yield`."""
    rows, times, give_way = (job.number(cell) for cell in range(3))
    finish = code.builder.append_basic_block("finish")
    with _denormals_flushed(code):
        for time in code.range(0, times):
            for row in code.range(0, rows):
                _call(code, table + row * ROW_CELLS)
                with code.when(code.workers > 1):
                    count = _wait(code, counter, (time * rows + row + 1) * code.workers, give_way)
                    with code.when(count > ABANDONED - 1):
                        code.builder.branch(finish)
        code.builder.branch(finish)
        code.builder.position_at_end(finish)
