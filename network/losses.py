"""Each loss's formula. Its gradient and its kernels follow from that."""

from dataclasses import replace

import numpy as np

from trainnet.backends import expressions as ex
from trainnet.backends.derivatives import gradients
from trainnet.backends.expressions import Expr
from trainnet.backends.generic_ops import Loss, Map
from trainnet.backends.ops import Control, Op, Tensor
from trainnet.netcfg.sections.loss import CrossEntropySpec, HuberSpec, LossSpec, QuantileSpec
from trainnet.network.builder import Builder, Value
from trainnet.network.composing import Composer
from trainnet.network.expression_ops import ExpressionOps

LEAST_RATE = 1e-8  # added to an expected count, whose logarithm is then finite


def loss_terms(loss: LossSpec, x: Expr, target: Expr, constants: Expr) -> Expr:
    """Return the terms whose sum along the last axis is each target's loss.

    x is [..., outputs of a target], and target is [..., 1]. A class is one target, with an output
    for each class. `constants` are the quantiles or the class weights.
    """
    if loss.for_classes:
        classes = x.shape[-1]
        smoothing = loss.label_smoothing if isinstance(loss, CrossEntropySpec) else 0.0
        each = smoothing / classes
        wanted = ex.where(ex.equal(ex.arange(classes), target), -(1 - smoothing + each), -each)
        return constants * wanted * ex.log_softmax(x, -1)
    if loss.type == "binary_cross_entropy":
        return constants * target * ex.softplus(-x) + (1 - target) * ex.softplus(x)
    if loss.type == "poisson":
        return ex.exp(x) + ex.where(target > 0, target * (ex.log(target) - x - 1), 0)
    error = x - target
    if isinstance(loss, HuberSpec):
        size = abs(error)
        linear = (size - loss.delta / 2) * loss.delta
        return ex.where(size > loss.delta, linear, error * error * 0.5)
    if isinstance(loss, QuantileSpec):
        return abs(error) * ex.where(error > 0, 1 - constants, constants) * (1 / x.shape[-1])
    return abs(error) if loss.type == "mae" else error * error


def log_of_rates(builder: Builder, rates: Value) -> Value:
    """Emit the logarithms of expected counts, which are what `poisson` takes."""
    composer = Composer(builder)
    return composer.write(ex.log(composer.read(rates) + LEAST_RATE), rates.shape, rates.lengths)


def emit_loss(
    builder: Builder,
    loss: LossSpec,
    out: Value,
    targets: Tensor,
    class_weights: Tensor | None,
    loss_weights: Tensor | None,
    controls: Tensor,
    losses: Tensor,
) -> None:
    """Emit each sample's summed loss, and the gradient of all those sums times LOSS_SCALE.

    Steps past a length, NaN targets and the class -1 count for nothing.
    """
    target = targets.expression(builder.batch, out.steps, -1, 1)
    x = out.tensor.expression(*target.shape[:3], -1)
    steps = ex.arange(out.steps).reshape(1, -1, 1, 1) if out.shape.shortest else 0
    is_known = target > -1 if loss.for_classes else ex.equal(target, target)  # false for NaN
    is_counted = is_known & (out.lengths.expression(-1, 1, 1, 1) > steps)
    constants = _constants(builder, loss, class_weights, x.shape)
    # The inputs are masked too, so that no NaN or overflow among them reaches the gradient.
    predicted = ex.where(is_counted, x, 0)
    wanted = ex.where(is_counted, target, 0)
    if loss_weights:  # [batch, targets], the same at each step ahead
        batch, count = loss_weights.shape
        horizon = target.size // loss_weights.size
        weights = loss_weights.expression(batch, 1, count).expand(batch, horizon, count)
        predicted *= weights.reshape(*target.shape)
        wanted *= weights.reshape(*target.shape)
    terms = loss_terms(loss, predicted, wanted, constants)
    total = ex.where(is_counted, terms, 0).sum(1, 2, 3)
    scale = controls.expression(-1, 1, 1, 1).slice(0, Control.LOSS_SCALE, Control.LOSS_SCALE + 1)
    ops = ExpressionOps(builder)
    if dx := builder.gradient(out):
        ops.store(gradients(total, scale, [x])[0], dx)
    ops.store(total, losses)


def _constants(
    builder: Builder, loss: LossSpec, class_weights: Tensor | None, shape: ex.Sizes
) -> Expr:
    """Return the quantiles or the class weights, to go with outputs of this shape, or else 1."""
    if isinstance(loss, QuantileSpec):
        return builder.constant(lambda _: np.array(loss.quantiles), shape[-1]).expression()
    if class_weights is None:
        return ex.constant(1)
    batch, count = class_weights.shape
    repeats = shape[2] * shape[3] // count  # a forecast has each label once for each step ahead
    weights = class_weights.expression(batch, 1, count).expand(batch, repeats, count)
    return weights.reshape(batch, 1, *shape[2:])


def with_closing_loss(plan: list[Op], losses: Tensor, clock: Tensor) -> list[Op]:
    """Make the map that writes `losses` the op that closes the batch."""

    def closing(op: Op) -> Op:
        if not isinstance(op, Map) or losses.view(-1) not in op.tensors().values():
            return op
        pairs = zip(op.writes, op.formulas, strict=True)
        ordered = sorted(pairs, key=lambda pair: pair[0].tensor.name != losses.name)
        writes, formulas = zip(*ordered, strict=True)
        loss = Loss(
            shape=op.shape,
            reduced=op.reduced,
            reads=op.reads,
            writes=writes,
            formulas=formulas,
            clock=clock,
        )
        return replace(loss, layer=".loss")

    return [closing(op) for op in plan]
