"""Scores the weights at an epoch's end, in a way that lets the next epoch start first."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import inf
from time import perf_counter

from trainnet.backends.interface import Array
from trainnet.backends.ops import Tensor
from trainnet.data.samples import Samples, Scalers
from trainnet.models.engine import Engine
from trainnet.models.scoring.scores import Scorer, Scores, wide_batch
from trainnet.training.stepper import Stepper

_MOST_STEPS = 20_000  # an epoch of more is never a single stretch


class Validation:
    """Cores that training leaves idle get a copy of the weights, and do all of the work. A GPU
    gives the outputs at once, and leaves their sums to the host."""

    def __init__(
        self, stepper: Stepper, scalers: Scalers, samples: Samples, tensors: Sequence[Tensor]
    ) -> None:
        config, engine, self.tensors = stepper.config, stepper.engine, tensors
        self.may_wait = stepper.overlaps and stepper.run_length.steps_per_epoch <= _MOST_STEPS
        self.seconds = inf  # that `now` last took
        spare = engine.backend.left_by(stepper.program) if self.may_wait else None
        self.copy = Engine(spare, engine.scaler, engine.seed) if spare else None
        batch = wide_batch(stepper.plan, len(samples), engine.backend)
        is_averaged = config.solver.average is not None
        self.scorer = Scorer(self.copy or engine, config, scalers, samples, batch, is_averaged)
        self.engine = engine

    def now(self) -> Scores:
        began = perf_counter()
        if self.copy:
            scores = self.later(self.engine.read_together(self.tensors))()
        else:
            scores = self.scorer.score()
        self.seconds = perf_counter() - began
        return scores

    def later(self, weights: Sequence[Array]) -> Callable[[], Scores]:
        """`weights` are the present ones. The result gives their scores, whatever trains on."""
        if not self.copy:
            return cache(partial(self.scorer.score, list(self.scorer.outputs())))
        for tensor, values in zip(self.tensors, weights, strict=True):
            self.copy.write(tensor, values)
        return cache(self.scorer.score)
