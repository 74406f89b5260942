"""Microseconds per training step: trainnet beside PyTorch and JAX, in one run.

    python benchmarks/steps.py --backend native seed-conv seed-bilstm

Each contender has a process of its own, so that no thread pool or allocator meets another. They
take turns, round after round, and each one's median is reported.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import time
from pathlib import Path

WORKLOADS = Path(__file__).with_name("workloads")
NEIGHBOURS = Path(__file__).with_name("neighbours")
# A peer that has never come within this factor of another sits out: after three rounds, or after
# one if each of its steps takes seconds.
HOPELESS = 3


def names_in(folder):
    return sorted(path.stem for path in folder.glob("*.yaml"))


def path_of(workload):
    if workload.endswith(".yaml"):
        return Path(workload)
    return (NEIGHBOURS if workload in names_in(NEIGHBOURS) else WORKLOADS) / f"{workload}.yaml"


def contenders(config, backend):
    has_rnn = any(layer.spec.type == "rnn" for layer in config.layers)
    torch = ["graph", "graph compiled"] if backend == "cuda" else ["eager", "compiled"]
    if len(config.input.dims) == 3:
        torch += [f"{variant} channels-last" for variant in torch]
    jax = ["jit", "scan"]
    if has_rnn:
        jax += [f"{variant} unrolled" for variant in jax]
    peers = [*(f"torch {name}" for name in torch), *(f"jax {name}" for name in jax)]
    return ["trainnet", *peers, *["floor multiplies", "floor memory"] * (backend == "native")]


def read_job(workload, options):
    from trainnet.netcfg.overrides import Override
    from trainnet.training import job

    return job.read_job(path_of(workload), [Override("train.precision", options.precision)])


def serve(pipe, workload, name, options):
    """Builds one contender, then times a round whenever it is asked to."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["JAX_PLATFORMS"] = "cuda" if options.backend == "cuda" else "cpu"
    if hasattr(os, "sched_setaffinity"):  # JAX sizes its pool by this alone
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    job = read_job(workload, options)
    if name == "trainnet":
        from trainnet.training.devices import open_backend
        from trainnet.training.timing import StepTimer

        run = StepTimer(job, open_backend(options.backend, threads=options.threads)).train
    elif name.startswith("floor"):
        run = __import__("floors").build(job.plan, options.threads, name)
    else:
        peer = __import__(f"peer_{name.split()[0]}")
        device = "cuda" if options.backend == "cuda" else "cpu"
        run = peer.build(job.config, device, options.threads, name, options.precision == "float32")

    def timed(calls):
        began = time.perf_counter()
        run(calls)
        return time.perf_counter() - began

    timed(1)
    pipe.send("ready")
    calls = 1
    while pipe.recv():
        while (seconds := timed(calls)) < options.seconds / 2:
            calls *= 2
        pipe.send(seconds / calls / getattr(run, "steps_per_call", 1) * 1e6)


def is_hopeless(name, rounds):
    peers = {
        peer: min(times)
        for peer, times in rounds.items()
        if times and peer.startswith(("torch", "jax"))
    }
    had_chance = name in peers and (len(rounds[name]) >= 3 or peers[name] > 2e6)
    return had_chance and peers[name] > HOPELESS * min(peers.values())


def measure(workload, options):
    names = contenders(read_job(workload, options).config, options.backend)
    names = [name for name in names if not any(word in name for word in options.skip)]
    context, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    for name in names:
        pipes[name], theirs = context.Pipe()
        processes.append(context.Process(target=serve, args=(theirs, workload, name, options)))
        processes[-1].start()
        theirs.close()
    for name in names:
        try:
            pipes[name].recv()
        except EOFError:
            print(f"{workload}: {name} failed, and is left out")
            del pipes[name]
    rounds = {name: [] for name in pipes}
    for _ in range(options.rounds):
        for name, pipe in pipes.items():
            if is_hopeless(name, rounds):
                continue
            time.sleep(0.03)  # the last contender's threads stop spinning
            pipe.send(True)
            rounds[name].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(False)
    for process in processes:
        process.join()
    return {name: statistics.median(times) for name, times in rounds.items()}


def main():
    from trainnet.backends.native.host import default_threads

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help="names or YAML files; default: all")
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--precision", choices=["auto", "float32"], default="auto")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.3, help="about this long a turn")
    parser.add_argument("--skip", action="append", default=[], help="contenders with this word")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options, results = parser.parse_args(), {}
    extra = names_in(NEIGHBOURS) if options.backend == "native" else []
    for workload in options.workloads or names_in(WORKLOADS) + extra:
        results[workload] = times = measure(workload, options)
        print(f"{workload}, {options.backend}, us a step")
        for name, micros in times.items():
            print(f"  {name:36}{micros:12,.1f}{micros / times['trainnet']:8.2f}x", flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
