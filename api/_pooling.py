"""`Pooling`: the backends' pooling kernels, on a caller's own arrays."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np

from trainnet._arguments import as_yaml
from trainnet._arrays import on_host, shared_gpu
from trainnet._reporting import explained
from trainnet.backends import ops
from trainnet.backends.cuda.nvrtc import import_cupy
from trainnet.backends.interface import Backend, Buffer
from trainnet.backends.ops import Tensor
from trainnet.common.errors import ConfigError, DataError, InputError, Source
from trainnet.common.wording import counted
from trainnet.models.devices import open_backend
from trainnet.netcfg.geometry import MAX_ELEMENTS, PoolingMode, Window
from trainnet.netcfg.layers.pooling import PoolingSpec
from trainnet.netcfg.parsing.checking import check_section
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.parsing.document import parse
from trainnet.netcfg.shapes import Shape, ShapeError

Sizes = int | Sequence[int]

_ALIGNMENT = 64  # bytes; kernels load whole vectors


class Pooling:
    """Pools arrays [batch, channels, ...] of 1 to 3 more axes, in float32, on the device that they
    are on. The keywords are the `pooling` layer's."""

    def __init__(
        self,
        *,
        mode: str = "max",
        filter_shape: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        rounding: str = "floor",
    ) -> None:
        sizes = {"filter_shape": filter_shape, "stride": stride, "padding": padding}
        with explained():
            self._spec = _checked({"type": "pooling", "mode": mode, "rounding": rounding, **sizes})
        self._latest: dict[tuple[int | None, bool], BoundPooling] = {}  # by GPU and direction

    def __repr__(self) -> str:
        keys = ("mode", "filter_shape", "stride", "padding", "rounding")
        return f"Pooling({', '.join(f'{key}={getattr(self._spec, key)!r}' for key in keys)})"

    def output_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        """Return the shape that `forward` gives for an input of this shape."""
        with explained():
            window = self._window(shape)
        return (*map(int, shape[: -len(window.axes)]), *window.output)

    def forward(self, x: Any, alpha: float = 1, beta: float = 0, out: Any = None) -> Any:
        """Return `out = alpha * pooled x + beta * out`. With `beta=0`, `out` is never read."""
        with explained():
            return self._blended({"x": x}, alpha, beta, out)

    def backward(self, x: Any, dy: Any, alpha: float = 1, beta: float = 0, out: Any = None) -> Any:
        """Return `out = alpha * dx + beta * out`, where `dy` is the gradient of the pooled x."""
        with explained():
            return self._blended({"x": x, "dy": dy}, alpha, beta, out)

    def _window(self, shape: Sequence[int]) -> Window:
        spec = self._spec
        if not all(isinstance(size, Integral) and size > 0 for size in shape):
            raise DataError(f"a shape's sizes must be whole and at least 1, got {list(shape)}")
        listed = max(len(sizes or ()) for sizes in (spec.filter_shape, spec.stride, spec.padding))
        rank = listed if listed > 1 else max(len(shape) - 2, 1)
        if not rank <= len(shape) <= rank + 2 or rank > 3:
            axes = counted(listed, "axis", "axes") if listed > 1 else "1 to 3 axes"
            raise DataError(f"pooling takes [batch, channels] and then {axes}, got {list(shape)}")
        channels = int(shape[-rank - 1]) if len(shape) > rank else 1
        sample = Shape((channels, *map(int, shape[-rank:])))
        try:
            spec.output_shape(sample)
        except ShapeError as error:
            raise DataError(f"pooling {error.message}", help=error.help) from error
        return spec.window(sample)

    def _blended(self, given: dict[str, Any], alpha: float, beta: float, out: Any) -> Any:
        if not all(isinstance(factor, Real | np.number) for factor in (alpha, beta)):
            raise InputError(f"`alpha` and `beta` must be numbers, got {alpha!r} and {beta!r}")
        if beta and out is None:
            raise InputError("`beta` scales `out`, and there is none", help="give `out` too")
        gpu = shared_gpu({**given, "out": out})
        is_backward = "dy" in given
        with _library_of(gpu) as library:
            arrays = {name: _numbers(name, array, library) for name, array in given.items()}
            shape = arrays["x"].shape
            pooled = self.output_shape(shape)
            result_shape = shape if is_backward else pooled
            if is_backward:
                _require_shape("dy", arrays["dy"], pooled)
            if out is not None:
                _require_writable(out, library)
                _require_shape("out", out, result_shape)
            bound = self._bound(gpu, is_backward, shape, library)
            result = bound.run(arrays).reshape(result_shape)
            if alpha != 1:
                result *= float(alpha)
            if out is None:
                return result
            out[...] = result + float(beta) * out if beta else result
            return out

    def _bound(
        self, gpu: int | None, is_backward: bool, shape: tuple[int, ...], library: Any
    ) -> "BoundPooling":
        window = self._window(shape)
        bound = self._latest.get((gpu, is_backward))
        rows = prod(shape) // window.input_positions
        if bound is None or (bound.window, bound.rows) != (window, rows):
            backend = (
                bound.backend if bound else open_backend("native" if gpu is None else "cuda", gpu)
            )
            bound = BoundPooling(backend, library, window, self._spec.mode, rows, is_backward)
            self._latest[gpu, is_backward] = bound
        return bound


class BoundPooling:
    """The kernels for one shape, bound to arrays of `library` (NumPy or CuPy) that it keeps.

    Kernels take channels last, so each channel of each sample passes as a row of one channel.
    """

    def __init__(
        self,
        backend: Backend,
        library: Any,
        window: Window,
        mode: PoolingMode,
        rows: int,
        is_backward: bool,
    ) -> None:
        self.backend = backend
        self.library = library
        self.window = window
        self.rows = rows
        x, dx = (Tensor(name, (rows, window.input_positions, 1)) for name in ("x", "dx"))
        y, dy = (Tensor(name, (rows, window.output_positions, 1)) for name in ("y", "dy"))
        if max(x.size, y.size) > MAX_ELEMENTS:
            raise DataError(
                f"pooling takes {MAX_ELEMENTS:,} values at most", help="split the batch"
            )
        choices = Tensor("choices", y.shape, "int32") if is_backward and mode == "max" else None
        shared: dict[str, Any] = {
            "window": window,
            "mode": mode,
            "lengths": None,
            "choices": choices,
        }
        steps: list[ops.Op] = []
        if choices or not is_backward:
            steps.append(ops.Pooling(layer="pooling", x=x, y=y, **shared))
        if is_backward:
            steps.append(ops.PoolingBackward(layer="pooling", x=x, dy=dy, dx=dx, **shared))
        tensors = {tensor for step in steps for tensor in step.tensors().values()}
        self._buffers = {tensor.name: self._buffer(tensor) for tensor in tensors}
        self._program = backend.compile(steps, self._buffers)
        self._result = "dx" if is_backward else "y"
        self._in_use = threading.Lock()

    def _buffer(self, tensor: Tensor) -> Buffer:
        whole = self.library.empty(tensor.size + _ALIGNMENT, tensor.dtype)
        address = whole.ctypes.data if self.library is np else whole.data.ptr
        skipped = -address % _ALIGNMENT
        array = whole[skipped // whole.itemsize :][: tensor.size]
        return Buffer(self.backend, address + skipped, tensor.size, tensor.dtype, array)

    def run(self, arrays: dict[str, Any]) -> Any:
        """Run the kernels on these arrays, and return the result as a new, flat array."""
        with self._in_use:
            for name, array in arrays.items():
                self._buffers[name].memory.reshape(array.shape)[...] = array
            self._wait()
            self._program.run()
            result = self._buffers[self._result].memory.copy()
            self._wait()
        return result

    def _wait(self) -> None:
        """Wait for CuPy's copies, which run on the caller's stream and not on the backend's."""
        if self.library is not np:
            self.library.cuda.get_current_stream().synchronize()


def _checked(keys: dict[str, object]) -> PoolingSpec:
    diagnostics = Diagnostics()
    node = parse(Source("Pooling", as_yaml(keys)), [])
    spec = check_section(node, PoolingSpec, "pooling", "pooling", diagnostics)
    if spec is None:
        raise ConfigError.of([replace(item, span=None) for item in diagnostics.in_file_order()])
    return spec


@contextmanager
def _library_of(gpu: int | None) -> Iterator[Any]:
    if gpu is None:
        with np.errstate(all="ignore"):
            yield np
    else:
        with import_cupy().cuda.Device(gpu):
            yield import_cupy()


def _numbers(name: str, given: object, library: Any) -> Any:
    array = on_host(name, given) if library is np else library.asarray(given)
    if array.dtype.kind not in "biuf":
        raise DataError(f"`{name}` holds {array.dtype.name} values, not real numbers")
    return array


def _require_shape(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise DataError(
            f"`{name}` is {list(array.shape)}, but for this `x` it must be {list(shape)}"
        )


def _require_writable(out: Any, library: Any) -> None:
    is_array = isinstance(out, library.ndarray)
    if not (is_array and out.dtype.kind == "f" and (library is not np or out.flags.writeable)):
        raise DataError("`out` must be a NumPy or CuPy array of floats that can be written to")
