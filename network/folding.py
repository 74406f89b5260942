"""Folds a batch norm with fixed statistics into the convolution before it.

Such a batch norm scales and shifts each channel. Doing that to the convolution's weight and bias
saves a pass over the outputs. It is done again for each batch, since the weights may have changed.
"""

from dataclasses import replace
from itertools import pairwise

from trainnet.backends import expressions as ex
from trainnet.backends.ops import BatchNorm, Convolution, DepthwiseConvolution, Op, count_uses
from trainnet.network.builder import Builder
from trainnet.network.expression_ops import ExpressionOps

_Convolution = Convolution | DepthwiseConvolution


def fold_batch_norms(builder: Builder) -> None:
    """Fold wherever no other op reads the convolution's outputs, and they outnumber its weights."""
    plan = builder.ops
    uses = count_uses(plan)
    norm_after: dict[Op, BatchNorm] = {
        op: norm
        for op, norm in pairwise(plan)
        if isinstance(op, _Convolution)
        and isinstance(norm, BatchNorm)
        and norm.momentum is None
        and (norm.x.name, norm.x.shape[-1]) == (op.y.name, op.y.shape[-1])
        and uses[op.y.name] == 2
        and op.weight.size < op.y.size
    }
    folded = set(norm_after.values())
    builder.ops = []
    for op in plan:
        if isinstance(op, _Convolution) and op in norm_after:
            _emit_folded(builder, op, norm_after[op])
        elif op not in folded:
            builder.ops.append(op)


def _emit_folded(builder: Builder, op: _Convolution, norm: BatchNorm) -> None:
    builder.layer = op.layer
    scale = norm.weight.expression() * ex.rsqrt(norm.running_variance.expression() + norm.epsilon)
    mean = norm.running_mean.expression()
    offset = mean - op.bias.expression() if op.bias else mean
    weight = builder.temporary(*op.weight.shape)
    bias = builder.temporary(*norm.bias.shape)
    ExpressionOps(builder).store(op.weight.expression() * scale, weight)
    ExpressionOps(builder).store(norm.bias.expression() - offset * scale, bias)
    builder.emit(replace(op, weight=weight, bias=bias, y=norm.y.view(*op.y.shape)))
