"""Runs training steps on the device, a chunk at a time.

A chunk is the steps that run between two visits of the host. It never crosses an epoch's end.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trainnet.backends.interface import Array
from trainnet.backends.ops import Control
from trainnet.common.arithmetic import ceil_div
from trainnet.data.samples import Samples
from trainnet.models.engine import Engine
from trainnet.netcfg.config import Config
from trainnet.network import augmentation, schedules
from trainnet.network.plan import Plan
from trainnet.training.batches import RunLength, epoch_order


@dataclass(frozen=True)
class Chunk:
    """What a chunk of steps gave. Both arrays have one entry for each step."""

    loss_sums: Array
    target_counts: Array
    samples: int


@dataclass(frozen=True)
class Batches:
    """What the host prepares for consecutive batches of one epoch. Arrays have a row per batch."""

    first: int  # counted from the run's start
    order: Array  # sample numbers
    controls: Array  # the solver's settings, with a column for each `Control`
    draws: Array | None  # the random numbers of the augmentation
    target_counts: Array

    def __len__(self) -> int:
        return len(self.order)

    def part(self, start: int, count: int) -> "Batches":
        rows = slice(start, start + count)
        drawn = None if self.draws is None else self.draws[rows]
        return Batches(
            self.first + start,
            self.order[rows],
            self.controls[rows],
            drawn,
            self.target_counts[rows],
        )


class Stepper:
    """Holds the compiled training step, and feeds it batches."""

    def __init__(
        self, engine: Engine, config: Config, plan: Plan, samples: Samples, batch: int | None = None
    ) -> None:
        """Place and compile `plan`. `batch` is the whole batch, if the plan has only a shard."""
        self.engine = engine
        self.config = config
        self.plan = plan
        self.samples = samples
        self.run_length = RunLength.of(config, len(samples), batch or plan.batch)
        engine.place(plan)
        self.sources = engine.sources(plan, samples.raw_data, samples)
        self.program = engine.compile(plan.ops, self.sources, config.train.precision)
        self._epoch = -1
        self._order: Array = np.empty(0)
        self._counts: Array = np.empty(0)  # of the targets in each of the epoch's batches
        self._prefetched: Batches | None = None
        self.overlaps = self.program.overlaps
        self.idle_tasks: list[Callable[[], object]] = []  # for the host, while the device runs

    def run(self, first_step: int, steps: int) -> Chunk:
        """Run `steps` steps from `first_step`, or fewer if the epoch or the run ends sooner."""
        run_length = self.run_length
        accumulate = self.config.solver.accumulate
        first, count = self._span(first_step, steps)
        ready = self._prefetched
        self._prefetched = None
        if ready is None or ready.first != first or len(ready) < count:
            ready = self._prepare(first_step, steps)
        batches = ready.part(0, count)
        rows = self.plan.feed_rows
        next_step = first_step + ceil_div(count, accumulate)

        def meanwhile() -> None:
            while self.idle_tasks:
                self.idle_tasks.pop()()
            if self._prefetched is None and next_step < run_length.steps:
                self._prefetched = self._prepare(next_step, steps + steps // 4)

        feeds = (batches.part(start, rows) for start in range(0, count, rows))
        losses = np.concatenate([self._run_feed(feed, meanwhile) for feed in feeds])
        samples = min(
            batches.order.size,
            len(self.samples) - first % run_length.batches_per_epoch * run_length.batch,
        )
        return Chunk(
            _step_sums(losses, accumulate), _step_sums(batches.target_counts, accumulate), samples
        )

    def _span(self, first_step: int, steps: int) -> tuple[int, int]:
        """Return the number of a chunk's first batch, and how many batches the chunk has."""
        run_length = self.run_length
        accumulate = self.config.solver.accumulate
        epoch, within = divmod(first_step, run_length.steps_per_epoch)
        count = min(
            min(steps, run_length.steps - first_step) * accumulate,
            run_length.batches_per_epoch - within * accumulate,
        )
        return epoch * run_length.batches_per_epoch + within * accumulate, count

    def _prepare(self, first_step: int, steps: int) -> Batches:
        run_length = self.run_length
        solver = self.config.solver
        first, count = self._span(first_step, steps)
        epoch, within = divmod(first, run_length.batches_per_epoch)
        if epoch != self._epoch:
            self._begin_epoch(epoch)
        order = self._order[within : within + count]
        counts = self._counts[within : within + count]
        step_counts = _step_sums(counts, solver.accumulate)
        controls = schedules.controls(
            solver, first_step + np.arange(len(step_counts)), run_length.steps
        )
        controls[:, Control.LOSS_SCALE] = 1 / np.maximum(step_counts, 1)
        if solver.accumulate > 1:
            controls = controls.repeat(solver.accumulate, 0)[:count]
            controls[:, Control.CONTINUES] = np.arange(count) % solver.accumulate > 0
            controls[:-1, Control.APPLIES] = 1 - controls[1:, Control.CONTINUES]
        return Batches(first, order, controls, self._draws(within, count), counts)

    def _begin_epoch(self, epoch: int) -> None:
        order = epoch_order(self.config, self.run_length, self.samples.ids, epoch)
        if self._epoch < 0 or self.samples.counts is not None:  # else they are as before
            each = self.samples.target_counts(order.ravel()).reshape(order.shape)
            # Weights of so few bits add up exactly, wherever an epoch is cut into chunks.
            each = each.astype(np.float32)
            self._counts = (each * (order >= 0)).sum(1, dtype=np.float64)
        self._epoch = epoch
        self._order = order

    def _draws(self, first_batch: int, batches: int) -> Array | None:
        config = self.config
        batch = self.run_length.batch
        if not config.augment:
            return None
        drawn = augmentation.draw(config, self._epoch, first_batch * batch, batches * batch)
        return drawn.reshape(batches, batch, -1)

    def _run_feed(self, batches: Batches, meanwhile: Callable[[], None]) -> Array:
        """Run batches that fit in one feed, and return the summed loss of each."""
        self._feed(batches)
        self.program.run_beside(len(batches), meanwhile)
        return self._losses(len(batches))

    def _feed(self, batches: Batches) -> None:
        engine = self.engine
        plan = self.plan
        engine.feed(plan, batches.order, batches.first)
        assert plan.schedule
        engine.write(plan.schedule, batches.controls)
        if plan.draws and batches.draws is not None:
            engine.write(plan.draws, batches.draws)

    def _losses(self, batches: int) -> Array:
        # Along a short axis, einsum is faster than sum.
        sums: Array = np.einsum("ij->i", self.engine.read(self.plan.results, batches), dtype=float)
        return sums


def _step_sums(of_batches: Array, accumulate: int) -> Array:
    """Add up a value of each batch into a value of each step."""
    if accumulate == 1:
        return of_batches
    return np.bincount(np.arange(len(of_batches)) // accumulate, of_batches)
