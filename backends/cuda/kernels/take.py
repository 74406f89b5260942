"""Reading a table's rows by their numbers, and the sums that are its gradient."""

from trainnet.backends.cuda.kernel import THREADS, Kernel, Kernels, Target, grid_stride
from trainnet.backends.generic_ops import ScatterAdd, Take
from trainnet.common.arithmetic import ceil_div

_COLUMNS = 8  # of a tile: one sector of each row of x
_MOST_ROWS = 32  # of a tile, whose sums then take 32 KiB of shared memory


def take(op: Take, target: Target) -> Kernels:
    count, width = op.table.shape
    reads = {"table": op.table, "numbers": op.numbers}
    sizes = {"COUNT": count, "WIDTH": width}
    yield grid_stride("take", "take", op.y.size, target, reads, {"y": op.y}, sizes, width)


def scatter_add(op: ScatterAdd, target: Target) -> Kernels:
    count, width = op.table.shape
    across = ceil_div(width, _COLUMNS)
    rows = min(ceil_div(count * across, 2 * target.multiprocessors), _MOST_ROWS)
    yield Kernel(
        file="take",
        function="scatter_add",
        constants={
            "COUNT": count,
            "WIDTH": width,
            "NUMBERS": op.numbers.size,
            "ROWS": rows,
            "COLUMNS": _COLUMNS,
        },
        reads={"x": op.x, "numbers": op.numbers},
        writes={"table": op.table},
        blocks=target.blocks_for(ceil_div(count, rows) * across, 1),
        shared_floats=rows * THREADS,
    )
