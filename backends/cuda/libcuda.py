"""Launches kernels and graphs through the driver's own library.

CuPy lacks some attributes of a launch, and it releases the GIL in each call. Winning that back from
other slots takes far longer than the call.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from trainnet.backends.cuda.kernel import THREADS
from trainnet.backends.cuda.launch import Launch

# Values of CUlaunchAttributeID.
_COOPERATIVE = 2
_PROGRAMMATIC_SERIALIZATION = 6


class _Attribute(ctypes.Structure):
    _fields_ = (("id", ctypes.c_int), ("value", ctypes.c_int64 * 8))


class _Configuration(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", ctypes.c_uint),
    )


@cache
def _library() -> Any:
    return ctypes.PyDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def prepare(function: int, launch: Launch, stream: int, overlaps: bool) -> Callable[[], int]:
    """Return a function that starts the launch and gives the driver's status. With `overlaps`,
    the launch is set up while the one before it ends, which saves a quarter of a microsecond."""
    kind = _COOPERATIVE if launch.is_cooperative else _PROGRAMMATIC_SERIALIZATION
    configuration = _Configuration(
        grid=(launch.blocks, 1, 1),
        block=(THREADS, 1, 1),
        shared_bytes=launch.shared_bytes,
        stream=stream,
        attributes=ctypes.pointer(_Attribute(kind, (1,))),
        attribute_count=launch.is_cooperative or overlaps,
    )
    values = [ctypes.pointer(ctypes.c_int64(value)) for value in launch.arguments()]
    arguments = (ctypes.POINTER(ctypes.c_int64) * len(values))(*values)
    handle = ctypes.c_void_p(function)
    launch_kernel = _library().cuLaunchKernelEx
    return partial(launch_kernel, ctypes.pointer(configuration), handle, arguments, None)


def launch_graph(executable: int, stream: int) -> int:
    """Start an instantiated graph, and return the driver's status."""
    return int(_library().cuGraphLaunch(ctypes.c_void_p(executable), ctypes.c_void_p(stream)))
