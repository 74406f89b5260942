"""How much longer training takes when one of 2,000 sequences of 20 steps has 2,000 steps.

    python -m benchmarks.ragged --backend native lstm convolutions

The long sequence is in the training split. The times are of whole epochs, validation included.
"""

import argparse
import statistics
import tempfile
from contextlib import closing
from pathlib import Path
from time import perf_counter

import numpy as np

from trainnet.models.devices import open_backend
from trainnet.training.job import read_job
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Trainer

_BLOCK = "{type: convolution, num_output: 32, filter_shape: 5, padding: same}"
_POOL = "{type: pooling, mode: average, global: true}"
NETWORKS = {
    "lstm": "[{type: rnn, rnn_type: lstm, hidden_size: 64}, linear]",
    "convolutions": f"[{_BLOCK}, relu, {_BLOCK}, relu, {_POOL}, linear]",
    "batch-norms": f"[{_BLOCK}, batch_norm, relu, {_BLOCK}, batch_norm, relu, {_POOL}, linear]",
}
SAMPLES = 2001
SHORT = 20
LONG = 2000
FEATURES = 3


def job_with(folder, layers, longest, options):
    random = np.random.default_rng(0)
    arrays = {
        "x": random.standard_normal((SAMPLES, longest, FEATURES), np.float32),
        "y": np.arange(SAMPLES) % 2,
        "lengths": np.full(SAMPLES, SHORT),
    }
    config = folder / "net.yaml"
    config.write_text(
        f"data: {{source: arrays, path: data.npz}}\nlayers: {layers}\n"
        f"train: {{epochs: {options.epochs}, batch_size: {options.batch}}}\n"
    )
    np.savez(folder / "data.npz", **arrays | {"x": arrays["x"][:, :SHORT]})
    arrays["lengths"][read_job(config).dataset.split.train[0]] = longest
    np.savez(folder / "data.npz", **arrays)
    return read_job(config)


def epoch_seconds(layers, longest, options):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job = job_with(folder, layers, longest, options)
        backend = open_backend(options.backend, threads=options.threads)
        trainer = Trainer(job, backend, TrainingListener(), scores_test=False)
        ends = []
        with closing(trainer.train_by_chunks(folder)) as chunks:
            for step in chunks:
                if step % trainer.run_length.steps_per_epoch == 0:
                    ends.append(perf_counter())
    return statistics.median(np.diff(ends))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("networks", nargs="*", help=f"of {list(NETWORKS)}")
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    print(f"{'an epoch':14}{'all short':>12}{'one long':>12}{'ratio':>8}")
    for name in options.networks or NETWORKS:
        even, ragged = (epoch_seconds(NETWORKS[name], steps, options) for steps in (SHORT, LONG))
        print(
            f"{name:14}{even * 1e3:9.1f} ms{ragged * 1e3:9.1f} ms{ragged / even:7.2f}x", flush=True
        )


if __name__ == "__main__":
    main()
