"""Small data sets and configs on disk, in the working folder."""

from pathlib import Path

import numpy as np

LAYERS = "[{type: linear, name: hidden, output_size: 8}, tanh, {type: linear, name: out}]"


def blobs(count=200, seed=0):
    """Three classes, labelled 2, 5 and 10, that four features tell apart."""
    random = np.random.default_rng(seed)
    classes = np.arange(count) % 3
    x = random.standard_normal((count, 4)) + 4 * np.eye(4)[classes]
    return (x * [1, 10, 100, 0.1] + 50).astype(np.float32), np.array([2, 5, 10])[classes]


def amounts(count=200, seed=0):
    x, _ = blobs(count, seed)
    return x, 1000 + 30 * x[:, 0] - 2 * x[:, 1]


def write_job(x=None, y=None, data="", layers=LAYERS, rest="", **arrays):
    """`net.yaml`, on `data.npz`."""
    if x is None:
        x, y = blobs()
    np.savez("data.npz", x=x, y=y, **arrays)
    Path("net.yaml").write_text(
        f"data: {{source: arrays, path: data.npz, {data}}}\n"
        f"layers: {layers}\n"
        "solver: {type: adam, learning_rate: 0.03}\n"
        f"train: {{epochs: 8, batch_size: 16}}\n{rest}",
        encoding="utf-8",
    )
    return "net.yaml"
