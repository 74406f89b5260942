"""Chooses the tiles of a product of halves, and whether to split its depth across blocks."""

from dataclasses import dataclass
from functools import cache

from trainnet.backends.cuda.kernel import WITH_WARPGROUPS, Constants, Target
from trainnet.common.arithmetic import ceil_div

STEP_DEPTH = 64
_MOST_PARTIALS = 1 << 24
_MOST_SPLITS = 264
_RESERVED_BYTES = 1024  # of shared memory, that the driver adds to each block's
# In cycles of a multiprocessor, on an H200.
_TILE_CYCLES = 800  # to fill a block's pipeline
_REDUCTION_CYCLES = 3000
_PARTIALS_PER_CYCLE = 400  # that the device writes and reads back


@dataclass(frozen=True)
class TileShape:
    """A block's tile of C, and its pipeline."""

    rows: int
    columns: int
    stages: int  # steps whose tiles are in shared memory at once
    ahead: int  # steps that are being copied
    step_cycles: int

    @property
    def shared_bytes(self) -> int:
        """The larger of the operands' ring, and the results with the sums of B's columns."""
        ring = self.stages * (self.rows + self.columns) * STEP_DEPTH * 2
        return max(ring, 4 * (self.rows * (self.columns + 8) + 32 * self.columns))

    def resident_blocks(self, target: Target) -> int:
        fits_twice = 2 * self.shared_bytes + _RESERVED_BYTES <= target.shared_bytes
        return 2 if fits_twice else 1


SHAPES = (
    TileShape(128, 256, 4, 2, 1470),
    TileShape(128, 128, 3, 2, 900),
    TileShape(128, 64, 4, 3, 600),
    TileShape(128, 64, 2, 1, 900),
)


@dataclass(frozen=True)
class HalfTiling:
    shape: TileShape
    tiles: int
    steps: int  # in each split
    splits: int

    @property
    def blocks(self) -> int:
        return self.tiles * self.splits


def instruction_constants(target: Target) -> Constants:
    """Return the flags that choose the tensor cores' instruction."""
    return {
        "IS_BFLOAT16": target.half == "bfloat16",
        "USES_WARPGROUPS": target.capability == WITH_WARPGROUPS,
    }


def _cycles(tiling: HalfTiling, results: int, target: Target) -> float:
    """Estimate a product's time. Two blocks on a multiprocessor hide each other's waits."""
    shape = tiling.shape
    blocks = ceil_div(tiling.blocks, target.multiprocessors)
    waves = ceil_div(blocks, shape.resident_blocks(target))
    waiting = _TILE_CYCLES + shape.rows * shape.columns / 8
    cycles = blocks * tiling.steps * shape.step_cycles + waves * waiting
    if tiling.splits > 1:
        cycles += _REDUCTION_CYCLES + tiling.splits * results / _PARTIALS_PER_CYCLE
    return cycles


@cache
def choose(rows: int, columns: int, depth: int, may_split: bool, target: Target) -> HalfTiling:
    """Return the quickest tiling of C [rows, columns] that fits in shared memory."""
    total = ceil_div(depth, STEP_DEPTH)
    most = min(_MOST_PARTIALS // (rows * columns), total, _MOST_SPLITS) if may_split else 1
    steps_each = dict.fromkeys(ceil_div(total, splits) for splits in range(1, max(most, 1) + 1))
    tilings = [
        HalfTiling(
            shape,
            tiles=ceil_div(rows, shape.rows) * ceil_div(columns, shape.columns),
            steps=steps,
            splits=ceil_div(total, steps) if steps else 1,
        )
        for shape in SHAPES
        if shape.shared_bytes <= target.shared_bytes
        for steps in steps_each
    ]
    return min(tilings, key=lambda tiling: _cycles(tiling, rows * columns, target))
