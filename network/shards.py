"""One rank's rows of a batch that several ranks train on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainnet.backends.ops import Dropout, Op, Tensor
from trainnet.network.memory import Block, tail


@dataclass(frozen=True)
class Shard:
    """The consecutive rows of each batch that one rank trains on."""

    first: int  # row of the whole batch
    count: int
    rows: int  # of every rank's plan: the largest count

    @classmethod
    def of(cls, batch: int, rank: int, ranks: int) -> "Shard":
        """Split a batch evenly, with one row more for the first ranks where some are left over."""
        each, extra = divmod(batch, ranks)
        return cls(
            first=rank * each + min(rank, extra),
            count=each + 1 if rank < extra else each,
            rows=each + 1 if extra else each,
        )


def with_whole_batch_draws(plan: Sequence[Op], shard: Shard) -> tuple[list[Op], list[Block]]:
    """Make dropout draw for each sample what it would in a single process.

    Dropout draws by position in its tensor. So its tensors get empty rows in front, for the ranks
    before this one. Return the changed ops, and the blocks of the widened tensors.
    """
    blocks: dict[str, Block] = {}

    def widened(tensor: Tensor) -> Tensor:
        rows, *rest = tensor.shape
        shape = rows // shard.rows * (shard.first + shard.rows), *rest
        whole = Tensor(f"{tensor.name}/whole", shape)
        blocks[tensor.name] = tail(whole, tensor)
        return whole

    ops = [
        replace(op, x=widened(op.x), y=widened(op.y))
        if shard.first and isinstance(op, Dropout)
        else op
        for op in plan
    ]
    return ops, list(blocks.values())
