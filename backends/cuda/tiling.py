"""Chooses the tiles of a matrix product, and whether to split its depth across blocks (split-K)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from math import ceil

from trainnet.backends.cuda.kernel import THREADS, WARP, Target
from trainnet.common.arithmetic import ceil_div

# A block's tile, and its warps along the rows and the columns. Any others divide the depth.
SHAPES = (
    (128, 128, 2, 4),
    (128, 64, 4, 2),
    (128, 64, 2, 2),
    (256, 32, 8, 1),
    (128, 32, 4, 1),
    (128, 16, 8, 1),
    (64, 64, 2, 2),
    (64, 32, 2, 1),
    (64, 32, 4, 2),
    (32, 64, 1, 2),
    (32, 64, 2, 4),
    (32, 32, 2, 2),
    (16, 64, 1, 4),
    (16, 32, 1, 2),
    (16, 16, 1, 1),
)
LAUNCH_NANOSECONDS = 1300  # with one load and one store
TILE_ROWS = (16, 32, 64, 128, 256)
_MOST_PARTIALS = 1 << 23
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """The shapes and layouts of C [rows, columns] = A [rows, depth] @ B [depth, columns]."""

    rows: int
    columns: int
    depth: int
    # Floats in each load, and whether they are neighbours in depth.
    a_vector: int
    b_vector: int
    a_along_depth: bool
    b_along_depth: bool
    may_split: bool = True  # its depth across blocks
    is_windowed: bool = False  # A's addresses take some arithmetic
    extra_values: int = 0  # that are moved to store each result, such as a solver's state
    patch_floats: tuple[int, ...] = ()  # for each of TILE_ROWS, if A can be read from a patch


@dataclass(frozen=True)
class Tiling:
    """One way to run a product: a block's tile of C, its warps, and its steps along the depth."""

    rows: int
    columns: int
    warps_down: int
    warps_across: int
    depth: int  # of one step
    steps: int  # in each split
    splits: int
    stages: int  # steps whose tiles are in shared memory at once
    patch_floats: int = 0  # which then stand for the tiles of A

    @property
    def warps(self) -> tuple[int, int, int]:
        down, across = self.warps_down, self.warps_across
        return down, across, THREADS // WARP // (down * across)

    def blocks(self, sizes: Sizes) -> int:
        tiles = ceil_div(sizes.rows, self.rows) * ceil_div(sizes.columns, self.columns)
        return tiles * self.splits

    def shared_floats(self, sizes: Sizes) -> int:
        def tile(extent: int, is_along_depth: bool) -> int:
            return extent * (self.depth + 4) if is_along_depth else (extent + 8) * self.depth

        a = self.patch_floats or self.stages * tile(self.rows, sizes.a_along_depth)
        b = self.stages * tile(self.columns, sizes.b_along_depth)
        return max(a + b, self.warps[2] * self.rows * (self.columns + 8) + THREADS)


def tilings(sizes: Sizes, target: Target) -> Iterator[Tiling]:
    """Yield the tilings that fit in shared memory, each with the most pipeline stages that fit."""
    for tiling in _candidates(sizes, target):
        fewest = min(tiling.steps, 2)
        for stages in range(tiling.stages, fewest - 1, -1):
            staged = replace(tiling, stages=stages)
            if 4 * staged.shared_floats(sizes) <= target.shared_bytes:
                yield staged
                break


def _candidates(sizes: Sizes, target: Target) -> Iterator[Tiling]:
    def tiling(shape: tuple[int, ...], step: int, splits: int, patch: int = 0) -> Tiling:
        rows, columns, down, across = shape
        total = ceil_div(sizes.depth, step)
        steps = ceil_div(total, splits)
        stages = min(steps, 4)
        if steps > 4 and (rows + columns) * step > 4096:
            stages = 3
        return Tiling(
            rows, columns, down, across, step, steps, ceil_div(total, steps), stages, patch
        )

    for shape in SHAPES:
        rows, columns, down, across = shape
        least = 8 * THREADS // WARP // (down * across)
        if rows + columns > 96:
            most = 32
        elif rows + columns > 48:
            most = 64
        else:
            most = 128
        step = next(n for n in (16, 32, 64, 128) if n >= max(least, min(sizes.depth, most)))
        most_splits = _MOST_PARTIALS // (sizes.rows * sizes.columns) if sizes.may_split else 1
        splits = (n for n in _SPLITS if n == 1 or n <= most_splits)
        yield from dict.fromkeys(tiling(shape, step, count) for count in splits)
        if sizes.patch_floats and target.use_tf32:
            step = max(step, 64) if sizes.depth % 64 == 0 else step
            yield tiling(shape, step, 1, sizes.patch_floats[TILE_ROWS.index(rows)])


def nanoseconds(sizes: Sizes, tiling: Tiling, target: Target) -> float:
    """Estimate a product's time. The coefficients were fitted to 1,500 products and tilings on an
    H100, where the choices average 3% slower than the best."""
    rows, columns = tiling.rows, tiling.columns
    down, across, warps_deep = tiling.warps
    blocks = tiling.blocks(sizes) / target.multiprocessors
    most = ceil(blocks)  # on one multiprocessor
    waves = ceil_div(most, 2 if 8 * tiling.shared_floats(sizes) < target.shared_bytes else 1)
    depth = tiling.steps * tiling.depth
    area = rows * columns
    operands = rows * across + columns * down
    multiplying = 0.00066 * waves * area + most * (0.00013 * area + 0.0114 * operands)
    if not target.use_tf32:
        multiplying = most * (0.0045 * area + 0.03 * operands)
    copied = tiling.patch_floats / depth or rows  # of A, for each depth
    moves_window = bool(tiling.patch_floats) or (sizes.is_windowed and not sizes.a_along_depth)
    copy_cost = 0.038 + (0.062 if moves_window else 0)
    copies = copy_cost * copied / sizes.a_vector + 0.038 * columns / sizes.b_vector
    copying = most * copies + 0.027 * blocks * (copied + columns)
    results = sizes.rows * sizes.columns * tiling.splits / target.multiprocessors
    storing = 0.037 * most * area * warps_deep + 0.104 * results
    if tiling.splits > 1:
        storing += LAUNCH_NANOSECONDS + 0.15 * results * (
            1 + 0.75 * sizes.extra_values / tiling.splits
        )
    else:
        storing += 0.112 * most * area * sizes.extra_values
    return waves * (35 + 143 * tiling.steps) + depth * (multiplying + copying) + storing


@cache
def choose(sizes: Sizes, target: Target) -> Tiling:
    return min(tilings(sizes, target), key=lambda tiling: nanoseconds(sizes, tiling, target))
