"""Kills training at random moments, resumes it, and compares the end with an unbroken run.

    python benchmarks/kills.py --kills 200 --backend native

The run saves as often as it can, so that many kills land inside a save.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import safetensors.numpy

from trainnet.training.checkpoint import load_checkpoint
from trainnet.training.model import load_model

CONFIG = """
data: {source: arrays, path: data.npz, augment: {shift: 1, flip: true}}
layers:
  - {type: convolution, num_output: 8, filter_shape: 3}
  - batch_norm
  - relu
  - dropout
  - {type: linear, output_size: 256}
  - linear
solver: {type: adam, schedule: cosine, average: 0.9}
train: {epochs: 40, batch_size: 16}
"""


def contents(run):
    """All that an unbroken run and a resumed one must share, bit for bit."""
    found = {"files": sorted(file.name for file in Path(run).iterdir())}
    for file in ("model", "checkpoint"):
        tensors = safetensors.numpy.load_file(Path(run, f"{file}.safetensors"))
        found |= {f"{file}: {name}": values.tobytes() for name, values in tensors.items()}
    rows = Path(run, "metrics.csv").read_text().splitlines()
    return found | {"metrics": [row.rpartition(",")[0] for row in rows]}  # without the seconds


def assert_same_run(ours, theirs):
    ours, theirs = contents(ours), contents(theirs)
    differing = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    assert not differing, differing


def assert_files_open(run):
    if (run / "model.safetensors").exists():
        load_model(run)
    if (run / "checkpoint.safetensors").exists():
        load_checkpoint(run / "checkpoint.safetensors")


def attempt(config, run, options, seconds=None):
    """Trains or resumes, and is killed that long after it has named its device, which comes before
    any write. Gives whether it was killed, and how long it went on."""
    fresh = ["train", config, "--out", run, "--set", "train.checkpoint_seconds=1e-6"]
    arguments = ["resume", run] if (run / "config.yaml").exists() else fresh
    command = [sys.executable, "-m", "trainnet", *map(str, (*arguments, *options))]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        next((line for line in process.stderr if line.startswith(b"device")), None)
        began = time.perf_counter()
        try:
            said = process.communicate(timeout=seconds)[1]
        except subprocess.TimeoutExpired:
            process.kill()
            return True, seconds
    assert process.returncode == 0, said
    return False, time.perf_counter() - began


def survive(config, kills, options=(), seed=0):
    """In the working folder, with warm kernels. Counts what the kills hit."""
    chance, hits, whole = random.Random(seed), Counter(), Path("unbroken")
    seconds = attempt(config, whole, options)[1]
    while hits["kills"] < kills:
        run, is_killed = Path(f"run-{hits['runs']}"), True
        while is_killed:
            wait = chance.uniform(0, seconds / 2) if hits["kills"] < kills else None
            is_killed = attempt(config, run, options, wait)[0]
            assert_files_open(run)
            hits["kills"] += is_killed
            hits["inside a save"] += any(run.glob(".*.partial"))
            hits["before the first save"] += not (run / "checkpoint.safetensors").exists()
        assert_same_run(run, whole)
        hits["runs"] += 1
    return hits


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="native")
    parser.add_argument("--threads", default="1")
    given = parser.parse_args()
    options, start = ("--backend", given.backend, "--threads", given.threads), Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        x = np.random.default_rng(0).random((600, 1, 10, 10), np.float32)
        np.savez("data.npz", x=x, y=x[:, 0, :4].sum(-1).argmax(-1))
        Path("net.yaml").write_text(CONFIG)
        attempt("net.yaml", Path("warm-up"), (*options, "--epochs", 1))
        hits = survive("net.yaml", given.kills, options, given.seed)
        os.chdir(start)
    print(", ".join(f"{what}: {count}" for what, count in hits.items()))
    print("After each kill the files opened, and each run ended with the unbroken run's bits.")


if __name__ == "__main__":
    main()
