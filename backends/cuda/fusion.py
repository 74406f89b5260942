"""Ops that a product does as it stores its results, which saves their launches and their bytes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from trainnet.backends.interface import Buffer
from trainnet.backends.ops import (
    Convolution,
    ConvolutionBackward,
    LinearBackward,
    Op,
    Pooling,
    PoolingBackward,
    Tensor,
    Update,
)

_Learning = LinearBackward | ConvolutionBackward


@dataclass(frozen=True, kw_only=True, eq=False)
class Merged(Op):
    """`parts` are the keyword arguments of the main op's builder."""

    main: Op
    parts: dict[str, Op]

    def tensors(self) -> dict[str, Tensor]:
        ops = self.main, *self.parts.values()
        return {tensor.name: tensor for op in ops for tensor in op.tensors().values()}

    @property
    def multiplies(self) -> int:
        return self.main.multiplies


_Joint = tuple[Op, str, Op]  # a main op, a keyword, and the op that it takes over


def fuse(ops: Sequence[Op]) -> list[Op]:
    ops = _with_updates_in_pieces(ops)
    uses = Counter(tensor.name for op in ops for tensor in op.tensors().values())
    joints = [*_unpooled(ops, uses), *_applied(ops, uses)]
    taken = {part for _, _, part in joints}
    # The pass back reads what was pooled only for an activation, and then only if it runs alone.
    uses.subtract(
        op.x.name
        for op in ops
        if isinstance(op, PoolingBackward) and (op in taken or not op.activation)
    )
    merged: dict[Op, Merged] = {}
    for main, keyword, part in (*joints, *_pooled(ops, uses)):
        empty = Merged(main=main, parts={}, layer=main.layer, backward=main.backward)
        merged.setdefault(main, empty).parts[keyword] = part
        taken.add(part)
    return [merged.get(op, op) for op in ops if op not in taken]


def overwritten_early(ops: Sequence[Op], buffers: Mapping[str, Buffer]) -> Iterator[Tensor]:
    """A plan may give a pooling's result the memory that the op before it reads. Once the two are
    merged, the result needs its own."""
    for op in ops:
        if isinstance(op, Merged) and "pooling" in op.parts:
            names = {
                buffers[tensor.name].address: tensor.name for tensor in op.main.tensors().values()
            }
            for tensor in op.parts["pooling"].tensors().values():
                if names.get(buffers[tensor.name].address, tensor.name) != tensor.name:
                    yield tensor


def _with_updates_in_pieces(ops: Sequence[Op]) -> list[Op]:
    """Then each can run as soon as its gradient is there."""
    learns = any(op.backward for op in ops)

    def pieces(op: Op) -> Sequence[Op]:
        if learns and isinstance(op, Update) and op.pieces:
            return [replace(piece, layer=op.layer) for piece in op.pieces]
        return [op]

    return [piece for op in ops for piece in pieces(op)]


def _applied(ops: Sequence[Op], uses: Counter[str]) -> Iterator[_Joint]:
    updates = {op.dweight.name: op for op in ops if isinstance(op, Update) and op.dweight}
    for op in ops:
        if isinstance(op, _Learning):
            for keyword, gradient in (("update", op.dweight), ("bias_update", op.dbias)):
                if gradient and gradient.name in updates and uses[gradient.name] == 2:
                    yield op, keyword, updates[gradient.name]


def _tiles_its_input(op: Pooling | PoolingBackward) -> bool:
    return (
        op.mode == "max"
        and not op.lengths
        and op.window.taps <= 16
        and all(
            axis.stride == axis.filter and axis.padded == axis.size == axis.output * axis.filter
            for axis in op.window.axes
        )
    )


def _pooled(ops: Sequence[Op], uses: Counter[str]) -> Iterator[_Joint]:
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


def _unpooled(ops: Sequence[Op], uses: Counter[str]) -> Iterator[_Joint]:
    """The slope of an activation before the pooling is then taken from the peaks."""
    peaks = {op.x.name: op.y.name for op in ops if isinstance(op, Pooling) and not op.activation}
    for before, op in pairwise(ops):
        if (
            isinstance(before, _Learning)
            and isinstance(op, PoolingBackward)
            and before.dx
            and before.dx.name == op.dy.name
            and uses[op.dy.name] == 2
            and _tiles_its_input(op)
            and (
                not op.activation
                or (peaks.get(op.x.name) == before.x.name and not before.activation)
            )
        ):
            yield before, "pooling", op
