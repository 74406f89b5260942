"""Fully connected layers, and the three products that convolution shares with them."""

from dataclasses import replace

from trainnet.backends.cuda.kernel import (
    THREADS,
    WARP,
    Kernel,
    Kernels,
    Rows,
    Target,
    activation_constants,
    vector_width,
)
from trainnet.backends.cuda.kernels import outer_update
from trainnet.backends.cuda.kernels.half_product import HalfLayer
from trainnet.backends.cuda.kernels.pooling import fused_constants
from trainnet.backends.cuda.kernels.update import rule_constants, weight_pointers
from trainnet.backends.cuda.product import Product
from trainnet.backends.cuda.tiling import Sizes
from trainnet.backends.ops import (
    Convolution,
    ConvolutionBackward,
    Linear,
    LinearBackward,
    PoolingBackward,
    Update,
)

_NARROW_WEIGHTS = 8192  # what each block can read in about the time of a launch


def output_product(op: Linear | Convolution) -> Product:
    inputs, outputs = op.weight.shape
    return Product(
        file="linear",
        problem="LinearOutput",
        sizes=Sizes(
            rows=op.y.size // outputs,
            columns=outputs,
            depth=inputs,
            a_vector=vector_width(op.x.shape[-1]),
            b_vector=vector_width(outputs),
            a_along_depth=True,
            b_along_depth=False,
        ),
        constants=activation_constants(op.activation),
        operands={"x": op.x, "weight": op.weight},
        reads={"bias": op.bias},
        writes={"y": op.y},
    )


def input_gradient_product(
    op: LinearBackward | ConvolutionBackward, pooling: PoolingBackward | None = None
) -> Product:
    """Describe the product for dx. With `pooling`, the epilogue passes dx back through that. x
    holds each window's maximum, so it also gives the derivative of an activation before the
    pooling."""
    inputs, outputs = op.weight.shape
    width = op.x.shape[-1]
    activation = op.activation or (pooling.activation if pooling else None)
    return Product(
        file="linear",
        problem="LinearInputGradient",
        sizes=Sizes(
            rows=op.x.size // width,
            columns=width,
            depth=inputs // width * outputs,
            a_vector=vector_width(outputs),
            b_vector=vector_width(outputs),
            a_along_depth=True,
            b_along_depth=True,
            extra_values=pooling.window.taps - 1 if pooling else 0,
        ),
        constants={**activation_constants(activation), **fused_constants(pooling)},
        operands={"dy": op.dy, "weight": op.weight},
        reads={"x": op.x if activation else None, "choices": pooling.choices if pooling else None},
        writes={"dx": (pooling or op).dx},
        inner_size=pooling.x.shape[2] if pooling else 0,
    )


def weight_gradient_product(
    op: LinearBackward | ConvolutionBackward, update: Update | None, bias_update: Update | None
) -> Product:
    inputs, outputs = op.weight.shape
    rule = update or bias_update
    return Product(
        file="linear",
        problem="LinearWeightGradient",
        sizes=Sizes(
            rows=inputs,
            columns=outputs,
            depth=op.dy.size // outputs,
            a_vector=vector_width(op.x.shape[-1]),
            b_vector=vector_width(outputs),
            a_along_depth=False,
            b_along_depth=False,
            extra_values=sum(map(bool, weight_pointers(update).values())),
        ),
        constants=rule_constants(rule) if rule else {},
        operands={"x": op.x, "dy": op.dy},
        reads={"controls": rule.controls if rule else None, "factor": None},
        writes={
            "dweight": None if update else op.dweight,
            "dbias": None if bias_update else op.dbias,
            **weight_pointers(update),
            **weight_pointers(bias_update, "bias_"),
        },
        sums_columns=bool(op.dbias),
    )


def _kernels(product: Product, narrow: str, op: Linear | LinearBackward, target: Target) -> Kernels:
    """Yield the product's kernels, or the function `narrow` if a block can take a whole row."""
    rows = product.sizes.rows
    has_few_rows = rows <= 2 * target.multiprocessors
    if not has_few_rows or op.weight.shape[1] > WARP or op.weight.size > _NARROW_WEIGHTS:
        yield from product.kernels(target, by_rows=has_few_rows)
        return
    yield Kernel(
        file=product.file,
        function=narrow,
        constants=replace(product, inner_size=1).all_constants,
        reads={**product.operands, **product.reads},
        writes=product.writes,
        blocks=rows,
        shared_floats=THREADS,
        partition=Rows(rows),
        prefetched=("weight", "bias") if isinstance(op, Linear) else (),
    )


def forward(op: Linear, target: Target) -> Kernels:
    product = output_product(op)
    if (layer := HalfLayer(op, target)).pays:
        return layer.output(product)
    return _kernels(product, "narrow_output", op, target)


def backward(
    op: LinearBackward,
    target: Target,
    pooling: PoolingBackward | None = None,
    update: Update | None = None,
    bias_update: Update | None = None,
) -> Kernels:
    layer = HalfLayer(op, target)
    if op.dx:
        product = input_gradient_product(op, pooling)
        if layer.pays:
            yield from layer.input_gradient(product, op.dy)
        else:
            yield from _kernels(product, "narrow_input_gradient", op, target)
    if op.learns:
        product = weight_gradient_product(op, op.update or update, bias_update)
        if layer.pays:
            yield from layer.weight_gradient(product, op.dy)
        else:
            yield from outer_update.kernels(product, target) or product.kernels(target)
