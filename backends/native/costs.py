"""The cost model that chooses an op's algorithm from its shapes alone.

Costs are rough counts of cycles, for one sample and one pass.
"""

from math import inf, prod

from trainnet.backends.native.host import processor
from trainnet.backends.native.kernel import ceil_div
from trainnet.backends.ops import Convolution, ConvolutionBackward, RnnOp
from trainnet.netcfg.geometry import Window

WINOGRAD_TILE = 6  # inputs along each side; they give 7 - filter outputs

_MULTIPLY = 0.55  # cycles for a vector, in a register tile
_TRANSFORM = 110  # for a vector of channels, into or out of a Winograd tile
_SPARSE_MULTIPLY = 0.9  # each has a load of its own
_SPARSE_VECTORS = 320  # in a window; each is code of its own


def _vectors(count: int) -> int:
    return ceil_div(count, processor().lanes)


def _direct(op: Convolution | ConvolutionBackward) -> float:
    inputs, outputs = op.weight.shape
    return op.window.output_positions * inputs * _vectors(outputs) * _MULTIPLY


def _winograd(op: Convolution | ConvolutionBackward) -> float:
    axes = op.window.axes
    samples, _, channels = op.x.shape
    outputs = op.weight.shape[1]
    if len(axes) != 2 or any(a.stride * a.dilation > 1 or not 1 < a.filter < 6 for a in axes):
        return inf
    tiles = prod(ceil_div(axis.output, WINOGRAD_TILE + 1 - axis.filter) for axis in axes)
    products = WINOGRAD_TILE**2 * channels * _vectors(outputs) * _MULTIPLY
    weights = 2 * channels * _vectors(outputs) * _TRANSFORM
    return (
        tiles * (products + (_vectors(channels) + _vectors(outputs)) * _TRANSFORM)
        + weights / samples
    )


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
