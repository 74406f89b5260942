"""The loop that each thread runs: every kernel of a program in order.

One run of one kernel is a launch. It is cut into tasks in advance, so its results do not depend on
which thread runs them. A thread runs its own tasks, and then steals any that others have not begun.
The next launch starts when the tasks are done, without waiting for every thread. So a thread that
loses its core between tasks delays nobody, unless the kernel `has_barriers`.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from trainnet.backends.native.barrier import (
    FOREVER,
    atomic_load,
    atomic_update,
    sleep,
    wait_until,
    wake_all,
)
from trainnet.backends.native.host import processor
from trainnet.backends.native.thread_pool import (
    ADDRESS,
    CLAIMS,
    END_LAUNCH,
    HAS_BARRIERS,
    LAUNCH,
    LINE_CELLS,
    MAX_TASKS,
    POINTERS,
    ROW_CELLS,
    SHUTDOWN,
    TASKS,
    TASKS_DONE,
)
from trainnet.backends.native.vectors import INT, LONG, Code, Cursor, Index

_FLUSH_DENORMALS = 0x8040  # in x86's MXCSR; a denormal costs a hundred cycles there
_BYTES = ir.IntType(8).as_pointer()


def _call(row: Cursor, task: Index, tasks_per_thread: Index) -> None:
    """Call the kernel in a row of the table, for one task.

    In Numba's convention, pointers to a result and to an exception come before the arguments. The
    result's memory carries in the thread's number and `tasks_per_thread`. Every kernel is given all
    the cells of its row, and C's conventions let it ignore the extra ones.
    """
    code = row.code
    builder = row.code.builder
    pointers = [row.load_index(cell).ir for cell in range(POINTERS, ROW_CELLS)]
    task_info = code.stack(2, LONG)
    task_info.store_index(0, code.worker)
    task_info.store_index(1, tasks_per_thread)
    address = builder.ptrtoint(task_info.pointer, LONG)
    tasks = code.workers * tasks_per_thread
    arguments = [address, address, task.ir, tasks.ir, *pointers]
    signature = ir.FunctionType(INT, [LONG] * len(arguments))
    builder.call(builder.inttoptr(row.load_index(ADDRESS).ir, signature.as_pointer()), arguments)


def _run_unclaimed(sync: Cursor, row: Cursor, launch: Index, owner: Index) -> None:
    """Claim and run the tasks that thread `owner` has left. The last task ends the launch."""
    code = sync.code
    tasks_per_thread = row.load_index(TASKS)
    claims = sync + (owner * LINE_CELLS + CLAIMS)
    first = launch * MAX_TASKS
    for _ in code.range(0, tasks_per_thread):  # a claim fails only when another has succeeded
        seen = atomic_load(claims)
        task = (seen - first).at_least(0)
        with code.when(task < tasks_per_thread):
            swap = code.builder.cmpxchg(claims.pointer, seen.ir, (first + task + 1).ir, "acquire")
            with code.when(Index(code, code.builder.extract_value(swap, 1))):
                _call(row, owner * tasks_per_thread + task, tasks_per_thread)
                done_before = atomic_update(sync + TASKS_DONE, "add", 1)
                with code.when(done_before.equals(code.workers * tasks_per_thread - 1)):
                    atomic_update(sync + TASKS_DONE, "xchg", 0)
                    atomic_update(sync + LAUNCH, "xchg", launch + 1)


def _run_launch(sync: Cursor, row: Cursor, launch: Index) -> None:
    code = sync.code

    def steal_tasks() -> None:
        with code.when(row.load_index(HAS_BARRIERS).equals(0)):
            for other in code.range(code.worker + 1, code.worker + code.workers):
                _run_unclaimed(sync, row, launch, other % code.workers)

    _run_unclaimed(sync, row, launch, code.worker)
    wait_until(sync, LAUNCH, launch + 1, steal_tasks)


@contextmanager
def _denormals_flushed(code: Code) -> Iterator[None]:
    if not processor().is_x86:
        yield
        return
    builder = code.builder
    old = code.alloca(INT)
    new = code.alloca(INT)
    code.call("llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(old, _BYTES))
    builder.store(builder.or_(builder.load(old), INT(_FLUSH_DENORMALS)), new)
    code.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(new, _BYTES))
    yield
    code.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(old, _BYTES))


def _work(table: Cursor, rows: Index, sync: Cursor) -> None:
    """Run launches until END_LAUNCH. Thread 0 then returns, and the others sleep until it moves."""
    code = sync.code
    leave = code.builder.append_basic_block("leave")
    for _ in code.range(0, FOREVER):
        launch = atomic_load(sync + LAUNCH)
        end_launch = atomic_load(sync + END_LAUNCH)
        with code.when(launch < end_launch):
            _run_launch(sync, table + launch % rows * ROW_CELLS, launch)
        with code.when(~(launch < end_launch)):
            with code.when(code.worker.equals(0) | end_launch.equals(SHUTDOWN)):
                code.builder.branch(leave)
            sleep(sync, end_launch)
    code.builder.branch(leave)
    code.builder.position_at_end(leave)


def run(code: Code, table: Cursor, job: Cursor, sync: Cursor) -> None:
    """Emit the function that each thread enters.

    `job[0]` is the number of rows in `table`. `job[1]` tells thread 0 how many times to run the
    table, or is SHUTDOWN.
    """
    rows = job.load_index(0)
    times = job.load_index(1)
    with _denormals_flushed(code):
        with code.when(code.workers.equals(1)):
            for _ in code.range(0, times):
                for row in code.range(0, rows):
                    _call(table + row * ROW_CELLS, code.worker, code.workers)
        with code.when(code.workers > 1):
            with code.when(code.worker.equals(0)):
                end_launch = atomic_load(sync + LAUNCH) + times * rows
                atomic_update(
                    sync + END_LAUNCH, "xchg", end_launch.unless(times.equals(SHUTDOWN), SHUTDOWN)
                )
                wake_all(sync)
            _work(table, rows, sync)
