"""trainnet as whole processes. Needs a POSIX system.

    python -m benchmarks.processes [cold] [fast] [real] [shared] [--backend native|cuda]

cold    seconds to compile each workload with an empty cache
fast    `trainnet mnist fast` beside the same recipe in PyTorch: seconds, memory and accuracy
real    a step of `trainnet train` on a terminal, validation included, beside the benchmark's step
shared  two trainings at once on the same cores, beside one alone; only for native
"""

import argparse
import json
import multiprocessing
import os
import pty
import re
import subprocess
import sys
import tempfile
import termios
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from statistics import median

from benchmarks.children import ROOT, run_python
from benchmarks.steps import WORKLOADS, names_in, path_of

TRAINNET = [sys.executable, "-m", "trainnet"]
SPAWN = multiprocessing.get_context("spawn")


def timer_for(workload, backend):
    from trainnet.models.devices import open_backend
    from trainnet.training.job import read_job
    from trainnet.workflows.timing import StepTimer

    return StepTimer(read_job(path_of(workload), []), open_backend(backend))


def seconds_to_compile(workload, backend, home):
    os.environ["TRAINNET_HOME"] = home
    began = time.perf_counter()
    timer_for(workload, backend)
    return time.perf_counter() - began


def cold(options):
    for workload in names_in(WORKLOADS):
        with tempfile.TemporaryDirectory() as home, ProcessPoolExecutor(1, SPAWN) as pool:
            seconds = pool.submit(seconds_to_compile, workload, options.backend, home).result()
        print(f"cold {workload:14}{seconds:6.1f} s", flush=True)


def run_in_empty_folder(arguments):
    with tempfile.TemporaryDirectory() as folder:
        return run_python(*arguments, folder=folder)


def fast(options):
    device = "cuda" if options.backend == "cuda" else "cpu"
    commands = {
        "trainnet": ["-m", "trainnet", "mnist", "fast", "--json", "--backend", options.backend],
        "PyTorch": [ROOT / "benchmarks/mnist_fast_torch.py", ROOT / "data/mnist_files", device],
    }
    run_in_empty_folder(commands["trainnet"])  # fills the cache
    runs = {name: [] for name in commands}
    for _ in range(options.rounds):
        for name, command in commands.items():
            runs[name].append(run_in_empty_folder(command))
    for name, finished in runs.items():
        seconds = median(run.seconds for run in finished)
        peak = max(run.peak_megabytes for run in finished)
        results = [json.loads(run.output) for run in finished]
        training = median(result["train_seconds"] for result in results)
        line = f"fast {name:14}{seconds:6.2f} s{peak:6.0f} MB"
        print(f"{line}{results[0]['test']['accuracy']:8.2%}, trains {training:.3f} s", flush=True)


def seconds_on_a_terminal(config, backend, settings):
    """Train on a terminal, and return two measures of the seconds that a step takes.

    The first runs from the end of the first epoch to the end of the last. The second is from the
    run's own `train_seconds`, which leaves out scores, files and the bar.
    """
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [*TRAINNET, "train", config, "--json", "--backend", backend]
    command += [f"--set={item}" for item in settings]
    with tempfile.TemporaryDirectory() as folder:
        running = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=theirs)
        os.close(theirs)
        ends = []
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):  # raised at its end
            while shown := terminal.read(1 << 16):
                ends += [time.perf_counter()] * len(re.findall(rb"loss \S+ +validation \d", shown))
        result = json.loads(running.communicate()[0])
    steps_after_first_epoch = result["steps"] * (1 - 1 / result["epochs"])
    whole_step = (ends[-1] - ends[0]) / steps_after_first_epoch
    return whole_step, result["train_seconds"] / result["steps"]


def real(options):
    from trainnet.workflows.timing import microseconds

    backend = options.backend
    mnist = ["data.source=mnist", f"train.epochs={40 if backend == 'cuda' else 2}"]
    series = ["data={source: mackey_glass, window: 10}", "train.epochs=100"]
    for workload, settings, rounds in [
        ("seed-conv", mnist, options.rounds),
        ("lenet", mnist, options.rounds),
        ("seed-bilstm", series, 3 * options.rounds),
    ]:
        timer = timer_for(workload, backend)
        figures = []
        for _ in range(rounds):
            ours, inner = seconds_on_a_terminal(path_of(workload).resolve(), backend, settings)
            figures.append((ours * 1e6, ours * 1e6 / microseconds(timer.train, 2), ours / inner))
        micros, ratio, own = map(median, zip(*figures, strict=True))
        line = f"real {workload:14}{micros:10,.1f} us, {ratio:.3f} of the benchmark's"
        print(f"{line}, {own:.3f} of its own train_seconds", flush=True)


def train_when_told(pipe, workload):
    timer = timer_for(workload, "native")
    timer.train(1)
    pipe.send("ready")
    for steps in iter(pipe.recv, 0):
        began = time.perf_counter()
        timer.train(steps)
        pipe.send(time.perf_counter() - began)


def seconds_together(pipes, steps):
    for pipe in pipes:
        pipe.send(steps)
    return max(pipe.recv() for pipe in pipes)


def shared(options):
    if options.backend != "native":
        return
    for workload in names_in(WORKLOADS):
        pipes, theirs = zip(SPAWN.Pipe(), SPAWN.Pipe(), strict=True)
        for pipe in theirs:
            SPAWN.Process(target=train_when_told, args=(pipe, workload)).start()
        for pipe in pipes:
            pipe.recv()
        steps = 1
        while seconds_together(pipes[:1], steps) < 0.25:
            steps *= 2
        ratios = [
            seconds_together(pipes, steps) / seconds_together(pipes[:1], steps) for _ in range(5)
        ]
        for pipe in pipes:
            pipe.send(0)
        print(f"shared {workload:12}{median(ratios):6.2f} times as long as alone", flush=True)


def main():
    parts = {part.__name__: part for part in (cold, fast, real, shared)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=[*parts])
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    parser.add_argument("--rounds", type=int, default=3, help="of `fast` and `real`")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
