"""One rank's rows of a batch that several ranks train on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainnet.backends.ops import Dropout, Op, Tensor
from trainnet.network.memory import Block, tail


@dataclass(frozen=True)
class Shard:
    first: int  # row of the whole batch
    count: int
    rows: int  # of every rank's plan: the largest count

    @classmethod
    def of(cls, batch: int, rank: int, ranks: int) -> "Shard":
        each, extra = divmod(batch, ranks)
        return cls(rank * each + min(rank, extra), each + (rank < extra), each + bool(extra))


def with_whole_batch_draws(plan: Sequence[Op], shard: Shard) -> tuple[list[Op], list[Block]]:
    """Dropout draws by position in its tensor. So its tensors get empty rows in front, for the
    ranks before this one, and each sample meets the draws that it would in a single process."""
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
