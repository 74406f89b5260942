"""Kills training at random moments, resumes it, and compares the end with an unbroken run.

    python -m benchmarks.kills --kills 200 --backend native

The run saves as often as it can, so that many kills land inside a save.
"""

import argparse
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from tests.support.kills import finish, start, survive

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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="native")
    parser.add_argument("--threads", default="1")
    given = parser.parse_args()
    options = ("--backend", given.backend, "--threads", given.threads)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        x = np.random.default_rng(0).random((600, 1, 10, 10), np.float32)
        np.savez("data.npz", x=x, y=x[:, 0, :4].sum(-1).argmax(-1))
        Path("net.yaml").write_text(CONFIG)
        finish(start("net.yaml", Path("warm-up"), (*options, "--epochs", 1)))
        hits = survive("net.yaml", given.kills, options, given.seed)
    print(", ".join(f"{what}: {count}" for what, count in hits.items()))
    print("After each kill the files opened, and each run ended with the unbroken run's bits.")


if __name__ == "__main__":
    main()
