"""A config as a fixed list of ops on named tensors: one batch of training, or of scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainnet.backends import expressions as ex
from trainnet.backends import ops
from trainnet.backends.ops import Gather, Op, Tensor
from trainnet.common.errors import InputError
from trainnet.netcfg.config import Config
from trainnet.netcfg.geometry import MAX_ELEMENTS
from trainnet.network import parts
from trainnet.network.buckets import Bucket
from trainnet.network.builder import Builder, Constant, Value
from trainnet.network.expression_ops import ExpressionOps
from trainnet.network.feed import Feed, SourceLayout
from trainnet.network.folding import fold_batch_norms
from trainnet.network.framing import lower_framed
from trainnet.network.fusion import fuse_activations
from trainnet.network.layers import LOWERINGS
from trainnet.network.losses import emit_loss, log_of_rates, with_closing_loss
from trainnet.network.map_fusion import fuse_maps
from trainnet.network.memory import Block, place
from trainnet.network.parameters import Order, Parameter
from trainnet.network.shards import Shard, with_whole_batch_draws
from trainnet.network.shorthands import spelled_out
from trainnet.network.solver import emit_updates

_FEED_VALUES = 1 << 20  # what the host hands over, or takes back, at one time
_MAX_FEED_ROWS = 4096


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The ops of one batch, with the memory and the parameters that they use."""

    ops: tuple[Op, ...]
    blocks: tuple[Block, ...]  # everything but the data set
    parameters: tuple[Parameter, ...]
    constants: dict[Tensor, Constant]
    gather: Gather
    schedule: Tensor | None  # [feed rows, controls], in training
    draws: Tensor | None  # [feed rows, batch, numbers], with augmentation
    results: Tensor  # [feed rows, batch] losses, or [feed rows, batch, ...] outputs
    update: tuple[Op, ...] = ()  # with several ranks: what runs once `gradient` is their sum
    short: Bucket | None = None  # the room of the batch's last samples, if they have fewer steps

    @property
    def gradient(self) -> Tensor | None:
        """Return the tensor that the ranks sum before `update`, or None if there is none."""
        return next((op.dweight for op in self.update if isinstance(op, ops.Update)), None)

    @property
    def sources(self) -> list[Tensor]:
        """Return the arrays of the data set that the plan reads."""
        return _sources(self.ops)

    @property
    def feed_rows(self) -> int:
        """Return the number of batches that the host can hand over at one time."""
        return self.gather.order.shape[0]

    @property
    def batch(self) -> int:
        return self.gather.order.shape[1]

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self.blocks)


def training_plan(
    config: Config,
    batch: int,
    source: SourceLayout,
    shard: Shard | None = None,
    scope: str = "training",
) -> Plan:
    """Return the plan of one training batch: gather, forward, loss, backward and update.

    With a `shard`, the update is kept apart, to run after the ranks have summed their gradients.
    `scope` starts the names of the plan's own tensors.
    """
    feed, controls, targets, class_weights = _begin_training(config, batch, source, scope)
    builder = feed.builder
    loss_weights = feed.loss_weights()
    out = _forward(builder, config, feed.inputs(), feed.gather)
    builder.layer = ".loss"
    targets = targets or feed.inputs_as_targets()
    losses = builder.named("losses", feed.rows, batch)
    emit_loss(builder, config.loss, out, targets, class_weights, loss_weights, controls, losses)
    builder.emit_backward_pass()
    builder.layer = ".solver"
    arenas = emit_updates(builder, config.solver, controls, has_ranks=shard is not None)
    plan = _finish(builder, feed, losses, arenas, shard)
    if shard is None:
        return plan
    update = tuple(op for op in plan.ops if isinstance(op, ops.ClipFactor | ops.Update))
    return replace(plan, ops=tuple(op for op in plan.ops if op not in update), update=update)


def split_training_plan(
    config: Config, batch: int, short: Bucket, source: SourceLayout, scope: str
) -> Plan:
    """Return a training plan that runs the last samples of its batch with the steps of `short`.

    It has no `loss_weights`, since those are for the windows of a series, which have one length.
    """
    feed, controls, targets, class_weights = _begin_training(config, batch, source, scope)
    builder = feed.builder
    inputs = feed.inputs()
    builder.layer = ".loss"
    targets = targets or feed.inputs_as_targets()
    step_targets = targets.size // (batch * (config.output.steps or 1))
    both = parts.split(builder, config, short)
    own_losses = []
    for part in both:
        own = part.builder
        own_targets = part.rows(targets, (part.config.output.steps or 1) * step_targets)
        own_weights = class_weights and part.rows(class_weights)
        out = _forward(own, part.config, part.inputs(inputs), feed.gather)
        own.layer = ".loss"
        own_losses.append(own.temporary(own.batch))
        emit_loss(own, config.loss, out, own_targets, own_weights, None, controls, own_losses[-1])
        own.emit_backward_pass()
    parts.join(builder, both)
    builder.layer = ".loss"
    joined = builder.temporary(batch)
    ExpressionOps(builder).store(ex.concat([one.expression() for one in own_losses], 0), joined)
    builder.layer = ".solver"
    arenas = emit_updates(builder, config.solver, controls)
    # After the update, this copy cannot be fused with another map. It closes the batch.
    losses = builder.named("losses", feed.rows, batch)
    ExpressionOps(builder).store(joined.expression(), losses)
    return replace(_finish(builder, feed, losses, arenas), short=short)


def _begin_training(
    config: Config, batch: int, source: SourceLayout, scope: str
) -> tuple[Feed, Tensor, Tensor | None, Tensor | None]:
    """Emit a training batch's gathers. Return its feed, controls, targets and class weights."""
    builder = Builder(LOWERINGS, scope=scope, batch=batch, training=True)
    feed = Feed(builder, config, source, feed_rows(batch))
    assert feed.controls
    targets = None if config.reconstructs else feed.targets()
    return feed, feed.controls, targets, feed.class_weights()


def scoring_plan(
    config: Config, batch: int, source: SourceLayout, averaged: bool = False, scope: str = "scoring"
) -> Plan:
    """Return a plan whose results are the outputs, as the loss takes them."""
    builder = Builder(LOWERINGS, scope=scope, batch=batch, training=False, averaged=averaged)
    rows = feed_rows(batch * config.output.size)
    feed = Feed(builder, config, source, rows)
    out = _forward(builder, config, feed.inputs(), feed.gather)
    builder.layer = ".output"
    results = builder.named("results", rows, batch, config.output.size)
    builder.emit(ops.Collect(x=out.tensor, clock=builder.clock, results=results))
    return _finish(builder, feed, results, [])


def _sources(plan: Sequence[Op]) -> list[Tensor]:
    gathers = (op for op in plan if isinstance(op, Gather | ops.GatherRows))
    return [tensor for op in gathers for tensor in op.tensors().values() if not tensor.shape]


def feed_rows(values_per_row: int) -> int:
    """Return how many batches the host hands over, or takes back, at one time."""
    return min(max(_FEED_VALUES // values_per_row, 1), _MAX_FEED_ROWS)


def _forward(builder: Builder, config: Config, value: Value, gather: Gather) -> Value:
    """Emit the layers, and return the output in the order that users see."""
    if config.framing:
        out = lower_framed(builder, config, value, gather.scale)
    else:
        out = builder.lower(config.layers_before_loss, value)
    if config.gives_rates:
        out = log_of_rates(builder, out)
    return builder.arranged(out, Order.plain(out.shape.step_size))


def _finish(
    builder: Builder,
    feed: Feed,
    results: Tensor,
    arenas: list[Block],
    shard: Shard | None = None,
) -> Plan:
    """Fuse the builder's ops, check the sizes of their tensors and place those in memory."""
    fold_batch_norms(builder)
    fused = [spelled_out(op) for op in fuse_activations(builder.ops)]
    fused = with_closing_loss(fuse_maps(fused, builder.temporary_prefix), results, builder.clock)
    if shard:
        fused, widened = with_whole_batch_draws(fused, shard)
        arenas = [*arenas, *widened]
    placed = [tensor.name for block in arenas for tensor, _ in block.members]
    placed += [tensor.name for tensor in _sources(fused)]
    for op in fused:
        largest = max(tensor.size for tensor in op.tensors().values())
        if largest > MAX_ELEMENTS:
            raise InputError(
                f"with a batch of {builder.batch:,}, `{op.layer.lstrip('.')}` needs a tensor of "
                f"{largest:,} values, and the limit is {MAX_ELEMENTS:,} (8 GiB of memory)",
                help="lower `train.batch_size`, or make the network smaller",
                key="train.batch_size",
            )
    return Plan(
        ops=tuple(fused),
        blocks=(*arenas, *place(fused, placed, builder.temporary_prefix)),
        parameters=tuple(builder.parameters),
        constants=builder.constants,
        gather=feed.gather,
        schedule=feed.schedule,
        draws=feed.draws,
        results=results,
    )
