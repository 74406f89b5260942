"""Buffers on one GPU, and programs that run as captured graphs of many steps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain, cycle, islice
from threading import Semaphore
from typing import Any
from weakref import finalize

import numpy as np

from trainnet.backends.cuda.crowding import most_at_once
from trainnet.backends.cuda.driver import MAKE_ROOM, Gpu, LoadedLaunch
from trainnet.backends.cuda.fusion import Fused, fuse, overwritten_early
from trainnet.backends.cuda.halves import plan_halves
from trainnet.backends.cuda.kernel import Kernel, Target
from trainnet.backends.cuda.kernels import BUILDERS
from trainnet.backends.cuda.launch import BoundKernel, Launch
from trainnet.backends.cuda.queues import MOST_QUEUES
from trainnet.backends.cuda.relocation import LaunchLists, Relocatable, signature
from trainnet.backends.cuda.scheduling import schedule
from trainnet.backends.interface import Array, Backend, Buffer, Program, Sender, Waiting
from trainnet.backends.ops import DATA_LAYER, ITEM_BYTES, Collect, Op, OpenBatch, Tensor
from trainnet.backends.shortage import LOWER_BATCH
from trainnet.common.machine import default_threads
from trainnet.netcfg.geometry import Precision

GRAPH_NODES = 512  # in a graph of several steps; enough that starting it costs next to nothing
_LARGE_SCRATCH_BYTES = 1 << 22
# In a step, for each multiprocessor. At 128 in a cycle, they take far longer than the launches do.
_FILLING_MULTIPLIES = 50_000_000


class CudaBackend(Backend):
    """Compiles a plan's ops to CUDA kernels, and holds its buffers on one GPU."""

    name = "cuda"
    scoring_limits = 1024, 1 << 25
    make_room = MAKE_ROOM

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._functions: dict[str, Any] = {}  # by source
        self._compiling: dict[str, Future[bytes]] = {}  # by source, for whichever slot asked
        self._claims: dict[int, Semaphore] = {}  # by the most programs that may run at once
        self._slot_programs: dict[Hashable, Relocatable] = {}
        self._slot_data: dict[tuple[object, ...], Buffer] = {}  # by the host array's place

    def describe(self) -> str:
        return f"GPU {self.gpu.index}, {self.gpu.name}, sm_{self.gpu.target.capability}"

    def has_bfloat16(self) -> bool:
        return self.gpu.target.with_precision("bfloat16").half is not None

    def free_memory(self) -> int:
        return self.gpu.free_memory()

    def allocate(self, size: int, dtype: str = "float32") -> Buffer:
        address, memory = self.gpu.allocate(size * ITEM_BYTES[dtype])
        return Buffer(self, address, size, dtype, memory)

    def _write(self, buffer: Buffer, values: Array) -> None:
        self.gpu.copy(buffer.address, values.ctypes.data, buffer.nbytes, to_host=False)

    def _read(self, buffer: Buffer, values: Array) -> None:
        self.gpu.copy(values.ctypes.data, buffer.address, buffer.nbytes, to_host=True)

    def sender(self, buffer: Buffer) -> Sender:
        memory, copy = self.gpu.sender(buffer.nbytes)
        values = np.frombuffer(memory, buffer.dtype, buffer.size)

        def send(start: int, count: int) -> None:
            target = buffer.part(start, count)
            copy(target.address, values[start:].ctypes.data, target.nbytes)

        return Sender(values, send)

    def slots(self, ops: Sequence[Op], count: int, waiting: Waiting) -> list[Backend]:
        """Give each slot a stream. Its kernels sum as a lone run's do, and give the same bits."""
        slots = [self._slot(waiting) for _ in range(min(count, MOST_QUEUES))]
        for slot in slots:
            slot.gpu = self.gpu.with_own_stream()
        return list(slots)

    def is_filled_by(self, ops: Sequence[Op]) -> bool:
        multiplies = sum(op.multiplies for op in ops)
        return multiplies >= _FILLING_MULTIPLIES * self.gpu.target.multiprocessors

    def upload(self, values: Array) -> Buffer:
        """Copy `values` to the GPU. Slots use one copy, which lasts as long as the array does."""
        place = _place_of(values)
        if place not in self._slot_data:
            buffer = super().upload(values)
            if not self.waiting:
                return buffer
            self.read(buffer.part(0, 1))  # other streams would not wait for the copy
            self._slot_data[place] = buffer
            finalize(values, self._slot_data.pop, place)
        return replace(self._slot_data[place], owner=self)

    def bytes_to_upload(self, values: Array) -> int:
        return 0 if _place_of(values) in self._slot_data else values.nbytes

    def fused(self, ops: Sequence[Op]) -> Sequence[Op]:
        return fuse(ops)

    def kernels_for(self, op: Op, target: Target) -> list[Kernel]:
        if isinstance(op, Fused):
            return list(BUILDERS[type(op.main)](op.main, target, **op.parts))
        return list(BUILDERS[type(op)](op, target))

    def _compile(
        self, ops: Sequence[Op], buffers: Mapping[str, Buffer], precision: Precision
    ) -> Program:
        is_scoring = any(isinstance(op, Collect) for op in ops)
        # Scoring is brief, so capturing long graphs would cost more than they save.
        nodes = GRAPH_NODES // 8 if is_scoring else GRAPH_NODES
        ops = self.fused(ops)
        used = {tensor.name: buffers[tensor.name] for op in ops for tensor in op.tensors().values()}
        plan = self._planned_once if self.waiting else self._planned
        lists = plan(ops, used, precision)
        most = most_at_once([launch for _, launch in lists[-1]], self.gpu.target, is_scoring)
        return CudaProgram(self.gpu, lists, nodes, self._claims.setdefault(most, Semaphore(most)))

    def _planned_once(
        self, ops: Sequence[Op], buffers: Mapping[str, Buffer], precision: Precision
    ) -> LaunchLists:
        """Return the launches, moved from those of any slot that has had the same ops."""
        key = signature(ops, buffers), precision
        if known := self._slot_programs.get(key):
            self.require_memory(known.nbytes, "the kernels' working space", LOWER_BATCH)
            return known.on(buffers, self.allocate)
        lists = self._planned(ops, buffers, precision)
        self._slot_programs[key] = Relocatable(lists, buffers)
        return lists

    def _planned(
        self, ops: Sequence[Op], buffers: Mapping[str, Buffer], precision: Precision
    ) -> LaunchLists:
        target = replace(self.gpu.target.with_precision(precision), is_crowded=bool(self.waiting))
        own_buffers = self._allocate_all(overwritten_early(ops, buffers))
        bound = self._bind(ops, {**buffers, **own_buffers}, target)
        is_step = any(isinstance(op, OpenBatch) for op in ops) and ops[-1].layer != DATA_LAYER
        lists = self._gathering_ahead(bound) if is_step else [[], bound]
        return self._loaded([schedule(members, target) for members in lists])

    def _allocate_all(self, tensors: Iterable[Tensor | None]) -> dict[str, Buffer]:
        wanted = {tensor.name: tensor for tensor in tensors if tensor}
        needed = sum(tensor.nbytes for tensor in wanted.values())
        self.require_memory(needed, "the kernels' working space", LOWER_BATCH)
        return {name: self.allocate(tensor.size, tensor.dtype) for name, tensor in wanted.items()}

    def _bind(
        self, ops: Sequence[Op], buffers: Mapping[str, Buffer], target: Target
    ) -> list[BoundKernel]:
        """Give each kernel its buffers. Ops alternate between two copies of a large scratch
        tensor, so that neighbours need not wait for each other."""
        halves = plan_halves({op: self.kernels_for(op, target) for op in ops}, buffers, target)
        kernels = halves.kernels
        memory = self._allocate_all(halves.memory.values())
        copies = {name: memory[tensor.name] for name, tensor in halves.memory.items()}
        buffers = {**buffers, **halves.retyped, **copies}
        scratch: dict[Op, dict[str, Tensor]] = defaultdict(dict)
        users = Counter[Tensor]()
        for op in ops:
            written = (tensor for kernel in kernels[op] for tensor in kernel.writes.values())
            for tensor in dict.fromkeys(written):
                if tensor and tensor.name not in buffers:
                    copy = users[tensor]
                    if tensor.nbytes >= _LARGE_SCRATCH_BYTES:
                        copy %= 2
                    scratch[op][tensor.name] = replace(tensor, name=f"{tensor} {copy}")
                    users[tensor] += 1
        held = self._allocate_all(tensor for own in scratch.values() for tensor in own.values())
        bound: list[BoundKernel] = []
        for op in ops:
            names = {tensor.name for kernel in kernels[op] for tensor in kernel.tensors}
            own = {name: buffers[name] for name in names - scratch[op].keys()}
            own |= {name: held[tensor.name] for name, tensor in scratch[op].items()}
            makes_batch = op.layer == DATA_LAYER and not isinstance(op, OpenBatch)
            bound += (BoundKernel(kernel, own, makes_batch) for kernel in kernels[op])
        return bound

    def _gathering_ahead(self, bound: list[BoundKernel]) -> list[list[BoundKernel]]:
        """Return the kernels that make a first batch, then the kernels of an even and an odd
        step. Each step makes the next one's batch in the other of two sets of buffers, in launches
        that it needs anyway."""
        making = [member for member in bound if member.makes_batch]
        others = [member for member in bound if not member.makes_batch]
        batch = [tensor for member in making for tensor in member.kernel.writes.values()]
        even, odd = (self._allocate_all(batch) for _ in range(2))

        def using(members: list[BoundKernel], buffers: dict[str, Buffer]) -> list[BoundKernel]:
            return [member.using(buffers) for member in members]

        return [
            using(making, even),
            using(others, even) + using(making, odd),
            using(others, odd) + using(making, even),
        ]

    def _loaded(self, lists: list[list[Launch]]) -> LaunchLists:
        sourced = [[(launch.source(), launch) for launch in launches] for launches in lists]
        self._load(dict(chain(*sourced)))
        return [[(self._functions[text], launch) for text, launch in pairs] for pairs in sourced]

    def _load(self, launches: dict[str, Launch]) -> None:
        codes = {text: self.gpu.cached(text) for text in launches if text not in self._functions}
        missing = [text for text, code in codes.items() if code is None]
        self.report_compiling(0, len(missing))
        with ThreadPoolExecutor(default_threads()) as pool:  # NVRTC releases the GIL
            for text in set(missing) - self._compiling.keys():
                self._compiling[text] = pool.submit(self.gpu.compile, text)
            for done, future in enumerate([self._compiling[text] for text in missing]):
                with self.aside():
                    codes[missing[done]] = future.result()
                self.report_compiling(done + 1, len(missing))
        for text, machine_code in codes.items():
            assert machine_code
            if text not in self._functions:  # or another slot has loaded it meanwhile
                self._functions[text] = self.gpu.load(machine_code, launches[text])
            self._compiling.pop(text, None)


def _place_of(values: Array) -> tuple[object, ...]:
    return values.ctypes.data, values.shape, values.strides, values.dtype


class CudaProgram(Program):
    """Runs its steps in rotation. Graphs of 1, 4, 16, ... steps add up to any number of them."""

    overlaps = True

    def __init__(
        self, gpu: Gpu, lists: LaunchLists, most_nodes: int, claim: AbstractContextManager[object]
    ) -> None:
        """`lists` has the launches that make a first batch, and then those of each step."""
        self.gpu = gpu
        self.first_gather, *self.steps = lists
        self._claim = claim  # held during a run
        counts = [1]
        while 0 < 4 * counts[0] * len(self.steps[0]) <= most_nodes:
            counts.insert(0, 4 * counts[0])
        graphs = gpu.capture([self._launches(count) for count in counts])
        self._graphs = dict(zip(counts, graphs, strict=True))

    def _launches(self, count: int) -> list[LoadedLaunch]:
        *others, last = islice(cycle(self.steps), count)
        if self.first_gather:  # past the last step there may be no batch
            last = [(function, launch.without_gathering()) for function, launch in last]
        loaded = chain(self.first_gather, *others, last)
        return [(function, launch) for function, launch in loaded if launch.blocks]

    def run(self, times: int = 1) -> None:
        self.run_beside(times, lambda: None)

    def run_beside(self, times: int, meanwhile: Callable[[], None]) -> None:
        graphs: list[Callable[[], None]] = []
        for count, graph in self._graphs.items():
            graphs += [graph] * (times // count)
            times %= count
        with self._claim:
            self.gpu.run(graphs[::-1], meanwhile)  # a short graph gets the device going sooner
