"""Time and memory to load and train on large tables, at full size and at a tenth.

    python -m benchmarks.tables

Needs a POSIX system, and about 1 GB of disk. Each figure comes from a process of its own, and a
loading time is the median of three.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

NETWORK = "layers: [flatten, linear]\nsolver: adam\ntrain: {epochs: 1, batch_size: 256}\n"
OUR_MODULES = "pathlib, trainnet.data.tables.source, trainnet.training.job as job"
TIMED = (
    "import pandas, {module}; from timeit import timeit; print(timeit(lambda: {call}, number=1))"
)


def long_series(rows, random):
    table = pd.DataFrame(random.normal(size=(rows, 8)).cumsum(0).round(3), columns=list("yabcdefg"))
    table.insert(0, "time", pd.date_range("2000-01-01", periods=rows, freq="min"))
    return table, "window: 200"


def many_series(rows, random):
    count = rows // 500
    table = pd.DataFrame(
        {
            "store": np.repeat([f"S{number}" for number in range(count)], 500),
            "date": np.tile(pd.date_range("2020-01-01", periods=500), count),
            "promo": random.integers(0, 2, rows),
            "y": random.gamma(9, np.repeat(random.uniform(1, 1000, count), 500)).round(),
        }
    )
    return table, "id: store, window: 28, horizon: 14, known: [promo], calendar: [weekday]"


def measure(*arguments):
    """The output, the seconds, and the peak megabytes."""
    began = time.perf_counter()
    running = subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    printed = running.stdout.read()
    _, status, usage = os.wait4(running.pid, 0)
    assert status == 0, arguments
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return printed, time.perf_counter() - began, peak


def write(kind, rows):
    table, keys = globals()[kind](int(rows), np.random.default_rng(0))
    table.to_csv("data.csv", index=False)
    data = f"data: {{source: series, path: data.csv, target: y, {keys}}}\n"
    Path("net.yaml").write_text(data + NETWORK)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:  # apart, since a child's peak memory starts at its parent's
        write(*options.write)
        return
    script = str(Path(__file__).resolve())
    calls = {
        "pathlib": "pandas.read_csv('data.csv')",
        OUR_MODULES: "job.read_job(pathlib.Path('net.yaml'))",
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for kind in ("long_series", "many_series"):
            for rows in (options.rows // 10, options.rows):
                measure(script, "--write", kind, str(rows))
                scripts = [TIMED.format(module=module, call=call) for module, call in calls.items()]
                turns = [[float(measure("-c", text)[0]) for text in scripts] for _ in range(3)]
                theirs, ours = np.median(turns, axis=0)
                _, seconds, peak = measure("-m", "trainnet", "train", "net.yaml")
                print(
                    f"{kind:12}{rows:10,} rows: read_csv {theirs:5.2f} s, load {ours:5.2f} s "
                    f"({ours / theirs:.2f}x); one epoch in all {seconds:5.1f} s, {peak:5.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
