"""What an ensemble costs: `trainnet train --members N` beside JAX's vmap of N, or beside one.

    python -m benchmarks.members --backend cuda
    python -m benchmarks.members --members 8 --beside one seed-bilstm

trainnet's runs are whole commands on a file of noise, with a full kernel cache. An ensemble's
time for a step includes placing its members, shuffling, scoring each and all but its last save.
JAX has only the steps, compiled in advance, on one batch for each member that is already in place.
"""

import argparse
import json
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import yaml

from benchmarks.children import run_python
from benchmarks.steps import contenders, path_of, read_job, seconds_for

WORKLOADS = ["seed-bilstm", "seed-conv", "forecast", "lenet"]
MOST_SAMPLES = 100_000
MOST_VALUES = 1 << 24  # of all inputs
JAX_ROUNDS = 3
JAX_SECONDS = 0.1  # for a round, at least


def write_job(workload, folder):
    """Write the workload's config with a file of noise as its data, and return the config."""
    config = read_job(workload).config
    samples = min(MOST_SAMPLES, MOST_VALUES // config.input.size)
    random = np.random.default_rng(0)
    x = random.standard_normal((samples, *config.input.axes), np.float32)
    if config.loss.for_classes:
        y = random.integers(config.output.channels, size=samples)
    else:
        y = random.standard_normal((samples, config.target_size), np.float32)
    path = Path(folder, f"{Path(workload).stem}.yaml")
    np.savez(path.with_suffix(".npz"), x=x, y=y)
    document = yaml.safe_load(path_of(workload).read_text(encoding="utf-8"))
    document["data"] = {"source": "arrays", "path": path.with_suffix(".npz").name}
    path.write_text(yaml.safe_dump(document), encoding="utf-8")
    return path


def train(config, backend, *options):
    """Run `trainnet train`, and return its result and the seconds of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        command = "-m", "trainnet", "train", config, "--backend", backend, "--json"
        finished = run_python(*command, *options, folder=folder)
    return json.loads(finished.output), finished.seconds


def time_trainnet(config, members, options):
    """Return the microseconds for a step of all members, and the seconds of the whole command."""
    size = "--members", members, "--epochs", options.epochs
    result, seconds = train(config, options.backend, *size)
    return result["train_seconds"] / result["steps"] * 1e6, seconds


def compile_jax(workload, options):
    """Return a function for each way in which JAX can run the steps of all members."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["JAX_PLATFORMS"] = "cuda" if options.backend == "cuda" else "cpu"
    from benchmarks import peer_jax

    config = read_job(workload).config
    device = os.environ["JAX_PLATFORMS"]

    def compiled(variant):
        run = peer_jax.build(config, device, None, variant, False, options.members)
        run(1)
        return run

    names = contenders(config, options.backend, "float32")
    variants = [name for name in names if name.startswith("jax")]
    with ThreadPoolExecutor(len(variants)) as pool:
        return dict(zip(variants, pool.map(compiled, variants), strict=True))


def microseconds(run):
    calls = 1
    while seconds_for(run, calls) < JAX_SECONDS:
        calls *= 2
    seconds = statistics.median(seconds_for(run, calls) for _ in range(JAX_ROUNDS))
    return seconds / calls / run.steps_per_call * 1e6


def report(config, peers, options):
    step, seconds = time_trainnet(config, options.members, options)
    print(f"{config.stem}, {options.members} members, us a step")
    print(f"  {'trainnet':<20}{step:10,.1f}  (the command: {seconds:.1f} s)")
    if options.beside == "one":
        own_step, own_seconds = time_trainnet(config, 1, options)
        print(f"  {'one network':<20}{own_step:10,.1f}  (the command: {own_seconds:.1f} s)")
        print(f"  the members' command takes {seconds / own_seconds:.1f}x as long")
    for name, run in peers.items():
        micros = microseconds(run)
        print(f"  {name:<20}{micros:10,.1f}{micros / step:6.1f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help="names or YAML files")
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    parser.add_argument("--members", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--beside", choices=["jax", "one"], default="jax")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:

        def prepare(workload):
            config = write_job(workload, folder)
            train(config, options.backend, "--members", 2, "--set", "train.max_steps=4")
            return config, compile_jax(workload, options) if options.beside == "jax" else {}

        with ThreadPoolExecutor(len(options.workloads)) as pool:
            prepared = list(pool.map(prepare, options.workloads))
        for config, peers in prepared:
            report(config, peers, options)


if __name__ == "__main__":
    main()
