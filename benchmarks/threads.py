"""Microseconds per training step of the native backend, for each number of threads.

    python benchmarks/threads.py

The counts take turns. Each one's median is reported, with the median of its speed-up over one
thread in the same round.
Beside it is the speed-up of bare multiplies, which is all that the cores themselves give.
"""

import argparse
import multiprocessing
import statistics
import time

import floors
from steps import WORKLOADS, names_in, path_of

from trainnet.backends.native.backend import NativeBackend
from trainnet.backends.native.host import default_threads
from trainnet.training.job import read_job
from trainnet.training.timing import StepTimer


def compile_kernels(workload):
    StepTimer(read_job(path_of(workload), []), NativeBackend(1))


def seconds_a_step(run, steps):
    began = time.perf_counter()
    run(steps)
    return (time.perf_counter() - began) / steps


def measure(workload, options):
    job, runs, used = read_job(path_of(workload), []), {}, {}
    for threads in options.threads:
        timer = StepTimer(job, NativeBackend(threads))
        used[threads], runs["step", threads] = timer.stepper.program.workers, timer.train
        runs["floor", threads] = floors.build(job.plan, threads, "multiplies")
    steps = {}
    for key, run in runs.items():
        run(1)
        steps[key] = max(int(options.seconds / seconds_a_step(run, 2)), 1)
    rounds = [
        {key: seconds_a_step(run, steps[key]) for key, run in runs.items()}
        for _ in range(options.rounds)
    ]
    for threads in options.threads:
        ours, bare = (
            statistics.median(t[kind, options.threads[0]] / t[kind, threads] for t in rounds)
            for kind in ("step", "floor")
        )
        micros = statistics.median(times["step", threads] for times in rounds) * 1e6
        line = f"{workload:14}{threads:4} ({used[threads]:2} used){micros:12,.1f}{ours:7.2f}x"
        print(f"{line}   bare multiplies {bare:5.2f}x", flush=True)


def main():
    counts = [count for count in (1, 2, 4, 8, 12, 16) if count < default_threads()]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=names_in(WORKLOADS))
    parser.add_argument("--threads", type=int, nargs="+", default=[*counts, default_threads()])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1, help="about this long a turn")
    options = parser.parse_args()
    processes = min(default_threads(), len(options.workloads))
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        pool.map(compile_kernels, options.workloads)
    print(NativeBackend().describe())
    for workload in options.workloads:
        measure(workload, options)


if __name__ == "__main__":
    main()
