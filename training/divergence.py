"""Notices a run that has blown up, before it can replace a good model."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf, isfinite

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.errors import DivergedError
from trainnet.data.samples import Scalers
from trainnet.models.scoring.scores import Scorer, Scores, loss_unit
from trainnet.training.batches import epoch_order
from trainnet.training.checkpoint import TrainerState
from trainnet.training.stepper import Chunk, Stepper

_EXPLOSION = 1000  # times the loss of an untrained network
_EXPLODED_STEPS = 3  # in a row; one may be an outlier's


class DivergenceCheck:
    """Each check raises DivergedError. What it remembers is in `progress`."""

    def __init__(self, stepper: Stepper, scalers: Scalers, progress: TrainerState) -> None:
        self.stepper, self.scalers, self.progress = stepper, scalers, progress
        self.config = stepper.config

    def check_chunk(self, chunk: Chunk) -> None:
        """Stop when the loss is not finite, or stays far above where it began."""
        progress = self.progress
        losses: Array = chunk.loss_sums / np.maximum(chunk.target_counts, 1)
        if progress.loss_limit is None:
            targets = self.stepper.samples.targets
            reach = 1.0 if self.config.loss.for_classes else float(np.nanmax(np.abs(targets)))
            progress.loss_limit = _EXPLOSION * max(float(losses[0]), reach**2, 1)
        if isfinite(worst := losses.max()) and worst <= progress.loss_limit:
            progress.steps_over_limit = 0
            return
        is_fine = np.isfinite(losses) & (losses <= progress.loss_limit)
        for offset, loss in enumerate(losses):
            step = progress.step + offset + 1
            progress.steps_over_limit = 0 if is_fine[offset] else progress.steps_over_limit + 1
            needed = _EXPLODED_STEPS if isfinite(loss) else 1
            if progress.steps_over_limit >= needed:
                raise self._diverged(step, f"the loss is {loss:.3g}")

    def check_end(self, scores: Scores | None) -> None:
        """No step follows the last updates to show what they did. When in doubt, score the batch
        that the limit came from."""
        progress, unit = self.progress, loss_unit(self.config.loss, self.scalers)
        run_length, engine, samples = (
            self.stepper.run_length,
            self.stepper.engine,
            self.stepper.samples,
        )
        limit = (progress.loss_limit or inf) * unit
        is_in_doubt = progress.steps_over_limit or run_length.steps <= _EXPLODED_STEPS
        if is_in_doubt or (scores and not scores["loss"] <= limit):
            first = epoch_order(self.config, run_length, samples.ids, 0)[0]
            samples = replace(samples, ids=first[first >= 0])
            loss = Scorer(engine, self.config, self.scalers, samples, run_length.batch).score()[
                "loss"
            ]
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
