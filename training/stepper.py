"""Runs stretches of training steps on the device. The host only looks in between stretches."""

from dataclasses import dataclass

import numpy as np

from trainnet.backends import hashing
from trainnet.backends.interface import Array
from trainnet.backends.ops import Control
from trainnet.data.samples import Samples
from trainnet.netcfg.config import Config
from trainnet.network import schedules
from trainnet.network.plan import Plan
from trainnet.training.batches import Course, epoch_order, warps
from trainnet.training.engine import Engine


@dataclass(frozen=True)
class Stretch:
    """For each step that ran."""

    loss_sums: Array
    target_counts: Array
    samples: int


class Stepper:
    def __init__(
        self, engine: Engine, config: Config, plan: Plan, samples: Samples, batch: int | None = None
    ) -> None:
        """`batch` is given when the plan trains only a part of each."""
        self.engine, self.config, self.plan, self.samples = engine, config, plan, samples
        self.course = Course.of(config, len(samples), batch or plan.batch)
        engine.place(plan)
        self.sources = engine.sources(plan, samples.recording, samples)
        self.program = engine.compile(plan.ops, self.sources, config.train.precision)
        self._epoch, self._order = -1, np.empty(0)
        self._counts: Array = np.empty(0)  # of the targets in each of the epoch's batches

    def run(self, first_step: int, steps: int) -> Stretch:
        """Up to `steps` steps from `first_step`; fewer where the epoch or the run ends."""
        course, accumulate = self.course, self.config.solver.accumulate
        epoch, within = divmod(first_step, course.steps_per_epoch)
        steps = min(steps, course.steps_per_epoch - within, course.steps - first_step)
        if epoch != self._epoch:
            self._begin(epoch)
        first = within * accumulate
        batches = slice(first, first + steps * accumulate)
        order, counts = self._order[batches], self._counts[batches]
        table = schedules.controls(
            self.config.solver, np.arange(first_step, first_step + steps), course.steps
        )
        step_counts = _step_sums(counts, accumulate)
        table[:, Control.LOSS_SCALE] = 1 / np.maximum(step_counts, 1)
        if accumulate > 1:
            table = table.repeat(accumulate, 0)[: len(order)]
            table[:, Control.CONTINUES] = np.arange(len(order)) % accumulate > 0
            table[:-1, Control.APPLIES] = 1 - table[1:, Control.CONTINUES]
        losses = np.empty(len(order))
        for start in range(0, len(order), self.plan.feed_rows):
            rows = slice(start, start + self.plan.feed_rows)
            drawn = self._warps(first + start, len(order[rows]))
            losses[rows] = self._run_feed(order[rows], table[rows], drawn, first + start)
        samples = min(order.size, len(self.samples) - first * course.batch)
        return Stretch(_step_sums(losses, accumulate), step_counts, samples)

    def _begin(self, epoch: int) -> None:
        order = epoch_order(self.config, self.course, self.samples.ids, epoch)
        if self._epoch < 0 or self.samples.counts is not None:  # else they are as before
            each = self.samples.target_counts(order.ravel()).reshape(order.shape)
            self._counts = (each * (order >= 0)).sum(1, dtype=np.float64)
        self._epoch, self._order = epoch, order

    def _warps(self, first_batch: int, batches: int) -> Array | None:
        config, batch = self.config, self.course.batch
        if not config.augment:
            return None
        key = hashing.key_of(config.train.seed, "augment", self._epoch)
        drawn = warps(config.augment, config.input.dims, key, first_batch * batch, batches * batch)
        return drawn.reshape(batches, batch, -1)

    def _run_feed(self, order: Array, table: Array, warps: Array | None, first: int) -> Array:
        """Each batch's summed loss. `first` counts batches within the epoch."""
        self._feed(order, table, warps, first)
        self.program.run(len(order))
        return self._losses(len(order))

    def _feed(self, order: Array, table: Array, warps: Array | None, first: int) -> None:
        engine, gather = self.engine, self.plan.gather
        engine.feed(self.plan, order, self._epoch * self.course.batches_per_epoch + first)
        assert gather.schedule
        engine.write(gather.schedule, table)
        if gather.warps and warps is not None:
            engine.write(gather.warps, warps)

    def _losses(self, batches: int) -> Array:
        # Along a short axis, einsum is faster than sum.
        sums: Array = np.einsum("ij->i", self.engine.read(self.plan.results, batches), dtype=float)
        return sums


def _step_sums(of_batches: Array, accumulate: int) -> Array:
    if accumulate == 1:
        return of_batches
    return np.bincount(np.arange(len(of_batches)) // accumulate, of_batches)
