"""Depthwise convolution, which has no sum over channels and so no matrix product."""

from math import prod

from trainnet.backends.cuda.kernel import (
    THREADS,
    WARP,
    Constants,
    Kernel,
    Kernels,
    Pointers,
    Target,
    activation_constants,
    vector_width,
    window_constants,
)
from trainnet.backends.ops import DepthwiseConvolution, DepthwiseConvolutionBackward, Tensor
from trainnet.common.arithmetic import ceil_div

_FILE = "convolution_depthwise"
_ACTIVATIONS = ("x", "y", "dy", "dx")
_RUN = 4  # positions that a thread takes
_MOST_TAPS_AT_ONCE = 9  # the weight's gradient keeps a pack in registers for each

_Op = DepthwiseConvolution | DepthwiseConvolutionBackward


def _taps_at_once(op: _Op) -> int:
    return next(count for count in range(_MOST_TAPS_AT_ONCE, 0, -1) if op.window.taps % count == 0)


def _constants(op: _Op) -> Constants:
    rows, _, channels = op.x.shape
    return {
        "ROWS": rows,
        "CHANNELS": channels,
        "VECTOR": vector_width(channels),
        "RUN": _RUN,
        "TAPS": op.window.taps,
        "TAPS_AT_ONCE": _taps_at_once(op),
        **window_constants(op.window),
        **activation_constants(op.activation),
    }


def _runs(op: _Op, sizes: tuple[int, ...]) -> int:
    return op.x.shape[0] * prod(sizes[:-1]) * ceil_div(sizes[-1], _RUN)


def _over_runs(
    function: str,
    op: _Op,
    sizes: tuple[int, ...],
    target: Target,
    reads: Pointers,
    writes: Pointers,
) -> Kernel:
    """Describe a kernel with a thread for each pack of each run, in images of these sizes."""
    channels = op.x.shape[2]
    return Kernel(
        file=_FILE,
        function=function,
        constants=_constants(op),
        reads={**reads, "weight": op.weight},
        writes=writes,
        blocks=target.blocks_for(_runs(op, sizes) * channels // vector_width(channels)),
        takes_bfloat16=_ACTIVATIONS,
    )


def forward(op: DepthwiseConvolution, target: Target) -> Kernels:
    reads = {"x": op.x, "bias": op.bias}
    yield _over_runs("depthwise_output", op, op.window.output, target, reads, {"y": op.y})


def backward(op: DepthwiseConvolutionBackward, target: Target) -> Kernels:
    """Take both gradients in one pass where the weight's sums for every tap fit in registers."""
    is_one_pass = op.dweight and _taps_at_once(op) == op.window.taps
    if op.dx and not is_one_pass:
        reads = {"dy": op.dy, "x": op.x if op.activation else None}
        sizes = _input_sizes(op)
        yield _over_runs("depthwise_input_gradient", op, sizes, target, reads, {"dx": op.dx})
    if op.dweight:
        yield from _gradients(op, op.dx if is_one_pass else None, target)


def _input_sizes(op: _Op) -> tuple[int, ...]:
    return tuple(axis.size for axis in op.window.axes)


def _gradients(op: DepthwiseConvolutionBackward, dx: Tensor | None, target: Target) -> Kernels:
    channels = op.x.shape[2]
    vector = vector_width(channels)
    across = min(1 << (channels // vector - 1).bit_length(), WARP // 2)
    blocks_per_part = ceil_div(channels, across * vector) * op.window.taps // _taps_at_once(op)
    bands = ceil_div(_runs(op, _input_sizes(op)), THREADS // across)
    parts = min(bands, max(2 * target.multiprocessors // blocks_per_part, 1))
    partials = Tensor("partials", (op.window.taps + 1, channels, parts))
    constants = {**_constants(op), "ACROSS": across, "PARTS": parts, "SUMS_BIAS": bool(op.dbias)}
    yield Kernel(
        file=_FILE,
        function="depthwise_gradients",
        constants=constants,
        reads={"x": op.x, "dy": op.dy, "weight": op.weight if dx else None},
        writes={"partials": partials, "dx": dx},
        blocks=parts * blocks_per_part,
        shared_floats=(_taps_at_once(op) + 1) * THREADS * vector,
        takes_bfloat16=_ACTIVATIONS,
    )
    yield Kernel(
        file=_FILE,
        function="depthwise_weight_totals",
        constants=constants,
        reads={"partials": partials},
        writes={"dweight": op.dweight, "dbias": op.dbias},
        blocks=target.blocks_for(partials.size // parts, THREADS // WARP),
    )
