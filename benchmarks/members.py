"""What an ensemble costs: `trainnet train --members N` beside one network, and beside JAX's vmap.

    python -m benchmarks.members --backend cuda
    python -m benchmarks.members --members 8 --skip-jax seed-bilstm

trainnet's runs are whole commands on a file of noise, with a full kernel cache. An ensemble's
time for a step includes placing its members, shuffling, validation, the test split and its saves.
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


def time_trainnet(config, options):
    """Return the seconds of the commands for one member and for all, and their us a step."""
    figures = {}
    for members in (1, options.members):
        result, seconds = train(
            config, options.backend, "--members", members, "--epochs", options.epochs
        )
        figures[members] = seconds, result["train_seconds"] / result["steps"] * 1e6
    return figures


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


def report(workload, figures, peers, members):
    one_seconds, one_step = figures[1]
    seconds, step = figures[members]
    print(f"{workload:<28}{'us a step':>12}{'command':>10}")
    print(f"  {'trainnet, 1 member':<26}{one_step:12,.1f}{one_seconds:8.1f} s")
    ratios = f"{step / one_step:.1f}x and {seconds / one_seconds:.1f}x those of one"
    print(f"  {f'trainnet, {members} members':<26}{step:12,.1f}{seconds:8.1f} s  {ratios}")
    for name, run in peers.items():
        micros = microseconds(run)
        print(f"  {name:<26}{micros:12,.1f}{'':10}  {micros / step:.1f}x trainnet's", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help="names or YAML files")
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    parser.add_argument("--members", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--skip-jax", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:

        def prepare(workload):
            config = write_job(workload, folder)
            train(config, options.backend, "--members", 2, "--set", "train.max_steps=4")
            return config, {} if options.skip_jax else compile_jax(workload, options)

        with ThreadPoolExecutor(len(options.workloads)) as pool:
            prepared = list(pool.map(prepare, options.workloads))
        for workload, (config, peers) in zip(options.workloads, prepared, strict=True):
            report(workload, time_trainnet(config, options), peers, options.members)


if __name__ == "__main__":
    main()
