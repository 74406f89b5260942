"""Launches kernels through the driver's own library, for the attributes that CuPy lacks."""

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
def _launch_kernel() -> Any:
    # PyDLL keeps the GIL, as winning it back from other slots takes longer than a captured launch.
    library = ctypes.PyDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    return library.cuLaunchKernelEx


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
    return partial(_launch_kernel(), ctypes.pointer(configuration), handle, arguments, None)
