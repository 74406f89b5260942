"""Runs one rank's part of each step: its shard, the sum of all gradients, and the update."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from trainnet.backends.interface import Array
from trainnet.backends.ops import Control
from trainnet.common.errors import InputError
from trainnet.data.samples import Samples
from trainnet.models.engine import Engine
from trainnet.models.forward import source_layout
from trainnet.netcfg.config import Config
from trainnet.network.plan import training_plan
from trainnet.network.shards import Shard
from trainnet.network.solver import state_roles
from trainnet.training.ranks.communicator import Communicator
from trainnet.training.ranks.summing import Route
from trainnet.training.stepper import Batches, Chunk, Stepper


class RankStepper(Stepper):
    """A stepper that trains one shard of each batch.

    Every rank must make the same calls, and each gets the losses of the whole batch.
    """

    route: Route  # set once every rank is ready

    def __init__(
        self,
        communicator: Communicator,
        engine: Engine,
        config: Config,
        batch: int,
        samples: Samples,
    ) -> None:
        norm = config.single_value_batch_norm
        if batch // communicator.size < 2 and norm:
            raise InputError(
                f"a batch of {batch} leaves some of {communicator.size} ranks under 2 samples, and "
                f"batch_norm `{norm.name}` cannot learn from one value per channel",
                help="use fewer ranks, or a larger `train.batch_size`",
                key="train.batch_size",
            )
        self.communicator = communicator
        self.shard = Shard.of(batch, communicator.rank, communicator.size)
        layout = source_layout(config, samples.raw_data)
        plan = training_plan(config, self.shard.rows, layout, self.shard)
        super().__init__(engine, config, plan, samples, batch)
        self.overlaps = False
        self.update = (
            engine.compile(plan.update, {}, config.train.precision) if plan.update else None
        )

    def run(self, first_step: int, steps: int) -> Chunk:
        if first_step // self.run_length.steps_per_epoch != self._epoch:
            self._copy_the_first_rank()
        return super().run(first_step, steps)

    def _copy_the_first_rank(self) -> None:
        """Take the first rank's weights and solver state.

        This is repeated each epoch, since different processors may round an update differently.
        """
        roles = state_roles(self.config.solver)
        for parameter in self.plan.parameters:
            solver_tensors = map(parameter.tensor, roles if parameter.is_trained else ())
            for tensor in (parameter.tensor(), *solver_tensors):
                values = self.engine.read(tensor)
                self.communicator.broadcast(values)
                self.engine.write(tensor, values)

    def _shard_of(self, whole: Array, filler: int) -> Array:
        """Cut this rank's rows out of `whole` [batches, batch, ...], and pad them with `filler`."""
        shard = self.shard
        own = np.full((len(whole), shard.rows, *whole.shape[2:]), filler, whole.dtype)
        own[:, : shard.count] = whole[:, shard.first : shard.first + shard.count]
        return own

    def _run_feed(self, batches: Batches, meanwhile: Callable[[], None]) -> Array:
        """Run the batches one by one, and sum the gradients before each update.

        `meanwhile` is never called, as the host is never idle. So no batches are prefetched, and
        `run` sees each epoch begin.
        """
        gradient = self.plan.gradient
        order = batches.order
        own = self._shard_of(order, -1)
        controls = batches.controls.copy()
        # Batch norm divides by its rows. So a rank without any takes one, at no weight.
        is_idle = own[:, 0] < 0
        own[is_idle, 0] = order[is_idle, 0]
        controls[is_idle, Control.LOSS_SCALE] = 0
        draws = None if batches.draws is None else self._shard_of(batches.draws, 0)
        self._feed(replace(batches, order=own, controls=controls, draws=draws))
        for ends_a_step in controls[:, Control.APPLIES].tolist():
            self.program.run()
            if ends_a_step and gradient and self.update:
                self.route.sum(self.engine.buffers[gradient.name])
                self.update.run()
        losses = np.where(is_idle, 0, self._losses(len(order)))
        self.communicator.sum(losses)
        return losses
