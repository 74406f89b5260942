"""Chooses the tiles of a matrix product, and whether its depth is split across blocks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from trainnet.backends.cuda.kernel import (
    THREADS,
    WARP,
    Constants,
    Kernel,
    Kernels,
    Target,
    ceil_div,
    vector_width,
)
from trainnet.backends.ops import Tensor

# (rows, columns) of a block's tile -> its 8 warps along the rows and the columns. The warps that
# are left over share the depth.
_WARPS = {
    (128, 128): (2, 4),
    (128, 64): (4, 2),
    (64, 128): (2, 4),
    (128, 32): (4, 2),
    (128, 16): (8, 1),
    (64, 64): (2, 4),
    (64, 32): (4, 2),
    (32, 64): (2, 4),
    (32, 32): (2, 2),
    (32, 16): (2, 1),
    (16, 128): (1, 8),
    (16, 64): (1, 4),
    (16, 32): (1, 2),
    (16, 16): (1, 1),
}
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)


@dataclass(frozen=True)
class Tiling:
    rows: int
    columns: int
    depth: int  # of one step
    steps: int  # in each split
    splits: int

    @property
    def warps(self) -> tuple[int, int, int]:
        down, across = _WARPS[self.rows, self.columns]
        return down, across, THREADS // WARP // (down * across)

    @property
    def stages(self) -> int:
        """Steps whose tiles are in shared memory at once."""
        return min(self.steps, 3 if self.rows + self.columns > 96 else 4)

    @property
    def shared_floats(self) -> int:
        tiles = sum((extent + 8) * (self.depth + 4) for extent in (self.rows, self.columns))
        return max(self.stages * tiles, self.warps[2] * self.rows * (self.columns + 8))


def _tilings(depth: int) -> Iterator[Tiling]:
    for rows, columns in _WARPS:
        least = 8 * Tiling(rows, columns, 0, 0, 0).warps[2]
        most = 32 if rows + columns > 96 else 64 if rows + columns > 48 else 128
        step = next(size for size in (16, 32, 64, 128) if size >= max(least, min(depth, most)))
        total = ceil_div(depth, step)
        for steps in sorted({ceil_div(total, splits) for splits in _SPLITS}):
            yield Tiling(rows, columns, step, steps, ceil_div(total, steps))


@cache
def choose(rows: int, columns: int, depth: int, vector: int, target: Target) -> Tiling:
    """The tiling with the fewest cycles by a rough model. `vector` is the narrower load's width."""

    def cycles(tiling: Tiling) -> float:
        down, across, _ = tiling.warps
        blocks = ceil_div(rows, tiling.rows) * ceil_div(columns, tiling.columns) * tiling.splits
        loads = (tiling.rows + tiling.columns) * tiling.depth * (0.05 + 0.2 / vector)
        operands = (tiling.rows * across + tiling.columns * down) * tiling.depth / 32
        multiplies = tiling.rows * tiling.columns * tiling.depth
        step = loads + (
            operands + multiplies / 500 if target.use_tf32 else 4 * operands + multiplies / 128
        )
        stores = tiling.rows * tiling.columns * 0.25
        busy = ceil_div(blocks, target.multiprocessors) * (tiling.steps * step + stores + 200)
        waiting = tiling.steps * 150
        sums = 3500 + tiling.splits * rows * columns / 500 if tiling.splits > 1 else 0
        return busy + waiting + sums

    fitting = [t for t in _tilings(depth) if 4 * t.shared_floats <= target.shared_bytes]
    return min(fitting, key=cycles)


@dataclass(frozen=True, kw_only=True)
class Product:
    """C [rows, columns] = A [rows, depth] @ B [depth, columns].

    `problem` names the struct in `file` that says where A and B lie and what becomes of C.
    """

    file: str
    problem: str
    rows: int
    columns: int
    depth: int
    a_vector: int
    b_vector: int
    constants: Constants
    operands: Mapping[str, Tensor | None]
    reads: Mapping[str, Tensor | None]  # by the problem's `store`
    writes: Mapping[str, Tensor | None]

    def tiling(self, target: Target) -> Tiling:
        vector = min(self.a_vector, self.b_vector)
        return choose(self.rows, self.columns, self.depth, vector, target)

    def partials(self, target: Target) -> Tensor:
        return Tensor(
            f"{self.problem}.partials", (self.tiling(target).splits, self.rows, self.columns)
        )

    def _constants(self, target: Target) -> Constants:
        return {
            **self.constants,
            "M": self.rows,
            "N": self.columns,
            "K": self.depth,
            "A_VECTOR": self.a_vector,
            "B_VECTOR": self.b_vector,
            "C_VECTOR": vector_width(self.columns),
            "SPLITS": self.tiling(target).splits,
        }

    def multiplying(self, target: Target, stores: bool) -> Kernel:
        """Without `stores`, each split's sums are left in `partials`."""
        tiling = self.tiling(target)
        tiles = ceil_div(self.rows, tiling.rows) * ceil_div(self.columns, tiling.columns)
        sizes = (tiling.rows, tiling.columns, tiling.depth)
        return Kernel(
            file=self.file,
            function=f"multiply<{self.problem}>",
            constants={
                **self._constants(target),
                **{f"TILE_{axis}": size for axis, size in zip("MNK", sizes, strict=True)},
                **{f"WARPS_{axis}": count for axis, count in zip("MNK", tiling.warps, strict=True)},
                "STEPS": tiling.steps,
                "STAGES": tiling.stages,
                "USES_TF32": target.use_tf32,
            },
            reads={**self.operands, **(self.reads if stores else {})},
            writes={**self.writes, "partials": None}
            if stores
            else {"partials": self.partials(target)},
            blocks=tiles * tiling.splits,
            shared_floats=tiling.shared_floats,
        )

    def kernels(self, target: Target, by_rows: bool = False) -> Kernels:
        """With `by_rows`, splits that are few enough are added up by a block for each row."""
        splits = self.tiling(target).splits
        yield self.multiplying(target, stores=splits == 1)
        if splits == 1:
            return
        # Few sums of many terms are shared among neighbouring threads.
        packs, sharers = self.rows * self.columns // vector_width(self.columns), 1
        by_rows &= packs * splits <= 8 * THREADS * self.rows
        threads = THREADS * (self.rows if by_rows else 2 * target.multiprocessors)
        while sharers < min(splits // 4, WARP) and 2 * packs * sharers <= threads:
            sharers *= 2
        yield Kernel(
            file=self.file,
            function=f"add_splits<{self.problem}>",
            constants={**self._constants(target), "SHARERS": sharers, "BY_ROWS": by_rows},
            reads={**self.reads, "partials": self.partials(target)},
            writes=self.writes,
            blocks=self.rows if by_rows else target.blocks_for(packs * sharers),
            own_rows=self.rows * by_rows,
        )
