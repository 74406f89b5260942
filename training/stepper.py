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

    def run(self, first_step: int, steps: int) -> Stretch:
        """Up to `steps` steps from `first_step`; fewer where the epoch or the run ends."""
        course, accumulate = self.course, self.config.solver.accumulate
        epoch, within = divmod(first_step, course.steps_per_epoch)
        steps = min(steps, course.steps_per_epoch - within, course.steps - first_step)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = epoch_order(self.config, course, self.samples.ids, epoch)
        first_batch = within * accumulate
        order = self._order[first_batch : first_batch + steps * accumulate]
        is_real = order >= 0
        counts = (self.samples.target_counts(order.ravel()).reshape(order.shape) * is_real).sum(1)
        step_of = np.arange(len(order)) // accumulate
        step_counts = np.bincount(step_of, counts)
        table = schedules.controls(self.config.solver, first_step + step_of, course.steps)
        table[:, Control.LOSS_SCALE] = 1 / np.maximum(step_counts, 1)[step_of]
        table[1:, Control.CONTINUES] = step_of[1:] == step_of[:-1]
        table[:, Control.APPLIES] = np.append(1 - table[1:, Control.CONTINUES], 1)
        losses = np.empty(len(order))
        for start in range(0, len(order), self.plan.feed_rows):
            rows = slice(start, start + self.plan.feed_rows)
            drawn = self._warps(first_batch + start, len(order[rows]))
            losses[rows] = self._run_feed(order[rows], table[rows], drawn, first_batch + start)
        return Stretch(np.bincount(step_of, losses), step_counts, int(is_real.sum()))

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
        with np.errstate(invalid="ignore"):
            sums: Array = self.engine.read(self.plan.results, batches).sum(1, dtype=np.float64)
        return sums
