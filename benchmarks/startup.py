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

from trainnet.netcfg.shipped import shipped_config


def measure(arguments, home):
    """Seconds until the first step is reported (or else the command ends), and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        began, reached = time.perf_counter(), None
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
        _, status, usage = os.wait4(running.pid, 0)
    assert status == 0, arguments
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return (reached or time.perf_counter()) - began, peak


def report(label, arguments, cold=True):
    with tempfile.TemporaryDirectory() as home:
        first = measure(arguments, home)
        seconds, peaks = zip(*(measure(arguments, home) for _ in range(5)), strict=True)
    line = f"{label:24}{statistics.median(seconds):6.2f} s {max(peaks):5.0f} MB"
    print(line + (f"   cold {first[0]:6.2f} s {first[1]:5.0f} MB" if cold else ""), flush=True)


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
