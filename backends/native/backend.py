"""Buffers in host memory, and programs that a team of threads runs without the GIL."""

import ctypes
from collections.abc import Mapping, Sequence
from itertools import accumulate
from math import isqrt

import numpy as np

from trainnet.backends.interface import Array, Backend, Buffer, Program
from trainnet.backends.native import host
from trainnet.backends.native.fusion import fuse
from trainnet.backends.native.loader import Compiled, Entry, loader
from trainnet.backends.native.thread_pool import (
    CLAIMS,
    LINE_CELLS,
    MOST_PIECES,
    ROW_CELLS,
    NativeProgram,
)
from trainnet.backends.ops import ITEM_BYTES, Op
from trainnet.backends.shortage import LOWER_BATCH
from trainnet.common import machine
from trainnet.common.wording import counted
from trainnet.netcfg.geometry import Precision

_OVERREAD = 128  # bytes past a buffer's end that a kernel may load, and then ignores
_CYCLES_PER_WORKER = 64_000  # that each adds to a step, in waiting and in traffic between caches
_CYCLES_PER_PIECE = 50_000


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

    def share(self, values: Array) -> Buffer:
        values = np.ascontiguousarray(values)
        return Buffer(self, values.ctypes.data, values.size, values.dtype.name, values)

    def bytes_to_share(self, values: Array) -> int:
        return 0 if values.flags.c_contiguous else values.nbytes

    def _write(self, buffer: Buffer, values: Array) -> None:
        ctypes.memmove(buffer.address, values.ctypes.data, buffer.nbytes)

    def _read(self, buffer: Buffer, values: Array) -> None:
        ctypes.memmove(values.ctypes.data, buffer.address, buffer.nbytes)

    def fused(self, ops: Sequence[Op]) -> Sequence[Op]:
        return fuse(ops)

    def workers_for(self, ops: Sequence[Op]) -> int:
        """n workers take `cycles / n + n * _CYCLES_PER_WORKER`, which is least at the root."""
        return max(min(self.threads, isqrt(sum(map(_cycles, ops)) // _CYCLES_PER_WORKER)), 1)

    def _compile(
        self, ops: Sequence[Op], buffers: Mapping[str, Buffer], precision: Precision
    ) -> Program:
        ops = self.fused(ops)
        runner, *compiled = self._machine_code([None, *ops])
        workers = self.workers_for(ops)
        scratch = [
            {name: size * (1 if each == "op" else workers) for name, size, each in kernels.scratch}
            for kernels in compiled
        ]
        kept = {
            tensor.name: sizes.pop(field)
            for op, sizes in zip(ops, scratch, strict=True)
            for field, tensor in op.tensors().items()
            if field in sizes
        }
        self.require_memory(
            4 * (_largest_sum(scratch) + sum(kept.values())),
            "the kernels' working space",
            f"{LOWER_BATCH} or `--threads`",
        )
        buffers = {**buffers, **{name: self.allocate(size) for name, size in kept.items()}}
        rows: list[list[int]] = []
        team = self.allocate(CLAIMS + workers * LINE_CELLS, "int64")
        held: list[Buffer] = []
        for op, kernels, own in zip(ops, compiled, self.place_scratch(scratch), strict=True):
            bound = {field: buffers[tensor.name] for field, tensor in op.tensors().items()}
            bound |= own | {"team": team}
            held += bound.values()
            for entry in kernels.entries:
                pointers = [bound[name].address if name in bound else 0 for name in entry.pointers]
                row = [loader().address(entry), _pieces(op, entry, workers), entry.meets, *pointers]
                rows.append(row + [0] * (ROW_CELLS - len(row)))
        program = NativeProgram(loader().address(runner.entries[0]), rows, workers, team, held)
        program.overlaps = 2 * workers <= self.threads
        return program

    def left_by(self, program: Program) -> Backend:
        assert isinstance(program, NativeProgram)
        spare = NativeBackend(self.threads - program.workers)
        spare.on_compile = self.on_compile
        return spare

    def place_scratch(self, scratch: list[dict[str, int]]) -> list[dict[str, Buffer]]:
        """Every op works in the same memory, which is then often in the cache already."""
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
            loader().get(op)
        self.report_compiling(len(missing), len(missing))
        return [loader().get(op) for op in ops]


def _cycles(op: Op) -> int:
    values = sum(tensor.size for tensor in op.tensors().values()) if op.layer else 0
    return op.multiplies // 12 + values // 4


def _pieces(op: Op, entry: Entry, threads: int) -> int:
    """For each thread. With several, one on a faster core can take over some of another's."""
    worthwhile = min(entry.shares or entry.slices * threads, _cycles(op) // _CYCLES_PER_PIECE)
    return max(min(worthwhile // threads, MOST_PIECES), 1)


def _largest_sum(scratch: list[dict[str, int]]) -> int:
    return max((sum(sizes.values()) for sizes in scratch), default=0)
