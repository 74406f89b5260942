"""Fully connected layers."""

from trainnet.backends.cuda.kernel import (
    THREADS,
    WARP,
    Kernel,
    Kernels,
    Target,
    activation_constants,
    vector_width,
)
from trainnet.backends.cuda.kernels import update
from trainnet.backends.cuda.product import Product
from trainnet.backends.ops import Linear, LinearBackward

_NARROW_WEIGHTS = 8192  # what each block can read in about the time of a launch


def output_product(op: Linear) -> Product:
    inputs, outputs = op.weight.shape
    return Product(
        file="linear",
        problem="LinearOutput",
        rows=op.x.shape[0],
        columns=outputs,
        depth=inputs,
        a_vector=vector_width(inputs),
        b_vector=vector_width(outputs),
        constants=activation_constants(op.activation),
        operands={"x": op.x, "weight": op.weight},
        reads={"bias": op.bias},
        writes={"y": op.y},
    )


def input_gradient_product(op: LinearBackward) -> Product:
    inputs, outputs = op.weight.shape
    return Product(
        file="linear",
        problem="LinearInputGradient",
        rows=op.x.shape[0],
        columns=inputs,
        depth=outputs,
        a_vector=vector_width(outputs),
        b_vector=vector_width(outputs),
        constants=activation_constants(op.activation),
        operands={"dy": op.dy, "weight": op.weight},
        reads={"x": op.x if op.activation else None},
        writes={"dx": op.dx},
    )


def _kernels(product: Product, narrow: str, op: Linear | LinearBackward, target: Target) -> Kernels:
    """The product's kernels, or the function `narrow` when a block can take a whole row."""
    has_few_rows = product.rows <= 2 * target.multiprocessors
    if not has_few_rows or op.weight.shape[1] > WARP or op.weight.size > _NARROW_WEIGHTS:
        yield from product.kernels(target, by_rows=has_few_rows)
        return
    yield Kernel(
        file=product.file,
        function=narrow,
        constants={
            **product.constants,
            "M": product.rows,
            "N": product.columns,
            "K": product.depth,
        },
        reads={**product.operands, **product.reads},
        writes=product.writes,
        blocks=product.rows,
        shared_floats=THREADS,
        own_rows=product.rows,
    )


def forward(op: Linear, target: Target) -> Kernels:
    return _kernels(output_product(op), "narrow_output", op, target)


def backward(op: LinearBackward, target: Target) -> Kernels:
    inputs, outputs = op.weight.shape
    if op.dx:
        yield from _kernels(input_gradient_product(op), "narrow_input_gradient", op, target)
    if op.learns:
        constants, reads, writes = update.parts(op.update) if op.update else ({}, {}, {})
        yield from Product(
            file="linear",
            problem="LinearWeightGradient",
            rows=inputs + bool(op.dbias),
            columns=outputs,
            depth=op.x.shape[0],
            a_vector=vector_width(inputs),
            b_vector=vector_width(outputs),
            constants={"INPUTS": inputs, **constants},
            operands={"x": op.x, "dy": op.dy},
            reads=reads,
            writes={"dweight": op.dweight, "dbias": op.dbias, **writes},
        ).kernels(target)
