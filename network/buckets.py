"""Chooses the shapes that sequences of very different lengths are run in.

A plan takes time for its padding too. So ragged data gets a few plans, each with a bucket of its
own size, and short sequences need not be padded to the longest.

The choice follows from the config and the lengths alone. It is the same on every machine.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, sqrt

import numpy as np

from trainnet.backends import hashing
from trainnet.backends.interface import Array
from trainnet.netcfg.config import Config
from trainnet.netcfg.layers.base import Layer, leaves, length_after
from trainnet.netcfg.shapes import Shape

_MAX_BUCKETS = 4
_WORTH_COMPILING = 0.75  # one more bucket must leave at most this fraction of the time
_TRIAL_BATCHES = 256
# Times are counted in multiply-adds of the forward pass.
_VISIT = 1e6  # of the host, for each part of a batch
_LOADING = 2e9  # of choosing buckets and loading their plans
_LEAST_STEP = 1000  # for one step of one sequence
_EXTRA_SEQUENCES = 3  # a step takes as long as if the bucket held this many more
_MAX_SPLITS = 2
_SPLIT_FACTOR = 1.25  # for the copies that join the two parts at each batch norm


@dataclass(frozen=True)
class Bucket:
    """A bucket has room for `batch` sequences of up to `steps` steps.

    If it is split, the last of them have only the room of `short`.
    """

    steps: int
    batch: int
    short: "Bucket | None" = None

    def holds(self, lengths: Array) -> Array:
        """Tell which batches fit. `lengths` is [batches, batch], with each row in falling order."""
        fits: Array = lengths[:, 0] <= self.steps
        if self.short:
            fits &= lengths[:, self.batch - self.short.batch] <= self.short.steps
        return fits

    @property
    def work(self) -> float:
        """Estimate the time of one run, in steps of one sequence."""
        if self.short:
            long = Bucket(self.steps, self.batch - self.short.batch)
            return _SPLIT_FACTOR * (long.work + self.short.work)
        return self.steps * (self.batch + _EXTRA_SEQUENCES)


def choose_buckets(config: Config, lengths: Array, batch: int, may_divide: bool) -> list[Bucket]:
    """Return the buckets for these lengths, shortest first. The first takes a whole batch.

    With `may_divide`, a batch may be run in parts, so the others have only the room that a batch
    tends to need. Without, each takes a whole batch, and split buckets may follow the longest.
    """
    assert config.input.steps
    step_cost = _step_cost(config)
    drawn = lengths[hashing.draws(0, _TRIAL_BATCHES * batch) % len(lengths)].reshape(-1, batch)
    drawn[0, 0] = lengths.max()  # however rare it is
    drawn = np.sort(drawn)[:, ::-1]
    trials = drawn.tolist()

    def sized(steps: list[int]) -> list[Bucket]:
        return _sized(sorted(steps), lengths, batch, may_divide)

    def cost(steps: list[int]) -> float:
        buckets = sized(steps)
        used = (bucket for trial in trials for bucket, _ in parts_of(buckets, trial))
        return sum(bucket.work * step_cost + _VISIT for bucket in used)

    chosen = [config.input.steps]
    halvings = (chosen[0] >> times for times in range(1, chosen[0].bit_length()))
    candidates = {int(lengths[lengths <= most].max(initial=0)) for most in halvings} - {0}
    limits = sorted({*candidates, *chosen})
    while candidates and len(chosen) < _MAX_BUCKETS:
        best = min(sorted(candidates), key=lambda steps: cost([*chosen, steps]))
        if cost([*chosen, best]) > _WORTH_COMPILING * cost(chosen):
            break
        chosen.append(best)
        candidates.remove(best)
    if may_divide:
        return sized(chosen)
    buckets = _with_splits(sized(chosen), _splits(limits, lengths, drawn), drawn, step_cost)
    longest_batch = np.sort(lengths)[None, ::-1]
    if len(chosen) > 1 and buckets[fastest(buckets, longest_batch)[0]].short:
        del buckets[len(chosen) - 1]  # a split one holds every batch, in far less memory
    return buckets


def _splits(limits: list[int], lengths: Array, trials: Array) -> list[Bucket]:
    """Return the split buckets to choose from. Their long part suits most trials, or all."""
    batch = trials.shape[1]
    found: list[Bucket] = []
    for place, short_steps in enumerate(limits):
        counts = np.minimum((trials > short_steps).sum(1), (lengths > short_steps).sum())
        rooms = set(np.quantile(counts, [0.9, 0.99, 1], method="higher").tolist())
        for room in sorted(rooms - {0, batch}):
            short = Bucket(short_steps, batch - room)
            found += (Bucket(steps, batch, short) for steps in limits[place + 1 :])
    return found


def _with_splits(
    buckets: list[Bucket], splits: list[Bucket], trials: Array, step_cost: int
) -> list[Bucket]:
    """Add those of `splits` that save the most time, if they save enough."""

    def cost(buckets: list[Bucket]) -> float:
        work = np.array([bucket.work for bucket in buckets])[fastest(buckets, trials)]
        return float((work * step_cost + _VISIT).sum())

    for _ in range(_MAX_SPLITS):
        best = min(([*buckets, split] for split in splits), key=cost, default=buckets)
        if cost(best) > _WORTH_COMPILING * cost(buckets):
            break
        buckets = best
    return buckets


def fastest(buckets: Sequence[Bucket], lengths: Array) -> Array:
    """Return the number of the fastest bucket that holds each batch, as `Bucket.holds` takes it."""
    work = [np.where(bucket.holds(lengths), bucket.work, np.inf) for bucket in buckets]
    assert np.isfinite(np.min(work, 0)).all()
    numbers: Array = np.argmin(work, 0)
    return numbers


def has_costly_padding(config: Config, lengths: Array) -> bool:
    """Tell whether one pass over these sequences spends longer on padding than on loading plans."""
    assert config.input.steps
    padding = config.input.steps * len(lengths) - int(lengths.sum())
    return padding * _step_cost(config) > _LOADING


def _step_cost(config: Config) -> int:
    return max(sum(map(_multiplies, leaves(config.layers))), _LEAST_STEP)


def _multiplies(layer: Layer) -> int:
    """Estimate a layer's multiply-adds for one step."""
    return layer.parameter_count * (layer.output.step_size // layer.output.channels)


def _sized(steps: list[int], lengths: Array, batch: int, may_divide: bool) -> list[Bucket]:
    fractions = np.bincount(np.searchsorted(steps, lengths), minlength=len(steps)) / len(lengths)
    buckets = [Bucket(steps[0], batch)]
    for longest, expected in zip(steps[1:], fractions[1:] * batch, strict=True):
        usual = min(max(ceil(expected + sqrt(expected) - 0.5), 1), batch)
        buckets.append(Bucket(longest, usual if may_divide else batch))
    return buckets


def parts_of(buckets: Sequence[Bucket], lengths: Sequence[int]) -> Iterator[tuple[Bucket, slice]]:
    """Divide a batch whose `lengths` are in falling order. Yield each part, after its bucket."""
    start = 0
    while start < len(lengths):
        bucket = next(bucket for bucket in buckets if bucket.steps >= lengths[start])
        yield bucket, slice(start, start + bucket.batch)
        start += bucket.batch


def shortened(config: Config, steps: int) -> Config:
    """Return the config of the same network for sequences of at most `steps` steps."""
    layers = _shortened(config.layers, steps)
    return replace(config, input=replace(config.input, steps=steps), layers=layers)


def _shortened(layers: tuple[Layer, ...], steps: int) -> tuple[Layer, ...]:
    def cut(shape: Shape, steps: int) -> Shape:
        return replace(shape, steps=steps) if shape.is_sequence else shape

    found = []
    for layer in layers:
        merged = max((length_after(branch, steps) for branch in layer.branches), default=0)
        steps_after = length_after((layer,), steps)
        found.append(
            replace(
                layer,
                input=cut(layer.input, steps),
                output=cut(layer.output, steps_after),
                branches=tuple(_shortened(branch, steps) for branch in layer.branches),
                after=_shortened(layer.after, merged),
            )
        )
        steps = steps_after
    return tuple(found)
