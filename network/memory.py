"""Where each tensor of a plan lies."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from trainnet.backends.ops import ITEM_BYTES, Op, Tensor
from trainnet.common.arithmetic import round_up

_ALIGNMENT = 16  # values, so that every tensor starts on a cache line
_WORTH_REUSING = 1 << 20  # bytes; reusing less saves nothing and chains independent ops


@dataclass(frozen=True)
class Block:
    """One allocation, and the tensors in it with their offsets."""

    members: tuple[tuple[Tensor, int], ...]
    is_zeroed: bool

    @property
    def size(self) -> int:
        return max(offset + tensor.size for tensor, offset in self.members)

    @property
    def dtype(self) -> str:
        return self.members[0][0].dtype

    @property
    def nbytes(self) -> int:
        return self.size * ITEM_BYTES[self.dtype]


def arena(name: str, tensors: Sequence[Tensor]) -> tuple[Tensor, Block]:
    """Lay tensors side by side, under one tensor that lets a single op update them all."""
    members = []
    size = 0
    for tensor in tensors:
        members.append((tensor, size))
        size += round_up(tensor.size, _ALIGNMENT)
    whole = Tensor(name, (size,))
    return whole, Block(((whole, 0), *members), is_zeroed=True)


def tail(whole: Tensor, part: Tensor) -> Block:
    """Return a block in which `part` is the end of `whole`, and starts on a cache line."""
    before = whole.size - part.size
    padding = -before % _ALIGNMENT
    return Block(((whole, padding), (part, padding + before)), is_zeroed=True)


def place(plan: Sequence[Op], placed: Iterable[str], temporary_prefix: str) -> list[Block]:
    """Return blocks for every tensor that is not yet placed.

    Temporaries whose lifetimes do not overlap share a block. They never do so within one pass of a
    layer, whose ops may run side by side.
    """
    passes = [[*ops] for _, ops in groupby(plan, lambda op: (op.layer, op.backward))]
    used = [[tensor for op in ops for tensor in op.tensors().values()] for ops in passes]
    last_use = {tensor.name: index for index, tensors in enumerate(used) for tensor in tensors}
    known = set(placed)
    groups: list[list[Tensor]] = []
    by_size: dict[tuple[int, str], list[list[Tensor]]] = defaultdict(list)
    for index, tensors in enumerate(used):
        for tensor in tensors:
            if tensor.name in known:
                continue
            known.add(tensor.name)
            reusable = tensor.name.startswith(temporary_prefix) and tensor.nbytes >= _WORTH_REUSING
            alike = by_size[tensor.size, tensor.dtype] if reusable else []
            group = next((group for group in alike if last_use[group[-1].name] < index), None)
            if group is None:
                group = []
                groups.append(group)
                alike.append(group)
            group.append(tensor)
    blocks = []
    for group in groups:
        is_temporary = group[0].name.startswith(temporary_prefix)
        blocks.append(Block(tuple((tensor, 0) for tensor in group), is_zeroed=not is_temporary))
    return blocks
