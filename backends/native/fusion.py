"""The fusion of neighbouring ops that one native kernel runs faster than two."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from trainnet.backends.native import costs
from trainnet.backends.ops import (
    Convolution,
    ConvolutionBackward,
    Gather,
    GatherRows,
    Linear,
    LinearBackward,
    Op,
    OpenBatch,
    Pooling,
    PoolingBackward,
    Rnn,
    RnnBackward,
    Tensor,
    count_uses,
)


def _tensors(prefix: str, op: Op) -> dict[str, Tensor]:
    return {f"{prefix}_{name}": tensor for name, tensor in op.tensors().items()}


@dataclass(frozen=True, kw_only=True, eq=False)
class GatherBatch(Op):
    """The ops that begin every step, as one kernel, so that no thread waits between them."""

    opening: OpenBatch
    inputs: Gather
    targets: GatherRows | None


@dataclass(frozen=True, kw_only=True, eq=False)
class PooledConvolution(Op):
    """A convolution whose outputs are pooled while they are in the cache, and never stored."""

    convolution: Convolution
    pooling: Pooling

    def tensors(self) -> dict[str, Tensor]:
        return _tensors("pool", self.pooling) | self.convolution.tensors()

    @property
    def multiplies(self) -> int:
        return self.convolution.multiplies


@dataclass(frozen=True, kw_only=True, eq=False)
class PooledConvolutionBackward(Op):
    """The backward pass of pooling and of the convolution before it.

    The gradient between them is made in the cache, a few samples at a time, and never stored.
    """

    pooling: PoolingBackward
    convolution: ConvolutionBackward

    def tensors(self) -> dict[str, Tensor]:
        return _tensors("pool", self.pooling) | self.convolution.tensors()

    @property
    def multiplies(self) -> int:
        return self.convolution.multiplies


@dataclass(frozen=True, kw_only=True, eq=False)
class SparseConvolutionBackward(PooledConvolutionBackward):
    """The backward pass of max pooling and of the convolution before it.

    The gradient between them is mostly zeros, so only its other values are computed.
    """

    @property
    def multiplies(self) -> int:
        window = self.pooling.window
        return self.convolution.multiplies * window.output_positions // window.input_positions


@dataclass(frozen=True, kw_only=True, eq=False)
class NarrowRnn(Op):
    """One direction of a recurrent layer of few units, with its input's projection."""

    projection: Linear
    rnn: Rnn

    def tensors(self) -> dict[str, Tensor]:
        return _tensors("input", self.projection) | self.rnn.tensors()

    @property
    def multiplies(self) -> int:
        return self.projection.multiplies + self.rnn.multiplies


@dataclass(frozen=True, kw_only=True, eq=False)
class NarrowRnnBackward(Op):
    """The backward pass of a `NarrowRnn`, with the gradients of both weights and both biases."""

    projection: LinearBackward
    rnn: RnnBackward
    state: LinearBackward

    def tensors(self) -> dict[str, Tensor]:
        sides = _tensors("input", self.projection) | _tensors("state", self.state)
        return sides | self.rnn.tensors()

    @property
    def multiplies(self) -> int:
        return self.projection.multiplies + self.rnn.multiplies + self.state.multiplies


# A fused op, and the ops that it replaces. It runs in the place of the first.
Fusion = tuple[Op, list[Op]]


def fuse(ops: Sequence[Op]) -> list[Op]:
    """Return the ops, with each group that has a fused kernel replaced by its fused op.

    A plan may give an input of one op and an output of the next the same memory, if they have the
    same size. So a fused kernel must finish reading a sample before it writes that sample.
    """
    replacements: dict[Op, Op | None] = {}
    fusions = (
        *_gathers(ops),
        *_pooled_convolutions(ops),
        *_pooled_gradients(ops),
        *_narrow_rnns(ops),
    )
    for fused, (first, *others) in fusions:
        replacements[first] = replace(fused, backward=first.backward)
        replacements |= dict.fromkeys(others)
    replaced = (replacements.get(op, op) for op in ops)
    return [op for op in replaced if op]


def _gathers(ops: Sequence[Op]) -> Iterator[Fusion]:
    match ops:
        case [OpenBatch() as opening, Gather() as inputs, GatherRows() as targets, *_]:
            fused = GatherBatch(opening=opening, inputs=inputs, targets=targets, layer=inputs.layer)
            yield fused, [opening, inputs, targets]
        case [OpenBatch() as opening, Gather() as inputs, *_]:
            fused = GatherBatch(opening=opening, inputs=inputs, targets=None, layer=inputs.layer)
            yield fused, [opening, inputs]


def _pooled_convolutions(ops: Sequence[Op]) -> Iterator[Fusion]:
    uses = count_uses(ops)
    # Pooling's backward pass reads x only for an activation's gradient.
    uses.subtract(op.x.name for op in ops if isinstance(op, PoolingBackward) and not op.activation)
    for before, op in pairwise(ops):
        if (
            isinstance(before, Convolution)
            and isinstance(op, Pooling)
            and before.y == op.x
            and uses[op.x.name] == 2
            and not op.lengths
            and not costs.suits_winograd(before)
        ):
            fused = PooledConvolution(convolution=before, pooling=op, layer=before.layer)
            yield fused, [before, op]


def _pooled_gradients(ops: Sequence[Op]) -> Iterator[Fusion]:
    uses = count_uses(ops)
    for before, op in pairwise(ops):
        if not (
            isinstance(before, PoolingBackward)
            and isinstance(op, ConvolutionBackward)
            and before.dx == op.dy
            and uses[op.dy.name] == 2
            and not before.lengths
        ):
            continue
        is_sparse = before.choices and costs.suits_sparsity(op, before.window)
        # With dx, two products read the gradient, and each would have to make it.
        if is_sparse or not (op.dx or costs.suits_winograd(op)):
            kind = SparseConvolutionBackward if is_sparse else PooledConvolutionBackward
            yield kind(pooling=before, convolution=op, layer=op.layer), [before, op]


def _narrow_rnns(ops: Sequence[Op]) -> Iterator[Fusion]:
    """Fuse both passes of a layer or neither, since the fused kernels have their own layout."""
    backwards = {op.gates.name: op for op in ops if isinstance(op, RnnBackward)}
    # Without dx, such an op writes nothing that the ops in between could be using.
    weight_gradients = {
        (op.x.name, op.dy.name): op
        for op in ops
        if isinstance(op, LinearBackward) and op.dweight and op.dbias and not op.dx
    }
    for before, op in pairwise(ops):
        if not (
            isinstance(before, Linear)
            and isinstance(op, Rnn)
            and before.y.name == op.gates.name
            and before.bias
            and costs.suits_samples_as_lanes(op, before.x.shape[1])
        ):
            continue
        backward = backwards.get(op.gates.name)
        if backward:
            projection = weight_gradients.get((before.x.name, backward.dgates.name))
            state = weight_gradients.get(
                (op.previous.name, (backward.dhidden or backward.dgates).name)
            )
            if not projection or not state:
                continue
            fused = NarrowRnnBackward(
                projection=projection, rnn=backward, state=state, layer=op.layer
            )
            yield fused, [backward, state, projection]
        yield NarrowRnn(projection=before, rnn=op, layer=op.layer), [before, op]
