"""Sums a buffer across GPUs, through NCCL."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from trainnet.backends.cuda import nvrtc
from trainnet.backends.interface import Buffer
from trainnet.common.errors import DeviceError


def _library() -> Any:
    return import_module("cupy.cuda.nccl")


def is_available() -> bool:
    try:
        return bool(_library().get_version())
    except (ImportError, AttributeError, OSError, RuntimeError):
        return False


def bus_of(device: int) -> str:
    """Return the PCI bus ID, which tells GPUs apart whatever CUDA_VISIBLE_DEVICES says."""
    return str(nvrtc.import_cupy().cuda.Device(device).pci_bus_id)


def new_token() -> object:
    """Make NCCL's unique ID. One rank calls this, and all ranks join with the result."""
    return _library().get_unique_id()


class Ring:
    """One rank's NCCL communicator."""

    def __init__(self, device: int, token: object, rank: int, ranks: int) -> None:
        cuda = nvrtc.import_cupy().cuda
        self._nccl = _library()
        self._device = cuda.Device(device)
        with self._in_use():
            self._stream = cuda.Stream(non_blocking=True)
            self._communicator = self._nccl.NcclCommunicator(ranks, token, rank)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        try:
            with self._device:
                yield
        except self._nccl.NcclError as error:
            advice = "run again with NCCL_DEBUG=WARN to see why"
            raise DeviceError(f"NCCL failed: {error}", help=advice) from error

    def sum(self, buffer: Buffer, wait: Callable[[Callable[[], bool]], None]) -> None:
        """Sum the buffer over all ranks in place, between two programs. `wait` polls, so that it
        can give up on a lost rank."""
        nccl = self._nccl
        address = buffer.address
        with self._in_use():
            self._communicator.allReduce(
                address, address, buffer.size, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, self._stream.ptr
            )
            try:
                wait(lambda: bool(self._stream.done))
            except BaseException:
                self._communicator.abort()  # or freeing memory would wait for its kernel forever
                raise
