"""Two small jobs that between them use most of what a run's files must hold."""

from pathlib import Path

import numpy as np

# All that a checkpoint must restore.
# 52 training images: 7 batches, so an epoch is 4 steps and its last is short.
PICTURES = """
data:
  source: arrays
  path: data.npz
  split: {validation: 30, test: 18}
  augment: {shift: 1, rotate: 10, flip: true}
layers:
  - {type: convolution, num_output: 4, filter_shape: 3}
  - batch_norm
  - {type: dropout, probability: 0.3}
  - linear
solver: {type: adam, learning_rate: 0.05, schedule: cosine, warmup_steps: 3, average: 0.5,
         accumulate: 2}
train: {epochs: 30, batch_size: 8, patience: 2}
"""
SALES = """
data: {source: series, path: sales.csv, id: store, time: day, target: units, known: [promo],
       window: 7, horizon: 3, season: 7}
layers: [{type: rnn, hidden_size: 4}, linear]
loss: {type: quantile, quantiles: [0.1, 0.5, 0.9]}
solver: {type: adam, learning_rate: 0.02}
train: {epochs: 4, batch_size: 16}
"""


def write_pictures():
    """`net.yaml`, on noise in `data.npz`."""
    x, y = np.random.RandomState(0).randint(0, 256, (100, 1, 5, 5), np.uint8), np.arange(100) % 3
    np.savez("data.npz", x=x, y=y)
    Path("net.yaml").write_text(PICTURES)
    return x, y


def write_sales(stores=("north", "south", "west"), days=100):
    """`net.yaml`, on `sales.csv`, whose last 3 days have promotions but no sales yet."""
    random, lines = np.random.RandomState(0), ["store,day,promo,units"]
    for number, store in enumerate(stores):
        for day in range(days + 3):
            promo = int(random.rand() < 0.2)
            units = 10 ** (1 + number % 3) * (3 + np.sin(day * 2 * np.pi / 7) + promo)
            sold = f"{units * (1 + 0.05 * random.randn()):.1f}" if day < days else ""
            lines.append(
                f"{store},{np.datetime64('2024-01-01') + np.timedelta64(day, 'D')},{promo},{sold}"
            )
    Path("sales.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    Path("net.yaml").write_text(SALES)
