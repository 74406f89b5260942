"""Convolution: a linear layer's three products, with operands fetched from windows."""

from trainnet.backends.cuda.kernel import (
    Constants,
    Kernels,
    Target,
    activation_constants,
    vector_width,
    window_constants,
)
from trainnet.backends.cuda.product import Product
from trainnet.backends.ops import Convolution, ConvolutionBackward


def _constants(op: Convolution | ConvolutionBackward) -> Constants:
    inputs, outputs = op.weight.shape
    sizes = {"CHANNELS": op.x.shape[2], "INPUTS": inputs, "OUTPUTS": outputs}
    return {**sizes, **window_constants(op.window), **activation_constants(op.activation)}


def forward(op: Convolution, target: Target) -> Kernels:
    inputs, outputs = op.weight.shape
    return Product(
        file="convolution",
        problem="ConvolutionOutput",
        rows=op.y.size // outputs,
        columns=outputs,
        depth=inputs,
        a_vector=vector_width(op.x.shape[2]),
        b_vector=vector_width(outputs),
        constants=_constants(op),
        operands={"x": op.x, "weight": op.weight},
        reads={"bias": op.bias},
        writes={"y": op.y},
    ).kernels(target)


def backward(op: ConvolutionBackward, target: Target) -> Kernels:
    (inputs, outputs), channels = op.weight.shape, op.x.shape[2]
    if op.dx:
        yield from Product(
            file="convolution",
            problem="ConvolutionInputGradient",
            rows=op.x.size // channels,
            columns=channels,
            depth=op.window.taps * outputs,
            a_vector=vector_width(outputs),
            b_vector=vector_width(outputs),
            constants=_constants(op),
            operands={"dy": op.dy, "weight": op.weight},
            reads={"x": op.x if op.activation else None},
            writes={"dx": op.dx},
        ).kernels(target)
    if op.dweight:
        yield from Product(
            file="convolution",
            problem="ConvolutionWeightGradient",
            rows=inputs + bool(op.dbias),
            columns=outputs,
            depth=op.dy.size // outputs,
            a_vector=vector_width(channels),
            b_vector=vector_width(outputs),
            constants=_constants(op),
            operands={"x": op.x, "dy": op.dy},
            reads={},
            writes={"dweight": op.dweight, "dbias": op.dbias},
        ).kernels(target)
