"""Fuses neighbouring ops, mostly into the epilogues of matrix products. That saves launches and
memory traffic."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from trainnet.backends.cuda.kernel import LARGE_TENSOR
from trainnet.backends.interface import Buffer
from trainnet.backends.ops import (
    BatchNorm,
    BatchNormBackward,
    Convolution,
    ConvolutionBackward,
    Linear,
    LinearBackward,
    Op,
    Pooling,
    PoolingBackward,
    Rnn,
    Tensor,
    Update,
    count_uses,
)

_WeightedBackward = LinearBackward | ConvolutionBackward
_MOST_FUSED_TAPS = 16
_MOST_PROJECTED = 8192  # multiplies for a sample, which a block does in about the time of a launch


@dataclass(frozen=True, kw_only=True, eq=False)
class Fused(Op):
    """An op that has taken over others. `parts` are keyword arguments for the main op's
    builder."""

    main: Op
    parts: dict[str, Op]

    def tensors(self) -> dict[str, Tensor]:
        ops = self.main, *self.parts.values()
        return {tensor.name: tensor for op in ops for tensor in op.tensors().values()}

    @property
    def multiplies(self) -> int:
        return self.main.multiplies


_Fusion = tuple[Op, str, Op]  # a main op, a keyword, and the op that it takes over


def fuse(ops: Sequence[Op]) -> list[Op]:
    """Return the ops with solver updates, max poolings and small projections fused into other ops
    where they can be."""
    ops = _with_updates_in_pieces(ops)
    uses = count_uses(ops)
    fusions = list(_pooled_batch_norms(ops, uses))
    pooled = {part for _, _, part in fusions}
    fusions += (found for found in _pooling_backward_epilogues(ops, uses) if found[2] not in pooled)
    fusions += _update_epilogues(ops, uses)
    fusions += _small_projections(ops)
    taken = {part for _, _, part in fusions}
    # A pooling's backward pass reads its input only for an activation, and only if it is not fused.
    uses.subtract(
        op.x.name
        for op in ops
        if isinstance(op, PoolingBackward) and (op in taken or not op.activation)
    )
    fused: dict[Op, Fused] = {}
    for main, keyword, part in (*fusions, *_pooling_epilogues(ops, uses)):
        empty = Fused(main=main, parts={}, layer=main.layer, backward=main.backward)
        fused.setdefault(main, empty).parts[keyword] = part
        taken.add(part)
    return [fused.get(op, op) for op in ops if op in fused or op not in taken]


def overwritten_early(ops: Sequence[Op], buffers: Mapping[str, Buffer]) -> Iterator[Tensor]:
    """Yield the pooling results that need memory of their own once fused, because the plan gave
    them memory that the convolution still reads."""
    for op in ops:
        if isinstance(op, Fused) and "pooling" in op.parts:
            names = {
                buffers[tensor.name].address: tensor.name for tensor in op.main.tensors().values()
            }
            for tensor in op.parts["pooling"].tensors().values():
                if names.get(buffers[tensor.name].address, tensor.name) != tensor.name:
                    yield tensor


def _with_updates_in_pieces(ops: Sequence[Op]) -> list[Op]:
    """Split each update by parameter, so that a piece can run as soon as its gradient is ready."""
    has_backward = any(op.backward for op in ops)

    def pieces(op: Op) -> Sequence[Op]:
        if has_backward and isinstance(op, Update) and op.pieces:
            return [replace(piece, layer=op.layer) for piece in op.pieces]
        return [op]

    return [piece for op in ops for piece in pieces(op)]


def _update_epilogues(ops: Sequence[Op], uses: Counter[str]) -> Iterator[_Fusion]:
    updates = {op.dweight.name: op for op in ops if isinstance(op, Update) and op.dweight}
    for op in ops:
        if isinstance(op, _WeightedBackward):
            for keyword, gradient in (("update", op.dweight), ("bias_update", op.dbias)):
                if gradient and gradient.name in updates and uses[gradient.name] == 2:
                    yield op, keyword, updates[gradient.name]


def _small_projections(ops: Sequence[Op]) -> Iterator[_Fusion]:
    """Find the recurrent layers whose inputs are so few that a sample's block can project them."""
    for before, op in pairwise(ops):
        if (
            isinstance(before, Linear)
            and isinstance(op, Rnn)
            and before.y.name == op.gates.name
            and before.multiplies <= _MOST_PROJECTED * op.gates.shape[0]
            and op.gates.size < LARGE_TENSOR
        ):
            yield op, "projection", before


def _tiles_its_input(op: Pooling | PoolingBackward) -> bool:
    return (
        op.mode == "max"
        and not op.lengths
        and op.window.taps <= _MOST_FUSED_TAPS
        and all(
            axis.stride == axis.filter and axis.padded == axis.size == axis.output * axis.filter
            for axis in op.window.axes
        )
    )


def _pooled_batch_norms(ops: Sequence[Op], uses: Counter[str]) -> Iterator[_Fusion]:
    """Find the max poolings that the batch norm before them can do, in both passes or neither."""
    backward = {
        before.x.name: (before, op)
        for before, op in pairwise(ops)
        if isinstance(before, PoolingBackward)
        and isinstance(op, BatchNormBackward)
        and before.dx
        and before.dx.name == op.dy.name
        and uses[op.dy.name] == 2
    }
    for before, op in pairwise(ops):
        if (
            isinstance(before, BatchNorm)
            and isinstance(op, Pooling)
            and before.y.name == op.x.name
            and before.x.shape[3] == op.x.shape[2]
            and op.mode == "max"
            and not op.lengths
            and op.window.taps <= _MOST_FUSED_TAPS
            and op.y.size < op.x.size
            and uses[op.x.name] == 2 + (op.x.name in backward)
        ):
            yield before, "pooling", op
            if op.x.name in backward:
                unpooling, main = backward[op.x.name]
                yield main, "pooling", unpooling
                yield main, "forward", before


def _pooling_epilogues(ops: Sequence[Op], uses: Counter[str]) -> Iterator[_Fusion]:
    for before, op in pairwise(ops):
        if (
            isinstance(before, Convolution)
            and isinstance(op, Pooling)
            and before.y == op.x
            and tuple(axis.size for axis in op.window.axes) == before.window.output
            and uses[op.x.name] == 2
            and _tiles_its_input(op)
            and op.window.taps.bit_count() == 1  # so that no window spans two tiles
        ):
            yield before, "pooling", op


def _pooling_backward_epilogues(ops: Sequence[Op], uses: Counter[str]) -> Iterator[_Fusion]:
    """Find the poolings whose backward pass an input gradient's epilogue can do. The derivative of
    an activation before the pooling is then taken from the pooled values."""
    pooled_names = {
        op.x.name: op.y.name for op in ops if isinstance(op, Pooling) and not op.activation
    }
    for before, op in pairwise(ops):
        if (
            isinstance(before, _WeightedBackward)
            and isinstance(op, PoolingBackward)
            and before.dx
            and before.dx.name == op.dy.name
            and uses[op.dy.name] == 2
            and _tiles_its_input(op)
            and (
                not op.activation
                or (pooled_names.get(op.x.name) == before.x.name and not before.activation)
            )
        ):
            yield before, "pooling", op
