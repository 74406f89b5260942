"""Finds the device of a caller's arrays, and moves them to the host and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trainnet.backends.cuda.nvrtc import import_cupy
from trainnet.backends.interface import Array
from trainnet.common.errors import DataError, DeviceError


def _gpu_of(array: Any) -> int | None:
    if not hasattr(array, "__cuda_array_interface__"):
        return None
    device = getattr(array, "device", None)  # CuPy's has an `id`, and PyTorch's an `index`
    return int(getattr(device, "id", None) or getattr(device, "index", None) or 0)


def shared_gpu(arrays: Mapping[str, object]) -> int | None:
    """Return the GPU that all these arrays are on, or None for the CPU. Lists fit any device."""
    gpus = {name: _gpu_of(array) for name, array in arrays.items() if hasattr(array, "shape")}
    first = next(iter(gpus), "")
    for name, gpu in gpus.items():
        if gpu != gpus[first]:
            raise DeviceError(
                f"`{first}` is on {_place(gpus[first])}, but `{name}` is on {_place(gpu)}",
                help="move one of them, with `cupy.asarray` or `cupy.asnumpy`",
            )
    return gpus.get(first)


def _place(gpu: int | None) -> str:
    return "the CPU (NumPy, native)" if gpu is None else f"GPU {gpu} (CuPy, cuda)"


def on_host(name: str, given: object) -> Array:
    if _gpu_of(given) is not None:
        cupy = import_cupy()
        given = cupy.asnumpy(cupy.asarray(given))
    try:
        array = np.asarray(given)
        # pandas keeps words, and columns of mixed types, as objects.
        return np.array(array.tolist()) if array.dtype == object else array
    except (ValueError, TypeError, RuntimeError) as error:
        raise DataError(
            f"`{name}` is not an array: {error}",
            help="pad sequences to one length, and give their `lengths`",
        ) from error


def on_gpu(array: Array, gpu: int) -> Any:
    cupy = import_cupy()
    with cupy.cuda.Device(gpu):
        return cupy.asarray(array)
