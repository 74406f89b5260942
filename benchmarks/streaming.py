"""Microseconds per training step on a GPU, with the data resident and streamed from the host.

    python -m benchmarks.streaming [X.yaml] [--gigabytes 2] [--precision auto]

The data is noise, as bytes and as floats. Streaming is brought about as it is for users: the GPU's
memory is filled until the data no longer fits. Both ways must end with the same weights.
"""

import argparse
import gc
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

from trainnet.data.raw_data import RawData
from trainnet.data.scaling import Scaler
from trainnet.models.devices import open_backend
from trainnet.models.engine import Engine
from trainnet.models.forward import source_layout
from trainnet.models.streaming import HostArrays
from trainnet.netcfg.parsing.overrides import Override
from trainnet.network.plan import training_plan
from trainnet.training.job import read_job
from trainnet.training.stepper import Stepper
from trainnet.workflows.timing import random_samples

PHOTO = Path(__file__).parent / "large" / "photo-224.yaml"
CHUNK_SECONDS = 0.1  # as in training
CHUNKS = 15


def noise(config, gigabytes, dtype):
    """Return that much data. It repeats a few batches of noise, which are quicker to make."""
    few = random_samples(config, config.train.batch_size)
    x = few.raw_data.inputs
    x = (x * 64 + 128).astype(dtype) if dtype == "uint8" else x
    ids = np.arange(int(gigabytes * 1e9) // x[0].nbytes, dtype=np.int32)
    raw_data = RawData.of("noise", x[ids % len(x)], few.targets[ids % len(x)])
    return replace(few, raw_data=raw_data, ids=ids, targets=raw_data.targets)


def trained(backend, config, samples, streams, chunk=None):
    """Return the microseconds of a step, the steps in a chunk, and the last weights."""
    raw_data = samples.raw_data
    plan = training_plan(config, config.train.batch_size, source_layout(config, raw_data))
    channels = config.input.channels
    scaler = Scaler.identity(channels)
    if raw_data.dtype == "uint8":
        scaler = replace(scaler, center=(128,) * channels, spread=(64,) * channels)
    engine = Engine(backend, scaler)
    gc.collect()  # frees the buffers of the training before
    room = 2 * plan.nbytes + raw_data.nbytes // 2
    ballast = backend.allocate(backend.free_memory() - room, "uint8") if streams else None
    stepper = Stepper(engine, config, plan, samples)
    assert isinstance(stepper.sources, HostArrays) == bool(ballast)
    engine.load(plan.parameters, {p.name: p.initial(0) for p in plan.parameters})
    step = len(stepper.run(0, 4).loss_sums)
    began = perf_counter()
    step += len(stepper.run(step, 4).loss_sums)
    chunk = chunk or max(round(4 * CHUNK_SECONDS / (perf_counter() - began)), 1)
    first = step
    began = perf_counter()
    for _ in range(CHUNKS):
        step += len(stepper.run(step, chunk).loss_sums)
    return (perf_counter() - began) / (step - first) * 1e6, chunk, engine.state(plan.parameters)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config", nargs="?", type=Path, default=PHOTO)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    settings = {"train.precision": options.precision, "train.epochs": "100000"}
    config = read_job(options.config, [Override(*item) for item in settings.items()]).config
    backend = open_backend("cuda")
    print(f"{options.config.stem}, {options.precision}, on {backend.describe()}")
    print("| data | resident | streamed | slower by |\n| --- | ---: | ---: | ---: |")
    for dtype in ("uint8", "float32"):
        samples = noise(config, options.gigabytes, dtype)
        resident, chunk, expected = trained(backend, config, samples, streams=False)
        streamed, _, weights = trained(backend, config, samples, streams=True, chunk=chunk)
        print(f"| {dtype} | {resident:,.0f} | {streamed:,.0f} | {streamed / resident - 1:.1%} |")
        for name, values in expected.items():
            assert np.isfinite(values).all(), f"{name} diverged"
            assert values.tobytes() == weights[name].tobytes(), f"{name} differs"


if __name__ == "__main__":
    main()
