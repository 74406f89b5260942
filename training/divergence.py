"""Notices that a run has diverged, before it can replace a good model."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf, isfinite

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.errors import DivergedError
from trainnet.data.samples import Scalers
from trainnet.models.forward import Forward
from trainnet.models.scoring.scores import Scorer, Scores, loss_unit
from trainnet.training.batches import epoch_order
from trainnet.training.checkpoint import TrainerState
from trainnet.training.stepper import Chunk, Stepper

_LIMIT_FACTOR = 1000  # times the loss of an untrained network
_STEPS_TO_DIVERGE = 3  # in a row, since a single high loss may come from an outlier


class DivergenceCheck:
    """Raises DivergedError when a check fails. Its state is in `progress`, so it is saved."""

    def __init__(self, stepper: Stepper, scalers: Scalers, progress: TrainerState) -> None:
        self.stepper = stepper
        self.scalers = scalers
        self.progress = progress
        self.config = stepper.config

    def check_chunk(self, chunk: Chunk) -> None:
        """Stop when the loss is not finite, or stays far above where it began."""
        progress = self.progress
        losses: Array = chunk.loss_sums / np.maximum(chunk.target_counts, 1)
        if progress.loss_limit is None:
            targets = self.stepper.samples.targets
            largest = 1.0 if self.config.loss.for_classes else float(np.nanmax(np.abs(targets)))
            progress.loss_limit = _LIMIT_FACTOR * max(float(losses[0]), largest**2, 1)
        worst = losses.max()
        if isfinite(worst) and worst <= progress.loss_limit:
            progress.steps_over_limit = 0
            return
        is_fine = np.isfinite(losses) & (losses <= progress.loss_limit)
        for offset, loss in enumerate(losses):
            step = progress.step + offset + 1
            progress.steps_over_limit = 0 if is_fine[offset] else progress.steps_over_limit + 1
            needed = _STEPS_TO_DIVERGE if isfinite(loss) else 1
            if progress.steps_over_limit >= needed:
                raise self._diverged(step, f"the loss is {loss:.3g}")

    def check_end(self, scores: Scores | None) -> None:
        """Check the run's last updates, which no later step's loss can expose.

        If there is any doubt, this scores the first batch again, since the limit came from it.
        """
        progress = self.progress
        run_length = self.stepper.run_length
        samples = self.stepper.samples
        unit = loss_unit(self.config.loss, self.scalers)
        limit = (progress.loss_limit or inf) * unit
        is_in_doubt = progress.steps_over_limit or run_length.steps <= _STEPS_TO_DIVERGE
        if is_in_doubt or (scores and not scores["loss"] <= limit):
            first = epoch_order(self.config, run_length, samples.ids, 0)[0]
            samples = replace(samples, ids=first[first >= 0])
            engine = self.stepper.engine
            forward = Forward(engine, self.config, samples.raw_data, run_length.batch)
            loss = Scorer(forward, self.scalers, samples).score(only="loss")["loss"]
            if not loss <= limit:
                raise self._diverged(progress.step, f"the loss is {loss / unit:.3g}")

    def check_weights(self, weights: Iterable[Array]) -> None:
        if not all(np.isfinite(values).all() for values in weights):
            raise self._diverged(self.progress.step, "the weights are no longer finite")

    def _diverged(self, step: int, symptom: str) -> DivergedError:
        rate = self.config.solver.learning_rate or 0
        advice = f"lower the learning rate from {rate:g}, or set `solver.clip_norm: 1`"
        if self.config.data and self.config.data.normalize == "none":
            advice += ", or let `data.normalize` scale the data"
        return DivergedError(f"training diverged at step {step}: {symptom}", help=advice)
