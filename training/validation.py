"""Scores the weights at the end of an epoch, at once or while the next epoch trains."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import inf
from time import perf_counter

from trainnet.backends.interface import Array
from trainnet.backends.ops import Tensor
from trainnet.data.samples import Samples, Scalers
from trainnet.models.engine import Engine
from trainnet.models.forward import Forward
from trainnet.models.scoring.scores import Scorer, Scores, wide_batch
from trainnet.training.calibration import calibrated
from trainnet.training.stepper import Stepper

_MAX_DEFERRED_STEPS = 20_000  # a longer epoch is never a single chunk


class Validation:
    """Scores the validation split. An epoch gets only the monitored score and the quick ones.

    Deferred scoring takes one of two forms. If training leaves some cores idle, they get a copy of
    the weights and do all of the work. A GPU computes the outputs at once, and the host sums them
    later.
    """

    def __init__(
        self, stepper: Stepper, scalers: Scalers, samples: Samples, tensors: Sequence[Tensor]
    ) -> None:
        config = stepper.config
        engine = stepper.engine
        self.tensors = tensors
        self.can_defer = (
            stepper.overlaps and stepper.run_length.steps_per_epoch <= _MAX_DEFERRED_STEPS
        )
        self.seconds = inf  # that `score_now` last took
        spare = engine.backend.left_by(stepper.program) if self.can_defer else None
        self.spare_engine = Engine(spare, engine.scaler, engine.seed) if spare else None
        batch = wide_batch(stepper.plan, len(samples), engine.backend)
        is_averaged = config.solver.average is not None
        forward = Forward(self.spare_engine or engine, config, samples.raw_data, batch, is_averaged)
        self.scorer = Scorer(forward, scalers, samples)
        self._score = partial(self.scorer.score, only=config.train.monitor)
        self.engine = engine

    def score_now(self) -> Scores:
        began = perf_counter()
        if self.spare_engine:
            scores = self.score_later(self.engine.read_together(self.tensors))()
        else:
            scores = self._score()
        self.seconds = perf_counter() - began
        return scores

    def score_later(self, weights: Sequence[Array]) -> Callable[[], Scores]:
        """Return a function that scores the present `weights`, even after more training."""
        if not self.spare_engine:
            return cache(partial(self._score, list(self.scorer.outputs())))
        self._load(weights)
        return cache(self._score)

    def score_in_full(self, weights: Sequence[Array]) -> Scores:
        """Return every score of `weights`, which may overwrite those that are being trained."""
        self._load(weights)
        return self.scorer.score()

    def calibrate(self, weights: Sequence[Array]) -> Scalers:
        """Fit the band to `weights`, for `score_in_full`. It may overwrite those being trained."""
        self._load(weights)
        self.scorer = self.scorer.with_scalers(calibrated(self.scorer))
        return self.scorer.scalers

    def _load(self, weights: Sequence[Array]) -> None:
        for tensor, values in zip(self.tensors, weights, strict=True):
            (self.spare_engine or self.engine).write(tensor, values)
