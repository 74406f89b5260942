"""Works out from the seed which samples each batch holds."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from trainnet.backends import hashing
from trainnet.backends.interface import Array
from trainnet.common.arithmetic import ceil_div
from trainnet.models.forward import batched
from trainnet.netcfg.config import Config


@dataclass(frozen=True)
class RunLength:
    """The length of a run. A step is one update, from `accumulate` batches of one epoch."""

    batch: int
    batches_per_epoch: int
    steps_per_epoch: int
    steps: int

    @classmethod
    def of(cls, config: Config, samples: int, batch: int) -> "RunLength":
        batches = ceil_div(samples, batch)
        if samples % batch == 1 and config.single_value_batch_norm:
            batches -= 1  # batch norm cannot learn from one value
        per_epoch = ceil_div(batches, config.solver.accumulate)
        limits = []
        if config.train.epochs:
            limits.append(config.train.epochs * per_epoch)
        if config.train.max_steps:
            limits.append(config.train.max_steps)
        return cls(batch, batches, per_epoch, min(limits))

    @property
    def epochs(self) -> int:
        return ceil_div(self.steps, self.steps_per_epoch)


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
