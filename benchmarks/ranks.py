"""Time per step of `trainnet train` on one core, on two threads and on two ranks.

    python -m benchmarks.ranks

`--two-hosts` adds two ranks that talk TCP between network namespaces. `--model` prints the docs'
model of when more ranks pay.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from math import log2
from pathlib import Path

from benchmarks.children import ROOT
from trainnet.netcfg.shipped import shipped_config

BIN = Path(sys.executable).parent
TWO_HOSTS = ROOT / "tests" / "support" / "two_hosts.sh"
# Each case is a shipped config, a batch size and a number of steps.
CASES = (("mackey-glass", 10, 5000), ("mlp", 256, 300), ("lenet", 64, 200), ("lenet", 512, 40))
# Each link has its bytes a second, and its latency in seconds.
LINKS = {"1 Gbit/s": (0.125e9, 50e-6), "10 Gbit/s": (1.25e9, 20e-6), "100 Gbit/s": (12.5e9, 2e-6)}
# Each modelled network has its parameters, and one rank's seconds for the whole batch.
MODELLED = ((331, 20e-6), (431_080, 10e-3), (431_080, 100e-3), (10_000_000, 1.0))


def microseconds(launcher, threads, name, batch, steps):
    limits = "--set", "train.epochs=null", "--set", f"train.max_steps={steps}"
    train = "train", shipped_config(name), "-b", batch, "--threads", threads, *limits, "--json"
    command = [*launcher, sys.executable, "-m", "trainnet", *train]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, check=True)
    return json.loads(done.stdout)["train_seconds"] / steps * 1e6


def speedup(parameters, seconds, ranks, bandwidth, latency):
    sent = 8 * parameters * (ranks - 1) / ranks
    return seconds / (seconds / ranks + sent / bandwidth + 2 * log2(ranks) * latency)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--two-hosts", action="store_true")
    parser.add_argument("--model", action="store_true")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    given = parser.parse_args()
    if given.model:
        for parameters, seconds in MODELLED:
            for link, numbers in LINKS.items():
                gains = (f"{speedup(parameters, seconds, n, *numbers):.1f}" for n in (2, 4, 16, 64))
                print(f"| {parameters:,} | {seconds * 1e3:g} ms | {link} | {' | '.join(gains)} |")
        return
    ways = {
        "1 core": ((), 1),
        "2 threads": ((), 2),
        "2 ranks": ((BIN / "mpiexec.gforker", "-n", 2), 1),
    }
    if given.two_hosts:
        ways["2 hosts"] = ("bash", TWO_HOSTS, BIN / "mpiexec.hydra"), 1
    for config, batch, steps in CASES:
        times = {
            name: min(
                microseconds(launcher, threads, config, batch, steps) for _ in range(given.repeats)
            )
            for name, (launcher, threads) in ways.items()
        }
        listed = ", ".join(f"{name} {time:,.0f} us" for name, time in times.items())
        print(f"{config}, batch {batch}: {listed}", flush=True)


if __name__ == "__main__":
    main()
