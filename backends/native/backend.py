"""Buffers in host memory, and programs that a thread pool runs without the GIL."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from math import isqrt

import numpy as np

from trainnet.backends.interface import Array, Backend, Buffer, Program, Waiting
from trainnet.backends.native import host
from trainnet.backends.native.compiled import Compiled, Entry
from trainnet.backends.native.fusion import fuse
from trainnet.backends.native.loader import loader
from trainnet.backends.native.thread_pool import (
    CLAIMS,
    LINE_CELLS,
    MAX_TASKS,
    ROW_CELLS,
    NativeProgram,
)
from trainnet.backends.ops import ITEM_BYTES, Op
from trainnet.backends.shortage import LOWER_BATCH
from trainnet.common import machine
from trainnet.common.arithmetic import ceil_div
from trainnet.common.wording import counted
from trainnet.netcfg.geometry import Precision

_OVERREAD = 128  # bytes past a buffer's end that a kernel may load, and then ignores
_CYCLES_PER_WORKER = 64_000  # the cost of a worker to a step, in waiting and cache traffic
_CYCLES_PER_TASK = 50_000


class NativeBackend(Backend):
    name = "native"

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or machine.default_threads()

    def describe(self) -> str:
        processor = host.processor()
        vectors = f"{32 * processor.lanes}-bit vectors"
        return f"CPU {processor.name}, {counted(self.threads, 'thread')}, {vectors}"

    def free_memory(self) -> int:
        return machine.free_memory()

    def allocate(self, size: int, dtype: str = "float32") -> Buffer:
        memory, address = host.allocate(size * ITEM_BYTES[dtype] + _OVERREAD)
        return Buffer(self, address, size, dtype, memory)

    def upload(self, values: Array) -> Buffer:
        values = np.ascontiguousarray(values)
        return Buffer(self, values.ctypes.data, values.size, values.dtype.name, values)

    def bytes_to_upload(self, values: Array) -> int:
        return 0 if values.flags.c_contiguous else values.nbytes

    def _write(self, buffer: Buffer, values: Array) -> None:
        ctypes.memmove(buffer.address, values.ctypes.data, buffer.nbytes)

    def _read(self, buffer: Buffer, values: Array) -> None:
        ctypes.memmove(values.ctypes.data, buffer.address, buffer.nbytes)

    def writer(self, buffer: Buffer) -> Callable[[Array], None]:
        return partial(self._view(buffer).__setitem__, Ellipsis)

    def reader(self, buffer: Buffer, shape: tuple[int, ...]) -> Callable[[], Array]:
        view = self._view(buffer).reshape(shape)
        return lambda: view

    def _view(self, buffer: Buffer) -> Array:
        """Return an array on the buffer's own memory. The caller must keep the buffer alive."""
        self._require_own(buffer, "the buffer")
        cells = (ctypes.c_char * buffer.nbytes).from_address(buffer.address)
        return np.frombuffer(memoryview(cells), buffer.dtype)

    def fused(self, ops: Sequence[Op]) -> Sequence[Op]:
        return fuse(ops)

    def workers_for(self, ops: Sequence[Op]) -> int:
        """Return the number of threads that should run these ops fastest.

        With n threads a step takes `cycles / n + n * _CYCLES_PER_WORKER`, which is least when n is
        the square root of `cycles / _CYCLES_PER_WORKER`.
        """
        return max(min(self.threads, isqrt(sum(map(_cycles, ops)) // _CYCLES_PER_WORKER)), 1)

    def slots(self, ops: Sequence[Op], count: int, waiting: Waiting) -> list[Backend]:
        ops = self.fused(ops)
        cycles = sum(map(_cycles, ops))

        def total_cycles(slots: int) -> float:
            workers = min(self.workers_for(ops), self.threads // slots)
            step = cycles / workers + workers * _CYCLES_PER_WORKER if workers > 1 else cycles
            return ceil_div(count, slots) * step

        best = min(range(1, min(count, self.threads) + 1), key=total_cycles)
        if best == 1:
            return [self]
        slots = [self._slot(waiting) for _ in range(best)]
        for slot in slots:
            slot.threads = self.threads // best
        return list(slots)

    def is_filled_by(self, ops: Sequence[Op]) -> bool:
        """Tell whether all threads spend at least two thirds of a shared step on its work."""
        return self.step_cost(ops) / self.threads >= 2 * self.threads * _CYCLES_PER_WORKER

    def step_cost(self, ops: Sequence[Op]) -> float:
        return sum(map(_cycles, self.fused(ops)))

    def _compile(
        self, ops: Sequence[Op], buffers: Mapping[str, Buffer], precision: Precision
    ) -> Program:
        ops = self.fused(ops)
        runner, *compiled = self._machine_code([None, *ops])
        workers = self.workers_for(ops)
        scratch = [
            {
                name: size * (1 if scope == "op" else workers)
                for name, size, scope in kernels.scratch
            }
            for kernels in compiled
        ]
        # Scratch that is named after a tensor replaces it, and so outlasts its op.
        lasting = {
            tensor.name: sizes.pop(field)
            for op, sizes in zip(ops, scratch, strict=True)
            for field, tensor in op.tensors().items()
            if field in sizes
        }
        self.require_memory(
            4 * (_largest_sum(scratch) + sum(lasting.values())),
            "the kernels' working space",
            f"{LOWER_BATCH} or `--threads`",
        )
        buffers = {**buffers, **{name: self.allocate(size) for name, size in lasting.items()}}
        rows: list[list[int]] = []
        sync = self.allocate(CLAIMS + workers * LINE_CELLS, "int64")
        held: list[Buffer] = []
        for op, kernels, own in zip(ops, compiled, self.place_scratch(scratch), strict=True):
            bound = {field: buffers[tensor.name] for field, tensor in op.tensors().items()}
            bound |= own | {"sync": sync}
            held += bound.values()
            for entry in kernels.entries:
                pointers = [bound[name].address if name in bound else 0 for name in entry.pointers]
                tasks = _tasks_per_thread(op, entry, workers)
                row = [loader().address(entry), tasks, entry.has_barriers, *pointers]
                rows.append(row + [0] * (ROW_CELLS - len(row)))
        program = NativeProgram(loader().address(runner.entries[0]), rows, workers, sync, held)
        program.overlaps = 2 * workers <= self.threads
        return program

    def left_by(self, program: Program) -> Backend:
        assert isinstance(program, NativeProgram)
        idle = NativeBackend(self.threads - program.workers)
        idle.on_compile = self.on_compile
        return idle

    def place_scratch(self, scratch: list[dict[str, int]]) -> list[dict[str, Buffer]]:
        """Place every op's scratch in the same memory, which is then often in the cache already."""
        whole = self.allocate(_largest_sum(scratch))
        return [
            {
                name: whole.part(stop - size, size)
                for (name, size), stop in zip(
                    sizes.items(), accumulate(sizes.values()), strict=True
                )
            }
            for sizes in scratch
        ]

    def _machine_code(self, ops: list[Op | None]) -> list[Compiled]:
        missing = list({loader().key(op): op for op in ops if not loader().find(op)}.values())
        for done, op in enumerate(missing):
            self.report_compiling(done, len(missing))
            with self.aside():
                loader().get(op)
        self.report_compiling(len(missing), len(missing))
        return [loader().get(op) for op in ops]


def _cycles(op: Op) -> int:
    """Estimate an op's cycles on one thread, at 12 multiplies or 4 values of a tensor in each."""
    values = sum(tensor.size for tensor in op.tensors().values()) if op.layer else 0
    return op.multiplies // 12 + values // 4


def _tasks_per_thread(op: Op, entry: Entry, threads: int) -> int:
    """Return a kernel's number of tasks for each thread.

    With several tasks each, a thread on a faster core can steal some from a slower one.
    """
    most_tasks = entry.max_workers or entry.slices * threads
    worthwhile = min(most_tasks, _cycles(op) // _CYCLES_PER_TASK)
    return max(min(worthwhile // threads, MAX_TASKS), 1)


def _largest_sum(scratch: list[dict[str, int]]) -> int:
    return max((sum(sizes.values()) for sizes in scratch), default=0)
