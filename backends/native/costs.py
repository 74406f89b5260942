"""The cost model that chooses an op's algorithm from its shapes alone.

Costs are rough counts of cycles, for one sample and one pass.
"""

from dataclasses import dataclass
from math import inf, prod

from trainnet.backends.native.host import processor
from trainnet.backends.ops import Convolution, ConvolutionBackward, RnnOp
from trainnet.common.arithmetic import ceil_div
from trainnet.netcfg.geometry import Window

WINOGRAD_TILE = 6  # inputs along each side; they give 7 - filter outputs
WINOGRAD_1D_TILE = 9

_MULTIPLY = 0.55  # cycles for a vector, in a register tile
_TRANSFORM = 110  # for a vector of channels, into or out of a Winograd tile
_TRANSFORM_1D = 35
_SPARSE_MULTIPLY = 0.9  # each has a load of its own
_SPARSE_VECTORS = 320  # in a window; each is code of its own


def _vectors(count: int) -> int:
    return ceil_div(count, processor().lanes)


def _direct(op: Convolution | ConvolutionBackward) -> float:
    inputs, outputs = op.weight.shape
    return op.window.output_positions * inputs * _vectors(outputs) * _MULTIPLY


@dataclass(frozen=True)
class Segments:
    """The parts that Winograd's method cuts a filter along one axis into."""

    count: int
    taps: int  # in each

    @property
    def outputs(self) -> int:
        """Return a tile's outputs. With several segments, they are as many as a segment's taps."""
        return WINOGRAD_1D_TILE + 1 - self.taps


def segments_of(taps: int) -> Segments:
    """Return the filter whole or in segments, whichever takes fewer multiplies."""
    half = (WINOGRAD_1D_TILE + 1) // 2
    choices = Segments(1, taps), Segments(ceil_div(taps, half), half)
    return max(choices, key=lambda segments: segments.outputs / segments.count)


def winograd_multiplies(window: Window) -> int:
    """Return the multiplies for one sample and one pair of channels."""
    if len(window.axes) == 1:
        return _tiles(window) * WINOGRAD_1D_TILE * segments_of(window.taps).count
    return _tiles(window) * WINOGRAD_TILE**2


def _tiles(window: Window) -> int:
    if len(window.axes) == 1:
        (axis,) = window.axes
        in_phase = ceil_div(axis.output, axis.dilation)
        return axis.dilation * ceil_div(in_phase, segments_of(axis.filter).outputs)
    return prod(ceil_div(axis.output, WINOGRAD_TILE + 1 - axis.filter) for axis in window.axes)


def _has_winograd_kernels(window: Window) -> bool:
    if len(window.axes) == 1:
        (axis,) = window.axes
        # A tile's outputs share their rounding errors, so a causal step would see later ones.
        is_causal = axis.padding > axis.padding_after
        return axis.stride == 1 and axis.filter > 1 and not is_causal
    axes = window.axes
    return len(axes) == 2 and all(a.stride * a.dilation == 1 and 1 < a.filter < 6 for a in axes)


def _winograd(op: Convolution | ConvolutionBackward) -> float:
    window = op.window
    if not _has_winograd_kernels(window):
        return inf
    samples, _, channels = op.x.shape
    outputs = op.weight.shape[1]
    is_1d = len(window.axes) == 1
    transform = _TRANSFORM_1D if is_1d else _TRANSFORM
    filters = channels * _vectors(outputs) * (segments_of(window.taps).count if is_1d else 1)
    products = winograd_multiplies(window) * channels * _vectors(outputs) * _MULTIPLY
    tiles = _tiles(window) * (_vectors(channels) + _vectors(outputs))
    return products + (tiles + 2 * filters / samples) * transform


def suits_winograd(op: Convolution | ConvolutionBackward) -> bool:
    return _winograd(op) < 0.75 * _direct(op)


def suits_sparsity(op: ConvolutionBackward, pooling: Window) -> bool:
    """Return whether it is cheaper to visit only the positions that max pooling chose."""
    last = op.window.axes[-1]
    channels = op.x.shape[2]
    run = channels * (last.filter if last.dilation == 1 else 1)
    vectors = op.weight.shape[0] // run * _vectors(run)
    cycles = pooling.output_positions * op.weight.shape[1] * (vectors * _SPARSE_MULTIPLY + 2)
    return vectors <= _SPARSE_VECTORS and cycles < min(_direct(op), _winograd(op))


def suits_samples_as_lanes(op: RnnOp, inputs: int) -> bool:
    """Return whether samples fill vectors about as well as units, and a step fits in registers."""
    batch = op.gates.shape[0]
    hidden = op.weight.shape[0]
    fits = inputs + hidden + 4 <= processor().registers
    return fits and hidden * _vectors(batch) <= 1.5 * batch * _vectors(hidden)
