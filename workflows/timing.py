"""How long a training step takes, as a whole and layer by layer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import median
from time import perf_counter

import numpy as np

from trainnet.backends import hashing
from trainnet.backends.interface import Backend
from trainnet.data.raw_data import RawData
from trainnet.data.samples import Samples, fit_scalers, split_samples
from trainnet.data.scaling import Scaler
from trainnet.models.engine import Engine
from trainnet.netcfg.config import Config
from trainnet.netcfg.layers.base import leaves
from trainnet.training.job import Job
from trainnet.training.stepper import Stepper

_RANDOM_VALUES = 1 << 22
_ROUNDS = 5


@dataclass(frozen=True)
class LayerTime:
    name: str
    type: str
    forward_us: float
    backward_us: float


def random_samples(config: Config, batch: int) -> Samples:
    """Whole batches of noise, in the shapes that the network takes and gives."""
    count = batch * min(max(_RANDOM_VALUES // (batch * config.input.size), 1), 4096)
    steps, width = config.output.steps or 1, config.output.step_size
    inputs = (hashing.uniform(0, count * config.input.size) - 0.5) * 12**0.5
    if config.loss.for_classes:
        values, targets = 1, (hashing.draws(1, count * steps) % width).astype(np.int32)
    else:
        values = config.target_size
        targets = hashing.uniform(1, count * steps * values).astype(np.float32)
    targets = targets.reshape(count, -1)
    raw_data = RawData.of("noise", inputs.astype(np.float32).reshape(count, -1), targets)
    ids = np.arange(count, dtype=np.int32)
    return Samples(raw_data=raw_data, ids=ids, targets=targets, steps=steps, values=values)


class StepTimer:
    """A run that never ends and saves nothing."""

    def __init__(self, job: Job, backend: Backend) -> None:
        endless = job.config.train.model_copy(update={"epochs": None, "max_steps": 2**31})
        self.config = config = replace(job.config, train=endless)
        if job.dataset:
            scalers = fit_scalers(job.dataset, config)
            scaler, samples = scalers.inputs, split_samples(job.dataset, config, scalers)["train"]
        else:
            scaler = Scaler.identity(config.input.channels)
            samples = random_samples(config, job.plan.batch)
        self.plan, self.engine = job.plan, Engine(backend, scaler, config.train.seed)
        self.stepper = Stepper(self.engine, config, job.plan, samples)
        state = {p.name: p.initial(config.train.seed) for p in job.plan.parameters}
        self.engine.load(job.plan.parameters, state)
        self.step = 0

    def train(self, steps: int) -> None:
        """Real steps, with the shuffling and the host's work between stretches."""
        stop = self.step + steps
        while self.step < stop:
            self.step += len(self.stepper.run(self.step, stop - self.step).loss_sums)

    def layers(self, seconds_each: float = 0.02) -> list[LayerTime]:
        """Each layer's ops, repeated on their own."""
        self.train(1)
        self.engine.feed(self.plan, self.stepper.samples.ids[: self.plan.batch])
        kinds = {layer.name: layer.spec.type for layer in leaves(self.config.layers)}
        kinds = {".data": "data", **kinds, ".loss": self.config.loss.type}
        kinds[".solver"] = self.config.solver.type
        times = {(name, backward): 0.0 for name in kinds for backward in (False, True)}
        precision, batches = self.config.train.precision, self.config.solver.accumulate
        fused = self.engine.backend.fused(self.plan.ops)
        for key, ops in groupby(fused, lambda op: (op.layer, op.backward)):
            program = self.engine.compile(list(ops), self.stepper.sources, precision)
            times[key] += microseconds(program.run, seconds_each) * batches
        return [
            LayerTime(name.lstrip("."), kind, times[name, False], times[name, True])
            for name, kind in kinds.items()
        ]


def microseconds(run: Callable[[int], None], seconds: float) -> float:
    """The median time of one repeat, from rounds that take about `seconds` together."""

    def timed(repeats: int) -> float:
        began = perf_counter()
        run(repeats)
        return perf_counter() - began

    repeats = 1
    while timed(repeats) < seconds / _ROUNDS / 2:
        repeats *= 2
    return median(timed(repeats) for _ in range(_ROUNDS)) / repeats * 1e6
