"""The native backend as whole processes. Needs a POSIX system.

    python benchmarks/processes.py [cold] [fast] [real] [shared]

cold    seconds to compile each workload with an empty cache
fast    `trainnet mnist fast` beside the same recipe in PyTorch: seconds, memory and accuracy
real    a step of `trainnet train` on a terminal, validation included, beside the benchmark's step
shared  two trainings at once on the same cores, beside one alone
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
from pathlib import Path
from statistics import median

from steps import WORKLOADS, names_in, path_of

HERE = Path(__file__).resolve().parent
TRAINNET = [sys.executable, "-m", "trainnet"]
SPAWN = multiprocessing.get_context("spawn")
ROUNDS = 3


def timer_for(workload):
    from trainnet.backends.native.backend import NativeBackend
    from trainnet.training.job import read_job
    from trainnet.training.timing import StepTimer

    return StepTimer(read_job(path_of(workload), []), NativeBackend())


def seconds_to_compile(workload, home):
    os.environ["TRAINNET_HOME"] = home
    began = time.perf_counter()
    timer_for(workload)
    return time.perf_counter() - began


def cold():
    for workload in names_in(WORKLOADS):
        with tempfile.TemporaryDirectory() as home, ProcessPoolExecutor(1, SPAWN) as pool:
            seconds = pool.submit(seconds_to_compile, workload, home).result()
        print(f"cold {workload:14}{seconds:6.1f} s", flush=True)


def finished(command):
    """Seconds, peak megabytes and output."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        running = subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        output = running.stdout.read()
        _, status, usage = os.wait4(running.pid, 0)
    assert status == 0, command
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return time.perf_counter() - began, peak, json.loads(output)


def fast():
    commands = {
        "trainnet": [*TRAINNET, "mnist", "fast", "--json"],
        "PyTorch": [sys.executable, HERE / "mnist_fast_torch.py", HERE.parent / "data/mnist_files"],
    }
    finished(commands["trainnet"])  # fills the cache
    rounds = [
        {name: finished(command) for name, command in commands.items()} for _ in range(ROUNDS)
    ]
    for name in commands:
        seconds, peaks, (result, *_) = zip(*(done[name] for done in rounds), strict=True)
        accuracy = result["test"]["accuracy"] if name == "trainnet" else result
        print(
            f"fast {name:14}{median(seconds):6.2f} s{max(peaks):6.0f} MB{accuracy:8.2%}", flush=True
        )


def seconds_on_a_terminal(config, settings):
    """For a step, from the end of the first epoch to the end of the last."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [*TRAINNET, "train", config, "--json", *(f"--set={item}" for item in settings)]
    with tempfile.TemporaryDirectory() as folder:
        running = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=theirs)
        os.close(theirs)
        ends = []
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):  # raised at its end
            while shown := terminal.read(1 << 16):
                ends += [time.perf_counter()] * len(re.findall(rb"loss \S+ +validation \d", shown))
        result = json.loads(running.communicate()[0])
    epochs = result["epochs"]
    return (ends[-1] - ends[0]) / (result["steps"] * (epochs - 1) / epochs)


def real():
    from trainnet.training.timing import microseconds

    for workload, settings in {
        "seed-conv": ["data.source=mnist", "train.epochs=2"],
        "lenet": ["data.source=mnist", "train.epochs=2"],
        "seed-bilstm": ["data={source: mackey_glass, window: 10}", "train.epochs=100"],
    }.items():
        timer, ratios = timer_for(workload), []
        for _ in range(ROUNDS):
            ours = seconds_on_a_terminal(path_of(workload).resolve(), settings) * 1e6
            ratios.append((ours / microseconds(timer.train, 2), ours))
        ratio, ours = sorted(ratios)[ROUNDS // 2]
        print(f"real {workload:14}{ours:10,.1f} us, {ratio:.2f} of the benchmark's", flush=True)


def train_when_told(pipe, workload):
    timer = timer_for(workload)
    timer.train(1)
    pipe.send("ready")
    while steps := pipe.recv():
        began = time.perf_counter()
        timer.train(steps)
        pipe.send(time.perf_counter() - began)


def seconds_together(pipes, steps):
    for pipe in pipes:
        pipe.send(steps)
    return max(pipe.recv() for pipe in pipes)


def shared():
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
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
