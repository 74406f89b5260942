"""Time and memory to load and train on large tables, at full size and at a tenth.

    python -m benchmarks.tables

Needs a POSIX system, and about 1 GB of disk. Each figure comes from a process of its own, and a
loading time is the median of three.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.children import ROOT, run_python

NETWORK = "layers: [flatten, linear]\nsolver: adam\ntrain: {epochs: 1, batch_size: 256}\n"
# Each script prints the seconds that its call takes, without the imports.
READ_CSV = """
import timeit, pandas
print(timeit.timeit(lambda: pandas.read_csv("data.csv"), number=1))
"""
LOAD = """
import pathlib, timeit, pandas, trainnet.data.tables.source
from trainnet.training.job import read_job
print(timeit.timeit(lambda: read_job(pathlib.Path("net.yaml")), number=1))
"""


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


TABLES = {"long_series": long_series, "many_series": many_series}


def write(kind, rows, folder):
    table, keys = TABLES[kind](int(rows), np.random.default_rng(0))
    table.to_csv(Path(folder, "data.csv"), index=False)
    data = f"data: {{source: series, path: data.csv, target: y, {keys}}}\n"
    Path(folder, "net.yaml").write_text(data + NETWORK)


def measure(kind, rows, folder):
    # Another process writes the table, since a child's peak memory starts at its parent's.
    run_python("-m", "benchmarks.tables", "--write", kind, rows, folder, folder=ROOT)
    turns = [
        [float(run_python("-c", script, folder=folder).output) for script in (READ_CSV, LOAD)]
        for _ in range(3)
    ]
    theirs, ours = np.median(turns, axis=0)
    epoch = run_python("-m", "trainnet", "train", "net.yaml", folder=folder)
    print(
        f"{kind:12}{rows:10,} rows: read_csv {theirs:5.2f} s, load {ours:5.2f} s "
        f"({ours / theirs:.2f}x); one epoch in all {epoch.seconds:5.1f} s, "
        f"{epoch.peak_megabytes:5.0f} MB",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--write", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        write(*options.write)
        return
    with tempfile.TemporaryDirectory() as folder:
        for kind in TABLES:
            for rows in (options.rows // 10, options.rows):
                measure(kind, rows, folder)


if __name__ == "__main__":
    main()
