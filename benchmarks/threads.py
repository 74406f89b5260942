"""Microseconds per training step of the native backend, for each number of threads.

    python benchmarks/threads.py

The counts take turns, and each one's median is reported, with its speed-up over one thread.
"""

import argparse
import multiprocessing
import statistics
import time

from steps import WORKLOADS, names_in, path_of

from trainnet.backends.native.backend import NativeBackend
from trainnet.backends.native.host import default_threads
from trainnet.training.job import read_job
from trainnet.training.timing import StepTimer


def compile_kernels(workload):
    StepTimer(read_job(path_of(workload), []), NativeBackend(1))


def seconds_a_step(timer, steps):
    began = time.perf_counter()
    timer.train(steps)
    return (time.perf_counter() - began) / steps


def measure(workload, options):
    job, timers, steps = read_job(path_of(workload), []), {}, {}
    for threads in options.threads:
        timers[threads] = timer = StepTimer(job, NativeBackend(threads))
        timer.train(1)
        steps[threads] = max(int(options.seconds / seconds_a_step(timer, 1)), 1)
    rounds = [
        {threads: seconds_a_step(timer, steps[threads]) for threads, timer in timers.items()}
        for _ in range(options.rounds)
    ]
    medians = {threads: statistics.median(r[threads] for r in rounds) for threads in timers}
    for threads, seconds in medians.items():
        used, gain = timers[threads].stepper.program.workers, medians[options.threads[0]] / seconds
        print(
            f"{workload:14}{threads:4} ({used:2} used){seconds * 1e6:12,.1f}{gain:7.2f}x",
            flush=True,
        )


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
