"""Microseconds per training step of the native backend, for each number of threads.

    python -m benchmarks.threads

The counts take turns. Each one's median is reported, with the median of its speed-up over one
thread in the same round.

Beside it is the speed-up of bare multiplies, which is all that the cores themselves give. With
--apart, so is that of as many separate one-thread trainings, which share only caches and memory.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from benchmarks import floors
from benchmarks.steps import WORKLOADS, names_in, path_of
from trainnet.backends.native.backend import NativeBackend
from trainnet.common.machine import default_threads
from trainnet.training.job import read_job
from trainnet.workflows.timing import StepTimer, microseconds


def compile_kernels(workload):
    StepTimer(read_job(path_of(workload), []), NativeBackend(1))


def seconds_a_step(run, steps):
    began = time.perf_counter()
    run(steps)
    return (time.perf_counter() - began) / steps


def seconds_a_step_apart(runs, steps):
    """Return the seconds for a step when separate trainings run at once, counting all steps."""
    with ThreadPoolExecutor(len(runs)) as pool:
        return 1 / sum(pool.map(lambda run: 1 / seconds_a_step(run, steps), runs))


def measure(workload, options):
    job = read_job(path_of(workload), [])
    timers = {}
    used = {}
    count = max(options.threads) if options.apart else 0
    apart = [StepTimer(job, NativeBackend(1)).train for _ in range(count)]
    for threads in options.threads:
        timer = StepTimer(job, NativeBackend(threads))
        used[threads] = timer.stepper.program.workers
        timers["step", threads] = partial(seconds_a_step, timer.train)
        bare = floors.build(job.plan, threads, "multiplies")
        timers["bare multiplies", threads] = partial(seconds_a_step, bare)
        if apart:
            timers["apart", threads] = partial(seconds_a_step_apart, apart[:threads])
    steps = {}
    for key, timer in timers.items():
        timer(1)
        steps[key] = max(int(options.seconds * 1e6 / microseconds(timer, options.seconds)), 1)
    rounds = [
        {key: timer(steps[key]) for key, timer in timers.items()} for _ in range(options.rounds)
    ]
    for threads in options.threads:
        gains = {
            kind: median(times[kind, options.threads[0]] / times[kind, threads] for times in rounds)
            for kind, _ in timers
        }
        micros = median(times["step", threads] for times in rounds) * 1e6
        line = f"{workload:14}{threads:4} ({used[threads]:2} used){micros:12,.1f}"
        line += f"{gains.pop('step'):7.2f}x"
        print(line, *(f"  {kind} {gain:5.2f}x" for kind, gain in gains.items()), flush=True)


def main():
    counts = [count for count in (1, 2, 4, 8, 12, 16) if count < default_threads()]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=names_in(WORKLOADS))
    parser.add_argument("--threads", type=int, nargs="+", default=[*counts, default_threads()])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1, help="about this long a turn")
    parser.add_argument("--apart", action="store_true", help="also time separate trainings")
    options = parser.parse_args()
    processes = min(default_threads(), len(options.workloads))
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        pool.map(compile_kernels, options.workloads)
    print(NativeBackend().describe())
    for workload in options.workloads:
        measure(workload, options)


if __name__ == "__main__":
    main()
