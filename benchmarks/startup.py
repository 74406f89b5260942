"""How long whole commands take to answer or to reach their first step, and their memory.

    python -m benchmarks.startup --backend native

Needs a POSIX system. A training command runs one step. Its time ends when it reports that step;
its memory covers the test and the saving too.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.children import wait_for_peak_megabytes
from trainnet.netcfg.shipped import shipped_config


def measure(arguments, home):
    """Return the seconds to a command's first step, or else to its end, and its peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        reached = None
        running = subprocess.Popen(
            [sys.executable, "-m", "trainnet", *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"TRAINNET_HOME": home},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        for line in running.stderr:
            if line.startswith(b"epoch") and reached is None:
                reached = time.perf_counter()
        peak = wait_for_peak_megabytes(running)
    return (reached or time.perf_counter()) - began, peak


def report(label, arguments, cold=True):
    with tempfile.TemporaryDirectory() as home:
        cold_seconds, cold_peak = measure(arguments, home)
        seconds, peaks = zip(*(measure(arguments, home) for _ in range(5)), strict=True)
    line = f"{label:24}{statistics.median(seconds):6.2f} s {max(peaks):5.0f} MB"
    if cold:
        line += f"   cold {cold_seconds:6.2f} s {cold_peak:5.0f} MB"
    print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    one_step = ["--set", "train.max_steps=1", "--backend", parser.parse_args().backend]
    for name in ("conv", "mackey-glass"):
        report(f"validate {name}", ["validate", shipped_config(name)], cold=False)
    for name in ("conv", "lenet", "mackey-glass"):
        report(f"first step of {name}", ["train", shipped_config(name), *one_step])


if __name__ == "__main__":
    main()
