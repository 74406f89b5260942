"""Convolution: a linear layer's three products, with operands fetched from windows."""

from dataclasses import replace

from trainnet.backends.cuda.kernel import Kernel, Kernels, Target, window_constants
from trainnet.backends.cuda.kernels import convolution_patch, linear
from trainnet.backends.cuda.kernels.half_product import HalfLayer
from trainnet.backends.cuda.kernels.pooling import fused_constants
from trainnet.backends.cuda.product import Product
from trainnet.backends.cuda.tiling import LAUNCH_NANOSECONDS
from trainnet.backends.ops import (
    Convolution,
    ConvolutionBackward,
    LinearBackward,
    Pooling,
    PoolingBackward,
    Tensor,
    Update,
)

_NANOSECONDS_TO_ADD = 0.3  # each value, on one multiprocessor
_MOST_WINDOW_VALUES = 1 << 25  # that are stored for one gradient


def _windowed(product: Product, problem: str, op: Convolution | ConvolutionBackward) -> Product:
    sizes = {"CHANNELS": op.x.shape[2], "OUTPUTS": op.weight.shape[1], "TAPS": op.window.taps}
    return replace(
        product,
        file="convolution",
        problem=problem,
        sizes=replace(product.sizes, is_windowed=True),
        constants={**product.constants, **sizes, **window_constants(op.window)},
    )


def forward(op: Convolution, target: Target, pooling: Pooling | None = None) -> Kernels:
    product = _windowed(linear.output_product(op), "ConvolutionOutput", op)
    if pooling:
        product = replace(
            product,
            problem="PooledOutput",
            constants={**product.constants, **fused_constants(pooling)},
            writes={"y": pooling.y, "choices": pooling.choices},
            fold=pooling.window.taps,
        )
    if (layer := HalfLayer(op, target)).pays:
        return layer.output(product)
    return convolution_patch.with_patches(
        product, op.window, op.x.shape[2], pooling.window if pooling else None
    ).kernels(target)


def backward(
    op: ConvolutionBackward,
    target: Target,
    pooling: PoolingBackward | None = None,
    update: Update | None = None,
    bias_update: Update | None = None,
) -> Kernels:
    layer = HalfLayer(op, target)
    if op.dx and layer.pays:
        yield from layer.input_gradient(linear.input_gradient_product(op, pooling), op.dy)
    elif op.dx:
        yield from _input_gradient(op, target, pooling)
    if op.dweight:
        product = linear.weight_gradient_product(op, update, bias_update)
        if layer.pays:
            yield from layer.weight_gradient(product, op.dy)
        else:
            yield from _windowed(product, "ConvolutionWeightGradient", op).kernels(target)


def _input_gradient(
    op: ConvolutionBackward, target: Target, pooling: PoolingBackward | None
) -> Kernels:
    """Yield the quicker of two ways to dx. One product over the inputs multiplies zeros for each
    tap that no window has there. When those are many, as under a stride, a product makes each
    window's gradient and col2im adds them up."""
    product = _windowed(linear.input_gradient_product(op, pooling), "ConvolutionInputGradient", op)
    dy = op.dy.view(-1, op.weight.shape[1])
    direct = convolution_patch.with_patches(product, op.window, dy.shape[1], flips=True)
    windows = Tensor("windows", (dy.shape[0], op.weight.shape[0]))
    of_windows = linear.input_gradient_product(
        LinearBackward(x=windows, dy=dy, dx=windows, weight=op.weight, dweight=None, dbias=None)
    )
    adding = LAUNCH_NANOSECONDS + _NANOSECONDS_TO_ADD * windows.size / target.multiprocessors
    is_quicker = of_windows.nanoseconds(target) + adding < direct.nanoseconds(target)
    if not is_quicker or windows.size > _MOST_WINDOW_VALUES:
        yield from direct.kernels(target)
        return
    yield from of_windows.kernels(target)
    yield Kernel(
        file=product.file,
        function="add_windows",
        constants=product.all_constants,
        reads={**product.reads, "windows": windows},
        writes=product.writes,
        blocks=target.blocks_for(op.x.size // product.c_vector),
    )
