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
    def __init__(self, engine: Engine, config: Config, plan: Plan, samples: Samples) -> None:
        self.engine, self.config, self.plan, self.samples = engine, config, plan, samples
        self.course = Course.of(config, len(samples), plan.batch)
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
            losses[rows] = self._run_feed(order[rows], table[rows], first_batch + start)
        return Stretch(np.bincount(step_of, losses), step_counts, int(is_real.sum()))

    def _run_feed(self, order: Array, table: Array, first_batch: int) -> Array:
        engine, plan, config = self.engine, self.plan, self.config
        engine.feed(plan, order, self._epoch * self.course.batches_per_epoch + first_batch)
        assert plan.gather.schedule
        engine.write(plan.gather.schedule, table)
        if config.augment and plan.gather.warps:
            key = hashing.key_of(config.train.seed, "augment", self._epoch)
            start = first_batch * plan.batch
            drawn = warps(config.augment, config.input.dims, key, start, order.size)
            engine.write(plan.gather.warps, drawn)
        self.program.run(len(order))
        with np.errstate(invalid="ignore"):
            sums: Array = engine.read(plan.results, len(order)).sum(1, dtype=np.float64)
        return sums
