"""One GPU, through CuPy: its memory, launches and graphs."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import chain
from typing import Any, Self

from trainnet.backends.cuda import libcuda, nvrtc
from trainnet.backends.cuda.kernel import Target
from trainnet.backends.cuda.launch import ENTRY, Launch
from trainnet.backends.shortage import LOWER_BATCH, DeviceFullError
from trainnet.common.errors import DeviceError, InputError
from trainnet.common.wording import byte_size, counted

MIN_CAPABILITY = 75
MAKE_ROOM = "stop what else `nvidia-smi` shows on the GPU, or use `--backend native`"
# CUDA's status codes.
_OUT_OF_MEMORY = 2
_NO_DEVICE = 100
# What programmatic dependent launch needs inside a graph.
_OVERLAP_CAPABILITY = 90
_OVERLAP_DRIVER = 12030
# Values of CUfunction_attribute.
_MAX_DYNAMIC_SHARED = 8
_SHARED_CARVEOUT = 9

LoadedLaunch = tuple[Any, Launch]  # a launch, after its loaded function


def gpu_count() -> int:
    """Count the GPUs, or raise an error that says whether CuPy, the driver or a GPU is
    missing."""
    runtime = nvrtc.import_cupy().cuda.runtime
    try:
        return int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        driver = runtime.driverGetVersion()
        if error.status == _NO_DEVICE:
            message = "the NVIDIA driver is there, but it sees no GPU"
            advice = "check `nvidia-smi`, and that CUDA_VISIBLE_DEVICES does not hide the GPU"
        elif not driver:
            message = "CuPy is installed, but there is no NVIDIA driver"
            advice = (
                "install the driver (Ubuntu: `sudo ubuntu-drivers install`) until `nvidia-smi` "
                "lists a GPU; in Docker, add `--gpus all`; or use `--backend native`"
            )
        else:
            message = (
                f"the NVIDIA driver, for CUDA {driver // 1000}, does not suit this CuPy: {error}"
            )
            advice = f"update the driver, or match it: {nvrtc.INSTALL}"
        raise DeviceError(message, help=advice) from error


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pause garbage collection, since freeing a buffer waits for the device and spoils a
    capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Gpu:
    def __init__(self, index: int) -> None:
        count = gpu_count()
        if index >= count:
            raise InputError(
                f"there is no GPU {index}: this machine has {counted(count, 'GPU')}, from 0",
                help="see `trainnet devices`",
            )
        self.index = index
        self._cuda = nvrtc.import_cupy().cuda
        self._device = self._cuda.Device(index)
        self._memory_at_start: tuple[int, int] | None = None  # free, and in all
        with self._in_use():
            # First, as it starts CUDA: a stream that fails to do so prints a traceback when freed.
            self._memory_at_start = self._cuda.runtime.memGetInfo()
            properties = self._cuda.runtime.getDeviceProperties(index)
            self._stream = self._cuda.Stream(non_blocking=True)
        self._end_event: Any = None
        self._is_slot = False
        # Freeing memory waits for every stream. So slots keep theirs, for their next training.
        self._slot_memory = self._cuda.MemoryPool()
        self._driver = self._cuda.runtime.driverGetVersion()
        self.name = properties["name"].decode()
        self.target = Target(
            capability=10 * properties["major"] + properties["minor"],
            multiprocessors=properties["multiProcessorCount"],
            shared_bytes=properties["sharedMemPerBlockOptin"],
            cache_bytes=properties["l2CacheSize"],
        )
        if self.target.capability < MIN_CAPABILITY:
            raise DeviceError(
                f"{self.name} is sm_{self.target.capability}, and trainnet needs "
                f"sm_{MIN_CAPABILITY} (Turing) or newer",
                help="use `--backend native`",
            )
        nvrtc.version()

    def with_own_stream(self) -> Self:
        """Return this GPU with another stream, for a thread that sleeps while it waits."""
        other = copy(self)
        other._is_slot = True
        with self._in_use():
            other._stream = self._cuda.Stream(non_blocking=True)
            other._end_event = self._cuda.Event(block=True, disable_timing=True)
        return other

    @contextmanager
    def _in_use(self, wanted: str = "room to run the kernels") -> Iterator[None]:
        try:
            with self._device:
                yield
        except self._cuda.memory.OutOfMemoryError as error:
            raise self._out_of_memory(wanted) from error
        except (self._cuda.runtime.CUDARuntimeError, self._cuda.driver.CUDADriverError) as error:
            if error.status == _OUT_OF_MEMORY:
                raise self._out_of_memory(wanted) from error
            message = f"GPU {self.index} failed: {error}"
            raise DeviceError(message, help="check `nvidia-smi`") from error

    def _out_of_memory(self, wanted: str) -> DeviceError | DeviceFullError:
        if self._memory_at_start is None:
            # Measured on an H100. CUDA cannot tell its own need without starting.
            message = f"GPU {self.index} is out of memory: CUDA needs about 0.5 GiB just to start"
            return DeviceError(message, help=MAKE_ROOM)
        free, total = map(byte_size, self._memory_at_start)
        message = (
            f"GPU {self.index} ran out of memory when asked for {wanted}: the job needs more than "
            f"other programs leave it. At its start, that was {free} of {total}"
        )
        return DeviceFullError(message, LOWER_BATCH, MAKE_ROOM)

    def free_memory(self) -> int:
        with self._in_use():
            if not self._is_slot:
                self._slot_memory.free_all_blocks()
            return int(self._cuda.runtime.memGetInfo()[0] + self._slot_memory.free_bytes())

    def allocate(self, nbytes: int) -> tuple[int, object]:
        """Return the address of new memory, and the object that frees it when dropped."""
        with self._in_use(byte_size(nbytes)):
            if self._is_slot:
                with self._stream:
                    memory = self._slot_memory.malloc(max(nbytes, 1))
            else:
                memory = self._cuda.Memory(max(nbytes, 1))
        return memory.ptr, memory

    def copy(self, target: int, source: int, nbytes: int, *, to_host: bool) -> None:
        """Copy in order with the launches. Host memory may be reused as soon as this returns."""
        runtime = self._cuda.runtime
        kind = runtime.memcpyDeviceToHost if to_host else runtime.memcpyHostToDevice
        with self._in_use():
            runtime.memcpyAsync(target, source, nbytes, kind, self._stream.ptr)
            if to_host:
                self._stream.synchronize()

    def sender(self, nbytes: int) -> tuple[Any, Callable[[int, int, int], None]]:
        """Return pinned host memory, and a function that copies from there to the GPU.

        The function takes the target's address, the source's and the bytes. It has a stream of its
        own, so it runs beside the kernels.
        """
        runtime = self._cuda.runtime
        with self._in_use():
            pinned = self._cuda.PinnedMemoryPointer(self._cuda.PinnedMemory(nbytes), 0)
            stream = self._cuda.Stream(non_blocking=True)

        def send(target: int, source: int, count: int) -> None:
            with self._in_use():
                runtime.memcpyAsync(target, source, count, runtime.memcpyHostToDevice, stream.ptr)
                stream.synchronize()

        return pinned, send

    def cached(self, source: str) -> bytes | None:
        return nvrtc.cached(source, self.target.capability)

    def compile(self, source: str) -> bytes:
        return nvrtc.compile_source(source, self.target.capability)

    def load(self, code: bytes, launch: Launch) -> Any:
        with self._in_use():
            module = self._cuda.Module()
            module.load(code)
            function = module.get_function(ENTRY)
            set_attribute = self._cuda.driver.funcSetAttribute
            set_attribute(function.ptr, _MAX_DYNAMIC_SHARED, launch.shared_bytes)
            set_attribute(function.ptr, _SHARED_CARVEOUT, launch.shared_percent(self.target))
        return function

    def capture(self, graphs: Sequence[Sequence[LoadedLaunch]]) -> list[Callable[[], None]]:
        """Capture each list of launches as a CUDA graph. Return the functions that start them."""
        overlaps = self.target.capability >= _OVERLAP_CAPABILITY and self._driver >= _OVERLAP_DRIVER
        distinct = {id(launch): (function, launch) for function, launch in chain(*graphs)}
        starts = {
            key: libcuda.prepare(function.ptr, launch, self._stream.ptr, overlaps)
            for key, (function, launch) in distinct.items()
        }
        return [self._graph([starts[id(launch)] for _, launch in graph]) for graph in graphs]

    def _graph(self, starts: Sequence[Callable[[], int]]) -> Callable[[], None]:
        with self._in_use(), _without_collection():
            self._stream.begin_capture()
            try:
                for start in starts:
                    self._check(start())
            finally:
                graph = self._stream.end_capture()
            graph.upload(self._stream)
        if self._is_slot:  # it keeps the GIL, which it would have to win back from the other slots
            return lambda: self._check(libcuda.launch_graph(graph.graphExec, self._stream.ptr))
        return lambda: graph.launch(self._stream)

    def _check(self, status: int) -> None:
        if status:
            raise self._cuda.driver.CUDADriverError(status)

    def run(self, graphs: Sequence[Callable[[], None]], meanwhile: Callable[[], None]) -> None:
        with self._in_use():
            for start in graphs:
                start()
            meanwhile()
            if self._is_slot:
                self._end_event.record(self._stream)
                self._end_event.synchronize()
            else:
                self._stream.synchronize()
