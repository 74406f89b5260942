"""Neighbouring ops that one native kernel does better than two."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from trainnet.backends.native import costs
from trainnet.backends.ops import (
    Convolution,
    ConvolutionBackward,
    Linear,
    LinearBackward,
    Op,
    Pooling,
    PoolingBackward,
    Rnn,
    RnnBackward,
    Tensor,
)


def _tensors(prefix: str, op: Op) -> dict[str, Tensor]:
    return {f"{prefix}_{name}": tensor for name, tensor in op.tensors().items()}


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
    """Back through pooling and the convolution before it. The gradient between them is made a
    few samples at a time, in the cache, and never stored."""

    pooling: PoolingBackward
    convolution: ConvolutionBackward

    def tensors(self) -> dict[str, Tensor]:
        return _tensors("pool", self.pooling) | self.convolution.tensors()

    @property
    def multiplies(self) -> int:
        return self.convolution.multiplies


@dataclass(frozen=True, kw_only=True, eq=False)
class SparseConvolutionBackward(PooledConvolutionBackward):
    """The same for max pooling, whose gradient is mostly zeros: it is not even made."""

    @property
    def multiplies(self) -> int:
        window = self.pooling.window
        return self.convolution.multiplies * window.output_positions // window.input_positions


@dataclass(frozen=True, kw_only=True, eq=False)
class NarrowRnn(Op):
    """One direction of a recurrent layer of few units, with its input's projection."""

    projection: Linear
    recurrence: Rnn

    def tensors(self) -> dict[str, Tensor]:
        return _tensors("input", self.projection) | self.recurrence.tensors()

    @property
    def multiplies(self) -> int:
        return self.projection.multiplies + self.recurrence.multiplies


@dataclass(frozen=True, kw_only=True, eq=False)
class NarrowRnnBackward(Op):
    """Its backward pass, with the gradients of both weights and both biases."""

    projection: LinearBackward
    recurrence: RnnBackward
    state: LinearBackward

    def tensors(self) -> dict[str, Tensor]:
        sides = _tensors("input", self.projection) | _tensors("state", self.state)
        return sides | self.recurrence.tensors()

    @property
    def multiplies(self) -> int:
        return self.projection.multiplies + self.recurrence.multiplies + self.state.multiplies


Merger = tuple[Op, list[Op]]  # a fused op, and those that it stands for: it runs at the first


def fuse(ops: Sequence[Op]) -> list[Op]:
    """A plan may give an input of one op and an output of the next the same memory, if they have
    the same size. So a merged kernel is done reading a sample before it writes that sample."""
    replacements: dict[Op, Op | None] = {}
    mergers = *_pooled_convolutions(ops), *_pooled_gradients(ops), *_narrow_recurrences(ops)
    for fused, (first, *others) in mergers:
        replacements[first] = replace(fused, backward=first.backward)
        replacements |= dict.fromkeys(others)
    return [kept for op in ops if (kept := replacements.get(op, op))]


def _pooled_convolutions(ops: Sequence[Op]) -> Iterator[Merger]:
    uses = Counter(tensor.name for op in ops for tensor in op.tensors().values())
    # Only for an activation does the pass back read what was pooled.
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


def _pooled_gradients(ops: Sequence[Op]) -> Iterator[Merger]:
    uses = Counter(tensor.name for op in ops for tensor in op.tensors().values())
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


def _narrow_recurrences(ops: Sequence[Op]) -> Iterator[Merger]:
    """Both passes or neither, because they lay out what they share in a way of their own."""
    backs = {op.gates.name: op for op in ops if isinstance(op, RnnBackward)}
    # Without dx, such an op writes nothing that the ops in between could be using.
    learners = {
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
        if back := backs.get(op.gates.name):
            projection = learners.get((before.x.name, back.dgates.name))
            state = learners.get((op.previous.name, (back.dhidden or back.dgates).name))
            if not projection or not state:
                continue
            fused = NarrowRnnBackward(
                projection=projection, recurrence=back, state=state, layer=op.layer
            )
            yield fused, [back, state, projection]
        yield NarrowRnn(projection=before, recurrence=op, layer=op.layer), [before, op]
