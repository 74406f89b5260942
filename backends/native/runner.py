"""The loop that each thread runs: every kernel of a program in turn, with a barrier between."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from trainnet.backends.native.host import processor
from trainnet.backends.native.kernel import Pointer
from trainnet.backends.native.loader import ABANDONED, ROW_CELLS
from trainnet.backends.native.vectors import INT, LONG, Code, Cursor, Index, traced

_SPINS = 200  # a few microseconds; after that a waiting thread gives its core away
_FLUSH_DENORMALS = 0x8040  # in x86's MXCSR; a denormal costs a hundred cycles there
_BYTES = ir.IntType(8).as_pointer()


def _call(code: Code, row: Cursor, worker: Index, workers: Index) -> None:
    """Numba's convention: a result slot and an exception slot, then the arguments. Every kernel
    is given all the cells of its row; C's conventions let it ignore those that it lacks."""
    builder = code.builder
    address, *pointers = (builder.load((row + cell).pointer) for cell in range(ROW_CELLS))
    unused = builder.ptrtoint(code.stack(2, LONG).pointer, LONG)
    arguments = [unused, unused, worker.ir, workers.ir, *pointers]
    signature = ir.FunctionType(INT, [LONG] * len(arguments))
    builder.call(builder.inttoptr(address, signature.as_pointer()), arguments)


def _arrive(code: Code, counter: Cursor) -> None:
    code.builder.atomic_rmw("add", counter.pointer, LONG(1), "acq_rel")


def _pause(code: Code, spins: Index, give_way: Index) -> None:
    if processor().is_x86:
        code.call("llvm.x86.sse2.pause", ir.VoidType())
    with code.when(spins > _SPINS):
        function = ir.FunctionType(INT, []).as_pointer()
        code.builder.call(code.builder.inttoptr(give_way.ir, function), [])


@intrinsic  # type: ignore[untyped-decorator]
def _arrivals(_: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(values[0], "acquire", 8)

    return types.int64(counter), emit


@intrinsic  # type: ignore[untyped-decorator]
def _swap_denormal_mode(_: Any, mode: Any) -> Any:
    """Set the two flags to those in `mode`, and return the old ones."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not processor().is_x86:
            return values[0]
        code = Code(builder)
        slot = code.stack(1, INT).pointer
        code.call("llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(slot, _BYTES))
        old = builder.load(slot)
        others = builder.and_(old, INT(~_FLUSH_DENORMALS))
        builder.store(builder.or_(others, builder.trunc(values[0], INT)), slot)
        code.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(slot, _BYTES))
        return builder.zext(builder.and_(old, INT(_FLUSH_DENORMALS)), LONG)

    return types.int64(types.int64), emit


call, arrive, pause = traced(_call), traced(_arrive), traced(_pause)


def run(worker: int, workers: int, table: Pointer, job: Pointer, counter: Pointer) -> None:
    """`job` holds the table's rows, the times to run it, and the address of `sched_yield`."""
    rows, times, give_way = job[0], job[1], job[2]
    mode = _swap_denormal_mode(_FLUSH_DENORMALS)
    row = 0
    for done in range(1, rows * times + 1):
        call(table + row * ROW_CELLS, worker, workers)
        row = row + 1 if row + 1 < rows else 0
        if workers > 1:
            arrive(counter)
            spins = 0
            while _arrivals(counter) < done * workers:
                spins += 1
                pause(spins, give_way)
            if _arrivals(counter) >= ABANDONED:
                break
    _swap_denormal_mode(mode)
