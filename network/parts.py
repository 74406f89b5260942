"""A batch that one plan holds in two parts: a few long sequences, and the others with fewer steps.

Each part has its own ops for the layers and the loss. They meet at every batch norm that learns,
which runs once, on the rows of both. So the results are those of the batch as a whole.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import gcd

from trainnet.backends import expressions as ex
from trainnet.backends import ops
from trainnet.backends.expressions import Expr
from trainnet.backends.ops import BatchNorm, BatchNormBackward, Op, Tensor
from trainnet.netcfg.config import Config
from trainnet.network.buckets import Bucket, shortened
from trainnet.network.builder import Builder, Value
from trainnet.network.expression_ops import ExpressionOps

_LAYER = ".parts"


@dataclass(frozen=True)
class Part:
    """The samples of a batch from `start` on, with the builder and the network for their length."""

    builder: Builder
    config: Config
    start: int
    whole_batch: int

    def rows(self, tensor: Tensor, size: int | None = None, dtype: str = "float32") -> Tensor:
        """Emit a copy of this part's rows of `tensor`, cut to their first `size` values."""
        rows = tensor.expression(self.whole_batch, -1)
        rows = rows.slice(0, self.start, self.start + self.builder.batch)
        self.builder.layer = _LAYER
        return _stored(self.builder, rows.slice(1, 0, size or rows.shape[1]), dtype)

    def inputs(self, whole: Value) -> Value:
        shape = self.config.input
        lengths = self.rows(whole.lengths, dtype="int32").view(-1)
        tensor = self.rows(whole.tensor, shape.size).view(-1)
        return replace(whole, tensor=tensor, shape=shape, lengths=lengths)


def split(builder: Builder, config: Config, short: Bucket) -> tuple[Part, Part]:
    """Return the long part, and the short one, which has the last samples of the batch."""
    batch = builder.batch
    long = batch - short.batch
    return (
        Part(builder.for_part("long", long), config, 0, batch),
        Part(builder.for_part("short", short.batch), shortened(config, short.steps), long, batch),
    )


def join(builder: Builder, parts: Sequence[Part]) -> None:
    """Emit the finished ops of the parts, and then the sums of their gradients."""
    joined_inputs: dict[Tensor, tuple[Tensor, Tensor]] = {}  # x and lengths, by the statistics
    outputs: list[dict[Tensor, Expr]] = [{} for _ in parts]  # of the last batch norm
    for stretches in zip(*(_stretches(part.builder.ops) for part in parts), strict=True):
        for (before, _), copies in zip(stretches, outputs, strict=True):
            for tensor, values in copies.items():
                ExpressionOps(builder).store(values, tensor)
            builder.ops += before
        norms = [norm for _, norm in stretches if norm]
        if norms:
            outputs = _emit_joined(builder, norms, joined_inputs)
    builder.layer = _LAYER
    for long, short in zip(*(part.builder.parameters for part in parts), strict=True):
        parameter = replace(long, gradient_scope="")
        builder.parameters.append(parameter)
        if parameter.is_trained:
            x, other, y = (one.tensor("gradient") for one in (long, short, parameter))
            builder.emit(ops.Add(x=x, other=other, y=y))
    builder.is_backward = False


def _stretches(
    plan: list[Op],
) -> Iterator[tuple[list[Op], BatchNorm | BatchNormBackward | None]]:
    """Yield each op that needs the whole batch, after the ops that lead up to it."""
    start = 0
    for place, op in enumerate(plan):
        if (isinstance(op, BatchNorm) and op.momentum is not None) or (
            isinstance(op, BatchNormBackward) and op.dweight
        ):
            yield plan[start:place], op
            start = place + 1
    yield plan[start:], None


def _emit_joined(
    builder: Builder,
    norms: list[BatchNorm | BatchNormBackward],
    joined_inputs: dict[Tensor, tuple[Tensor, Tensor]],
) -> list[dict[Tensor, Expr]]:
    """Emit one op in place of each part's. Return for each part its output, and where that lies.

    The op takes the sequences cut into pieces of equal steps, as a batch of those. Its weights'
    gradients go to the first part, and those of the other stay zero.
    """
    first = norms[0]
    builder.layer = first.layer
    builder.is_backward = first.backward
    steps = gcd(*(norm.x.shape[1] for norm in norms))

    def joined(tensors: list[Tensor]) -> Tensor:
        pieces = [tensor.expression(-1, steps, *tensor.shape[2:]) for tensor in tensors]
        return _stored(builder, ex.concat(pieces, 0))

    if isinstance(first, BatchNorm):
        x = joined([norm.x for norm in norms])
        each = [_piece_lengths(norm, steps) for norm in norms]
        lengths = _stored(builder, ex.concat(each, 0), "int32")
        joined_inputs[first.statistics] = x, lengths
        output = builder.temporary(*x.shape)
        builder.emit(replace(first, x=x, lengths=lengths, y=output))
    else:
        x, lengths = joined_inputs[first.statistics]
        dy = joined([norm.dy for norm in norms if isinstance(norm, BatchNormBackward)])
        output = builder.temporary(*x.shape)
        builder.emit(replace(first, x=x, lengths=lengths, dy=dy, dx=first.dx and output))
    found: list[dict[Tensor, Expr]] = []
    start = 0
    for norm in norms:
        own = norm.y if isinstance(norm, BatchNorm) else norm.dx
        values = output.expression(-1).slice(0, start, start + norm.x.size)
        found.append({own: values} if own else {})
        start += norm.x.size
    return found


def _piece_lengths(norm: BatchNorm | BatchNormBackward, steps: int) -> Expr:
    """Return the steps that are left of a sequence where each of its pieces of `steps` begins."""
    starts = ex.arange(norm.x.shape[1] // steps).reshape(1, -1) * steps
    return ex.maximum(norm.lengths.expression(-1, 1) - starts, 0).reshape(-1)


def _stored(builder: Builder, values: Expr, dtype: str = "float32") -> Tensor:
    tensor = builder.temporary(*values.shape, dtype=dtype)
    ExpressionOps(builder).store(values, tensor)
    return tensor
