"""Works out from the seed which samples each batch holds, and how they are augmented."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from trainnet.backends import hashing
from trainnet.backends.interface import Array
from trainnet.models.forward import batched
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.data import AugmentSpec


@dataclass(frozen=True)
class RunLength:
    """The length of a run. A step is one update, from `accumulate` batches of one epoch."""

    batch: int
    batches_per_epoch: int
    steps_per_epoch: int
    steps: int

    @classmethod
    def of(cls, config: Config, samples: int, batch: int) -> "RunLength":
        batches = -(-samples // batch)
        if samples % batch == 1 and config.single_value_batch_norm:
            batches -= 1  # batch norm cannot learn from one value
        per_epoch = -(-batches // config.solver.accumulate)
        limits = []
        if config.train.epochs:
            limits.append(config.train.epochs * per_epoch)
        if config.train.max_steps:
            limits.append(config.train.max_steps)
        return cls(batch, batches, per_epoch, min(limits))

    @property
    def epochs(self) -> int:
        return -(-self.steps // self.steps_per_epoch)


@lru_cache(1)
def _scrambled(count: int) -> Array:
    """Return the part of `hashing.draws` that is the same for every key."""
    return hashing.mix(np.arange(count))


def epoch_order(config: Config, run_length: RunLength, ids: Array, epoch: int) -> Array:
    """Return one epoch's sample numbers as [batches, batch], padded with -1."""
    if config.train.shuffle:
        key = hashing.key_of(config.train.seed, "shuffle", epoch)
        words = hashing.mix(_scrambled(len(ids)) + np.uint32(key)).astype(np.uint64)
        # Sorting draw and sample as one word is several times faster than an argsort.
        words <<= 32
        words |= ids.astype(np.uint64)
        words.sort()
        ids = words.astype(np.uint32)
    return batched(ids, run_length.batch)[: run_length.batches_per_epoch]


def warps(augment: AugmentSpec, image: tuple[int, ...], key: int, start: int, count: int) -> Array:
    """Draw the augmentation of `count` images, from image number `start` on.

    The result is [count, 6]. Each row is a 2 x 3 affine matrix that takes an output pixel's (row,
    column, 1) to the place in the input image that it is read from.
    """
    turn, down, right, mirror = hashing.uniform(key, 4 * count, 4 * start).reshape(-1, 4).T
    angle = np.radians((2 * turn - 1) * augment.rotate)
    down, right = (np.floor(u * (2 * augment.shift + 1)) - augment.shift for u in (down, right))
    side = np.where(augment.flip & (mirror < 0.5), -1, 1)
    middle_row, middle_column = (image[-2] - 1) / 2, (image[-1] - 1) / 2
    row, column = middle_row + down, middle_column + right  # where the middle goes
    cos, sin = np.cos(angle), np.sin(angle)
    rows = (cos, -sin, middle_row - cos * row + sin * column)
    columns = (side * sin, side * cos, middle_column - side * (sin * row + cos * column))
    return np.stack([*rows, *columns], axis=1)
