"""The lengths of sequences after a window slides along them."""

from trainnet.backends.cuda.kernel import Kernels, Target, grid_stride, window_constants
from trainnet.backends.ops import SlideLengths


def slide_lengths(op: SlideLengths, target: Target) -> Kernels:
    axes = {**window_constants(op.window), "IS_TRANSPOSED": op.transposed}
    yield grid_stride(
        "lengths", "slide_lengths", op.x.size, target, {"x": op.x}, {"y": op.y}, axes, inner_size=1
    )
