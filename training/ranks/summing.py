"""Chooses how the ranks add up their gradients: through NCCL, or through MPI."""

import ctypes
import socket
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trainnet.backends.interface import Array, Backend, Buffer
from trainnet.training.ranks.communicator import Communicator


@dataclass(frozen=True)
class Route:
    """A way to sum a buffer over all ranks, with its name for the user."""

    description: str
    sum: Callable[[Buffer], None]  # in place


def choose_route(communicator: Communicator, backend: Backend) -> Route:
    """Choose the route. Every rank must call this, and all of them get the same one."""
    gpus = communicator.exchange(_gpu_of(backend))
    if not any(gpus):
        return Route("MPI", lambda buffer: communicator.sum(_host_view(buffer)))

    def through_the_host(buffer: Buffer) -> None:
        values = backend.read(buffer)
        communicator.sum(values)
        backend.write(buffer, values)

    if None in gpus or len(set(gpus)) < len(gpus):  # NCCL refuses two ranks on one GPU
        return Route("MPI, as not every rank has a GPU of its own", through_the_host)
    from trainnet.backends.cuda import nccl

    if not all(communicator.exchange(nccl.is_available())):
        missing = "MPI, as NCCL is missing (pip install nvidia-nccl-cu12, or -cu13)"
        return Route(missing, through_the_host)
    token = communicator.exchange(None if communicator.rank else nccl.new_token())[0]
    ring = nccl.Ring(_device_of(backend), token, communicator.rank, communicator.size)
    return Route("NCCL", lambda buffer: ring.sum(buffer, communicator.wait))


def _host_view(buffer: Buffer) -> Array:
    """View a `native` buffer as an array, without a copy."""
    return np.ctypeslib.as_array((ctypes.c_float * buffer.size).from_address(buffer.address))


def _device_of(backend: Backend) -> int:
    from trainnet.backends.cuda.backend import CudaBackend

    assert isinstance(backend, CudaBackend)
    return backend.gpu.index


def _gpu_of(backend: Backend) -> tuple[str, str] | None:
    """Identify a backend's GPU by its host and its bus, or return None if it has no GPU."""
    if backend.name != "cuda":
        return None
    from trainnet.backends.cuda import nccl

    return socket.gethostname(), nccl.bus_of(_device_of(backend))
