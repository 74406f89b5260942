"""What a device offers: buffers that it owns, and programs of ops that run on them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trainnet.backends.ops import ITEM_BYTES, Op
from trainnet.backends.shortage import DeviceFullError
from trainnet.common.errors import DeviceError
from trainnet.common.wording import byte_size
from trainnet.netcfg.geometry import Precision

Array = NDArray[Any]
CompileListener = Callable[[int, int], None]  # (done, total), only while something compiles
Waiting = Callable[[], AbstractContextManager[object]]  # lets other threads go on during its block


@dataclass(frozen=True)
class Buffer:
    owner: "Backend"
    address: int
    size: int  # elements
    dtype: str
    memory: Any = field(repr=False, compare=False)  # keeps the allocation alive

    @property
    def nbytes(self) -> int:
        return self.size * ITEM_BYTES[self.dtype]

    def part(self, start: int, size: int) -> "Buffer":
        if not 0 <= start <= start + size <= self.size:
            raise ValueError(f"elements {start} to {start + size} are outside {self.size}")
        return replace(self, address=self.address + start * ITEM_BYTES[self.dtype], size=size)


@dataclass(frozen=True)
class Sender:
    """Memory of the host, and a function that copies some of its values to a buffer.

    The function returns once they are there. Any thread may call it, even while a program runs.
    """

    values: Array
    send: Callable[[int, int], None]  # takes their start and their count


class Program(ABC):
    overlaps = False  # whether a run leaves the host, or a part of it, idle

    @abstractmethod
    def run(self, times: int = 1) -> None:
        """Run the ops in order, `times` over, and return when they are done."""

    def run_beside(self, times: int, meanwhile: Callable[[], None]) -> None:
        """Run the ops like `run`. A program that `overlaps` also calls `meanwhile`.

        That call may be on another thread.
        """
        self.run(times)


class Backend(ABC):
    """A device, which owns every buffer of its programs.

    It is passed to whoever needs it, and is never global.
    """

    name: str
    # The most that it pays to score at once: samples, and values in all their layers' outputs.
    scoring_limits = 256, 1 << 21
    make_room = "close other programs"  # advice, when memory is short
    on_compile: CompileListener | None = None
    waiting: Waiting | None = None  # set on the backends that `slots` returns

    @abstractmethod
    def describe(self) -> str:
        """Name the device in a few words."""

    @abstractmethod
    def free_memory(self) -> int:
        """Return the bytes that buffers can still take."""

    @abstractmethod
    def allocate(self, size: int, dtype: str = "float32") -> Buffer:
        """Return a buffer whose contents are undefined."""

    @abstractmethod
    def _write(self, buffer: Buffer, values: Array) -> None: ...

    @abstractmethod
    def _read(self, buffer: Buffer, values: Array) -> None: ...

    @abstractmethod
    def _compile(
        self, ops: Sequence[Op], buffers: Mapping[str, Buffer], precision: Precision
    ) -> Program: ...

    @abstractmethod
    def slots(self, ops: Sequence[Op], count: int, waiting: Waiting) -> "list[Backend]":
        """Divide the device so that `count` trainings with steps like `ops` end soonest.

        Each slot is a backend, and their programs can run at the same time.
        """

    @abstractmethod
    def is_filled_by(self, ops: Sequence[Op]) -> bool:
        """Tell whether one training with steps like `ops` leaves little for other slots to use."""

    def _slot(self, waiting: Waiting) -> Self:
        slot = copy(self)
        slot.waiting = waiting
        return slot

    def aside(self) -> AbstractContextManager[object]:
        """Let the other slots go on during a block that touches nothing of theirs.

        The block may run programs and copy values, but must not allocate, compile or report.
        """
        return self.waiting() if self.waiting else nullcontext()

    def has_bfloat16(self) -> bool:
        """Return whether `precision: bfloat16` does anything here. If not, it means float32."""
        return False

    def step_cost(self, ops: Sequence[Op]) -> float:
        """Estimate the time of a step, in a unit that only compares plans on this backend."""
        return 1

    def upload(self, values: Array) -> Buffer:
        """Return `values` as a buffer that programs only read. A CPU reads them in place."""
        buffer = self.allocate(values.size, values.dtype.name)
        self.write(buffer, values)
        return buffer

    def bytes_to_upload(self, values: Array) -> int:
        """Return the device's memory that `upload` would take."""
        return values.nbytes

    def fused(self, ops: Sequence[Op]) -> Sequence[Op]:
        """Return the ops as this backend runs them, after fusing those of different layers."""
        return ops

    def left_by(self, program: Program) -> "Backend | None":
        """Return the part of the device that `program` leaves idle, for work in its `meanwhile`."""
        return None

    def write(self, buffer: Buffer, values: Array) -> None:
        """Copy `values` to the start of `buffer`."""
        self._require_own(buffer, "the buffer")
        self._write(buffer.part(0, values.size), np.ascontiguousarray(values, buffer.dtype))

    def read(self, buffer: Buffer) -> Array:
        self._require_own(buffer, "the buffer")
        values = np.empty(buffer.size, buffer.dtype)
        self._read(buffer, values)
        return values

    def writer(self, buffer: Buffer) -> Callable[[Array], None]:
        """Return a function that fills `buffer` from a flat array, for use again and again."""
        return partial(self.write, buffer)

    def sender(self, buffer: Buffer) -> Sender:
        """Return a sender for `buffer`. Only a device with memory of its own has senders."""
        raise NotImplementedError

    def reader(self, buffer: Buffer, shape: tuple[int, ...]) -> Callable[[], Array]:
        """Return a function that gives the values of `buffer`, perhaps without copying them."""
        return lambda: self.read(buffer).reshape(shape)

    def compile(
        self, ops: Sequence[Op], buffers: Mapping[str, Buffer], precision: Precision = "float32"
    ) -> Program:
        for op in ops:
            for tensor in op.tensors().values():
                buffer = buffers[tensor.name]
                self._require_own(buffer, f"`{tensor.name}`")
                if buffer.dtype != tensor.dtype or buffer.size < tensor.size:
                    raise ValueError(f"{tensor} does not fit {buffer}")
        return self._compile(ops, buffers, precision)

    def report_compiling(self, done: int, total: int) -> None:
        if self.on_compile and total:
            self.on_compile(done, total)

    def require_memory(self, needed: int, what: str, shrink: str) -> None:
        free = self.free_memory() if needed else 0
        if needed > free:
            raise DeviceFullError(
                f"{what} needs {byte_size(needed)} of memory, and the limit is the "
                f"{byte_size(free)} that is free on {self.describe()}",
                shrink,
                self.make_room,
            )

    def _require_own(self, buffer: Buffer, what: str) -> None:
        if buffer.owner is not self:
            raise DeviceError(
                f"{what} belongs to the {buffer.owner.name} backend ({buffer.owner.describe()}), "
                f"but was handed to the {self.name} backend ({self.describe()})",
                help="every tensor of a run lives on one backend object",
            )
