"""Buffers on one GPU, and programs that run as captured graphs of many steps."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from trainnet.backends.cuda.driver import Gpu, Launch
from trainnet.backends.cuda.kernel import Kernel, Target
from trainnet.backends.cuda.kernels import BUILDERS
from trainnet.backends.cuda.scheduling import schedule
from trainnet.backends.cuda.stages import Bound
from trainnet.backends.interface import Array, Backend, Buffer, Program
from trainnet.backends.native.host import default_threads
from trainnet.backends.ops import ITEM_BYTES, Op
from trainnet.netcfg.geometry import Precision

GRAPH_NODES = 256  # enough that starting a graph costs next to nothing
_FIRST_WITH_TF32 = 80


class CudaBackend(Backend):
    name = "cuda"

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._functions: dict[str, Any] = {}  # by source

    def describe(self) -> str:
        return f"GPU {self.gpu.index}, {self.gpu.name}, sm_{self.gpu.target.capability}"

    def free_memory(self) -> int:
        return self.gpu.free_memory()

    def allocate(self, size: int, dtype: str = "float32") -> Buffer:
        address, memory = self.gpu.allocate(size * ITEM_BYTES[dtype])
        return Buffer(self, address, size, dtype, memory)

    def _write(self, buffer: Buffer, values: Array) -> None:
        self.gpu.copy(buffer.address, values.ctypes.data, buffer.nbytes, to_host=False)

    def _read(self, buffer: Buffer, values: Array) -> None:
        self.gpu.copy(values.ctypes.data, buffer.address, buffer.nbytes, to_host=True)

    def kernels_for(self, op: Op, target: Target) -> list[Kernel]:
        return list(BUILDERS[type(op)](op.anonymous(), target))

    def _compile(
        self, ops: Sequence[Op], buffers: Mapping[str, Buffer], precision: Precision
    ) -> Program:
        target = self.gpu.target
        use_tf32 = precision == "auto" and target.capability >= _FIRST_WITH_TF32
        bound: list[Bound] = []
        for op in ops:
            own = {field: buffers[tensor.name] for field, tensor in op.tensors().items()}
            for kernel in self.kernels_for(op, replace(target, use_tf32=use_tf32)):
                for tensor in kernel.writes.values():
                    if tensor and tensor.name not in own:
                        own[tensor.name] = self.allocate(tensor.size, tensor.dtype)
                bound.append(Bound(kernel, own))
        stages = schedule(bound)
        sources = [stage.source() for stage in stages]
        self._load({text: stage.shared_bytes for text, stage in zip(sources, stages, strict=True)})
        functions = map(self._functions.__getitem__, sources)
        return CudaProgram(self.gpu, list(zip(functions, stages, strict=True)))

    def _load(self, shared_bytes: dict[str, int]) -> None:
        codes = {
            text: self.gpu.cached(text) for text in shared_bytes if text not in self._functions
        }
        missing = [text for text, code in codes.items() if code is None]
        self.report_compiling(0, len(missing))
        with ThreadPoolExecutor(default_threads()) as team:  # NVRTC releases the GIL
            for done, code in enumerate(team.map(self.gpu.compile, missing)):
                codes[missing[done]] = code
                self.report_compiling(done + 1, len(missing))
        for text, machine_code in codes.items():
            assert machine_code
            self._functions[text] = self.gpu.load(machine_code, shared_bytes[text])


class CudaProgram(Program):
    def __init__(self, gpu: Gpu, launches: list[Launch]) -> None:
        self.gpu, self.launches = gpu, launches
        self._repeats = max(GRAPH_NODES // len(launches), 1)
        self._one = gpu.capture(launches, 1)
        self._many = gpu.capture(launches, self._repeats) if self._repeats > 1 else self._one

    def run(self, times: int = 1) -> None:
        many, rest = divmod(times, self._repeats)
        self.gpu.run([self._many] * many + [self._one] * rest)
