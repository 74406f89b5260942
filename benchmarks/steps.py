"""Microseconds per training step: trainnet beside PyTorch and JAX, in one run.

    python -m benchmarks.steps --backend native seed-conv seed-bilstm
    python -m benchmarks.steps --backend cuda large

On a CPU each contender has a process of its own, so that no thread pool or allocator meets another.
On a GPU each framework has a few, which compile all networks side by side before any is timed.
The contenders take turns, round after round, and each one's median is reported. A contender that
does not run fails the benchmark, unless `--skip` leaves it out.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import sys
import time
import traceback
from collections import defaultdict
from importlib import import_module
from pathlib import Path

WORKLOADS = Path(__file__).with_name("workloads")
NEIGHBOURS = Path(__file__).with_name("neighbours")
LARGE = Path(__file__).with_name("large")
SETS = {"small": WORKLOADS, "neighbours": NEIGHBOURS, "large": LARGE}
CONFIGS = Path(__file__).parents[1] / "configs"
# The peer in JAX cannot build these.
SHIPPED = ["resnet18", "mobilenet", "inception-time", "tcn", "patch-transformer", "autoencoder"]
WIDTHS = [f"{cell}-{width}" for cell in ("lstm", "gru") for width in (32, 64, 128, 256, 512)]
# A peer that has never come within this factor of another sits out: after three rounds, or after
# one if each of its steps takes seconds.
HOPELESS = 3


def names_in(folder):
    return sorted(path.stem for path in folder.glob("*.yaml"))


def path_of(workload):
    if workload.endswith(".yaml"):
        return Path(workload)
    if workload in SHIPPED:
        return CONFIGS / f"{workload}.yaml"
    folder = next((folder for folder in SETS.values() if workload in names_in(folder)), WORKLOADS)
    return folder / f"{workload}.yaml"


def expanded(names):
    """Replace the name of each set by those of its workloads."""
    sets = {name: names_in(folder) for name, folder in SETS.items()} | {"shipped": SHIPPED}
    return [each for name in names for each in sets.get(name, [name])]


def contenders(config, backend, precision):
    from trainnet.netcfg.layers.base import leaves

    kinds = {layer.spec.type for layer in leaves(config.layers)}
    torch = ["graph", "graph compiled"] if backend == "cuda" else ["eager", "compiled"]
    if len(config.input.dims) == 3 or (config.input.is_vector_sequence and "convolution" in kinds):
        torch += [f"{variant} channels-last" for variant in torch]
    jax = [] if config.name in SHIPPED else ["jit", "scan"]
    if "rnn" in kinds:
        jax += [f"{variant} unrolled" for variant in jax]
    peers = [*(f"torch {name}" for name in torch), *(f"jax {name}" for name in jax)]
    own = ["trainnet"]
    if backend == "cuda" and precision == "auto":
        own.append("trainnet bfloat16")
        peers += [f"{name} bfloat16" for name in peers]
    floors = ["multiplies", "memory"]
    if backend == "cuda":
        floors.append("chain")
    return [*own, *peers, *(f"floor {name}" for name in floors)]


def read_job(workload, precision="auto"):
    from trainnet.netcfg.parsing.overrides import Override
    from trainnet.training import job

    path = path_of(workload)
    settings = {"train.precision": precision}
    if re.fullmatch(r"(lstm|gru)-\d+", workload) and not path.exists():
        path = WORKLOADS.with_name("recurrent.yaml")
        cell, width = workload.split("-")
        settings |= {"layers.rnn.rnn_type": cell, "layers.rnn.hidden_size": width}
    return job.read_job(path, [Override(*item) for item in settings.items()])


def build(workload, name, options):
    """Return a function that runs a contender's steps. Only that contender is imported."""
    job = read_job(workload, "bfloat16" if name == "trainnet bfloat16" else options.precision)
    if name.startswith("trainnet"):
        from trainnet.models.devices import open_backend
        from trainnet.workflows.timing import StepTimer

        return StepTimer(job, open_backend(options.backend, threads=options.threads)).train
    if name.startswith("floor") and options.backend == "cuda":
        return import_module("benchmarks.gpu_floors").build(job.plan, options.precision, name)
    if name.startswith("floor"):
        return import_module("benchmarks.floors").build(job.plan, options.threads, name)
    peer = import_module(f"benchmarks.peer_{name.split()[0]}")
    device = "cuda" if options.backend == "cuda" else "cpu"
    return peer.build(job.config, device, options.threads, name, options.precision == "float32")


def seconds_for(run, calls):
    began = time.perf_counter()
    run(calls)
    return time.perf_counter() - began


def serve(pipe, entries, options):
    """Build each (workload, contender), and then time a round of one whenever it is asked for."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["JAX_PLATFORMS"] = "cuda" if options.backend == "cuda" else "cpu"
    if hasattr(os, "sched_setaffinity"):  # JAX sizes its pool by this alone
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    runs = {}
    calls = dict.fromkeys(entries, 1)
    for entry in entries:
        began = time.perf_counter()
        try:
            run = build(*entry, options)
            run(1)
            runs[entry] = run
            print(*entry, f"is ready after {time.perf_counter() - began:.0f} s", file=sys.stderr)
        except Exception:
            print(*entry, "did not run:", traceback.format_exc(limit=-2), file=sys.stderr)
    pipe.send(list(runs))
    for entry in iter(pipe.recv, None):
        seconds = seconds_for(runs[entry], calls[entry])
        while seconds < options.seconds / 2:
            calls[entry] *= 2
            seconds = seconds_for(runs[entry], calls[entry])
        pipe.send(seconds / calls[entry] / getattr(runs[entry], "steps_per_call", 1) * 1e6)


def is_hopeless(name, rounds):
    peers = {
        peer: min(times)
        for peer, times in rounds.items()
        if times
        and peer.startswith(("torch", "jax"))
        and ("bfloat16" in peer) == ("bfloat16" in name)
    }
    had_chance = name in peers and (len(rounds[name]) >= 3 or peers[name] > 2e6)
    return had_chance and peers[name] > HOPELESS * min(peers.values())


def group_by_process(entries, options):
    """Divide the (workload, contender) entries into a list for each process."""
    if options.backend == "native":
        return [[entry] for entry in entries]
    frameworks = defaultdict(list)
    for workload, name in sorted(entries, key=lambda entry: entry[1]):
        frameworks[name.split()[0]].append((workload, name))
    groups = []
    for framework, own in frameworks.items():
        threads_each = 2 if framework in ("torch", "jax") else 8
        count = min(max(options.threads // threads_each, 1), len(own))
        groups += [own[first::count] for first in range(count)]
    return groups


def take_turns(workload, pipes, options):
    rounds = {name: [] for name in pipes}
    for _ in range(options.rounds):
        for name, pipe in pipes.items():
            if not is_hopeless(name, rounds):
                time.sleep(options.seconds / 10)  # the last contender's threads stop spinning
                pipe.send((workload, name))
                rounds[name].append(pipe.recv())
    return {name: statistics.median(times) for name, times in rounds.items()}


def measure(workloads, options):
    """Yield each workload, with its contenders' microseconds. Exit at the end if one failed."""
    entries = [
        (workload, name)
        for workload in workloads
        for name in contenders(read_job(workload).config, options.backend, options.precision)
        if not any(re.search(pattern, name) for pattern in options.skip)
    ]
    context = multiprocessing.get_context("spawn")
    servers = {}
    for group in group_by_process(entries, options):
        ours, theirs = context.Pipe()
        servers[ours] = context.Process(target=serve, args=(theirs, group, options))
        servers[ours].start()
        theirs.close()
    built = {entry: pipe for pipe in servers for entry in pipe.recv()}
    for workload in workloads:
        pipes = {
            entry[1]: built[entry] for entry in entries if entry in built and workload in entry
        }
        yield workload, take_turns(workload, pipes, options)
    for pipe in servers:
        pipe.send(None)
    for process in servers.values():
        process.join()
    if missing := [" ".join(entry) for entry in entries if entry not in built]:
        sys.exit(f"these contenders did not run: {', '.join(missing)}")


def main():
    from trainnet.common.machine import default_threads

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    sets = [*SETS, "shipped"]
    parser.add_argument("workloads", nargs="*", help=f"names, YAML files or sets: {sets}")
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--precision", choices=["auto", "float32"], default="auto")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.3, help="about this long a turn")
    parser.add_argument("--skip", action="append", default=[], help="a pattern of contenders")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    names = expanded(options.workloads or ["small", "neighbours"])
    if options.backend == "cuda":
        groups = [names if options.workloads else names + WIDTHS]
    else:
        groups = [[name] for name in names]
    results = {}
    for group in groups:
        for workload, times in measure(group, options):
            results[workload] = times
            print(f"{workload}, {options.backend}, us a step")
            first = next(iter(times.values()), None)
            for name, micros in times.items():
                print(f"  {name:46}{micros:12,.1f}{micros / first:8.2f}x", flush=True)
            if options.json:
                options.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
