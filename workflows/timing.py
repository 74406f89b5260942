"""Times a training step, as a whole and layer by layer. `trainnet time` starts here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import median
from time import perf_counter

import numpy as np

from trainnet.backends import hashing
from trainnet.backends.interface import Backend
from trainnet.backends.ops import DATA_LAYER
from trainnet.data.raw_data import RawData
from trainnet.data.samples import Samples, fit_scalers, split_samples
from trainnet.data.scaling import Scaler
from trainnet.models.engine import Engine
from trainnet.netcfg.config import Config
from trainnet.netcfg.layers.base import listed_layers
from trainnet.training.bucket_stepper import stepper_for
from trainnet.training.job import Job

_RANDOM_VALUES = 1 << 22
_LEAST_BATCHES = 64  # in an epoch
_ROUNDS = 5


@dataclass(frozen=True)
class LayerTime:
    name: str
    type: str
    forward_us: float
    backward_us: float


@dataclass(frozen=True)
class StepTimes:
    us_per_step: float
    layers: list[LayerTime]


def time_step(job: Job, backend: Backend) -> StepTimes:
    timer = StepTimer(job, backend)
    return StepTimes(microseconds(timer.train, seconds=1), timer.layers())


def random_samples(config: Config, batch: int) -> Samples:
    """Make whole batches of noise, in the shapes that the network takes and gives."""
    count = batch * min(max(_RANDOM_VALUES // (batch * config.input.size), 1), 4096)
    steps = config.output.steps or 1
    inputs = (hashing.uniform(0, count * config.input.size) - 0.5) * 12**0.5
    if config.loss.for_classes:
        values = 1
        targets = (hashing.draws(1, count * steps) % config.output.step_size).astype(np.int32)
    else:
        values = config.target_size
        targets = hashing.uniform(1, count * steps * values).astype(np.float32)
    targets = targets.reshape(count, -1)
    raw_data = RawData.of("noise", inputs.astype(np.float32).reshape(count, -1), targets)
    # Large samples are few, so they repeat: each epoch's end costs a visit of the host.
    ids = np.arange(max(count, _LEAST_BATCHES * batch), dtype=np.int32) % count
    return Samples(
        raw_data=raw_data,
        ids=ids,
        targets=targets,
        steps=steps,
        values=values,
        class_weights=np.ones(config.output.step_size, np.float32),
    )


class StepTimer:
    """Trains a job without end, and saves nothing."""

    def __init__(self, job: Job, backend: Backend) -> None:
        endless = job.config.train.model_copy(update={"epochs": None, "max_steps": 2**31})
        config = replace(job.config, train=endless)
        if job.dataset:
            scalers = fit_scalers(job.dataset, config)
            scaler = scalers.inputs
            samples = split_samples(job.dataset, config, scalers)["train"]
        else:
            scaler = Scaler.identity(config.input.channels)
            samples = random_samples(config, job.plan.batch)
        self.config = config
        self.engine = Engine(backend, scaler, config.train.seed)
        self.stepper = stepper_for(self.engine, config, job.plans, samples)
        self.plan = job.plan
        state = {p.name: p.initial(config.train.seed) for p in job.plan.parameters}
        self.engine.load(job.plan.parameters, state)
        self.step = 0

    def train(self, steps: int) -> None:
        """Run real steps, with the shuffling and the host's work between chunks."""
        stop = self.step + steps
        while self.step < stop:
            self.step += len(self.stepper.run(self.step, stop - self.step).loss_sums)

    def layers(self, seconds_each: float = 0.02) -> list[LayerTime]:
        """Time each layer's ops, repeated on their own. Of several buckets, it takes the first."""
        self.train(1)
        samples = self.stepper.samples
        ids = samples.ids
        lengths = samples.raw_data.lengths
        if lengths is not None and self.config.input.shortest:
            fitting = np.flatnonzero(lengths <= self.plan.gather.x.shape[1])
            ids = np.resize(fitting, self.plan.batch).astype(np.int32)
        self.engine.feed(self.plan, ids[: self.plan.batch])
        kinds = {layer.name: layer.spec.type for layer in listed_layers(self.config.layers)}
        kinds = {DATA_LAYER: "data", **kinds, ".loss": self.config.loss.type}
        kinds[".solver"] = self.config.solver.type
        times = {(name, backward): 0.0 for name in kinds for backward in (False, True)}
        precision = self.config.train.precision
        batches = self.config.solver.accumulate
        fused = self.engine.backend.fused(self.plan.ops)
        for key, ops in groupby(fused, lambda op: (op.layer, op.backward)):
            program = self.engine.compile(list(ops), self.stepper.sources, precision)
            times[key] += microseconds(program.run, seconds_each) * batches
        return [
            LayerTime(name.lstrip("."), kind, times[name, False], times[name, True])
            for name, kind in kinds.items()
        ]


def microseconds(run: Callable[[int], None], seconds: float) -> float:
    """Return the median time of one repeat, from rounds that take about `seconds` together."""

    def timed(repeats: int) -> float:
        began = perf_counter()
        run(repeats)
        return perf_counter() - began

    repeats = 1
    while timed(repeats) < seconds / _ROUNDS / 2:
        repeats *= 2
    return median(timed(repeats) for _ in range(_ROUNDS)) / repeats * 1e6
