"""Fully connected layers."""

from trainnet.backends.cuda.kernel import Kernels, Target, activation_constants, vector_width
from trainnet.backends.cuda.kernels import update
from trainnet.backends.cuda.product import Product
from trainnet.backends.ops import Linear, LinearBackward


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


def forward(op: Linear, target: Target) -> Kernels:
    return output_product(op).kernels(target)


def backward(op: LinearBackward, target: Target) -> Kernels:
    inputs, outputs = op.weight.shape
    if op.dx:
        yield from input_gradient_product(op).kernels(target)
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
