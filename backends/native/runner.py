"""The loop that each thread runs: every kernel of a program in turn, with a barrier between."""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from trainnet.backends.native.barrier import is_abandoned, wait_for_all
from trainnet.backends.native.host import processor
from trainnet.backends.native.loader import ROW_CELLS
from trainnet.backends.native.vectors import INT, LONG, Code, Cursor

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


def run(code: Code, table: Cursor, job: Cursor, team: Cursor) -> None:
    """`job` holds the table's rows, and the times to run it."""
    rows, times = job.number(0), job.number(1)
    finish = code.builder.append_basic_block("finish")
    with _denormals_flushed(code):
        for _ in code.range(0, times):
            for row in code.range(0, rows):
                _call(code, table + row * ROW_CELLS)
                wait_for_all(team)
                with code.when(is_abandoned(team)):
                    code.builder.branch(finish)
        code.builder.branch(finish)
        code.builder.position_at_end(finish)
