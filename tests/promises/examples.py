"""Small generated tables, with a config for each. `new.csv` has rows to predict."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np

_HIDDEN = "{type: linear, name: hidden, output_size: 4}"
_TRAIN = "train: {epochs: 3, batch_size: 8}"
CONFIGS = {
    "series": f"""
data:
  source: series
  path: data.csv
  time: day
  id: shop
  target: units
  features: [units, weather]
  known: [promo]
  calendar: [weekday]
  window: 4
  horizon: 2
  season: 7
layers: [{{type: rnn, name: lstm, hidden_size: 3}}, linear]
loss: quantile
solver: {{type: adam, learning_rate: 0.01}}
{_TRAIN}
""",
    "classifier": f"""
data: {{source: table, path: data.csv, target: grade, features: [size, age, town]}}
layers: [{_HIDDEN}, tanh, linear]
solver: {{type: nesterov, learning_rate: 0.05}}
{_TRAIN}
""",
    "regression": f"""
data: {{source: table, path: data.csv, target: [price, rent], features: [size, age, town]}}
layers: [{_HIDDEN}, gelu, linear]
loss: huber
solver: {{type: rmsprop, learning_rate: 0.01}}
{_TRAIN}
""",
    "sequences": f"""
data: {{source: sequences, path: data.csv, id: walk, time: tick, target: way}}
layers: [{{type: rnn, rnn_type: gru, hidden_size: 2, direction_mode: bidirectional}}, linear]
solver: {{type: adam, learning_rate: 0.03}}
{_TRAIN}
""",
    # Its checkpoint has every kind of tensor, and its steps depend on the seed and the schedule.
    "interrupted": """
data: {source: table, path: data.csv, target: price, features: [size, age, town]}
layers:
  - {type: linear, output_size: 4, bias: false}
  - batch_norm
  - tanh
  - {type: dropout, probability: 0.2}
  - linear
solver: {type: adamw, learning_rate: 0.03, schedule: cosine, warmup_steps: 2, average: 0.5}
train: {epochs: 5, batch_size: 8, seed: 3}
""",
    "sweep": f"""
data: {{source: table, path: data.csv, target: price, features: [size, age, town]}}
layers: [{_HIDDEN}, tanh, linear]
solver: adam
{_TRAIN}
sweep:
  solver.learning_rate: {{low: 1e-3, high: 1e-1, log: true}}
  layers.hidden.output_size: [2, 4]
""",
}


def _houses(random):
    lines = []
    for number in range(64):
        size, age, town = random.uniform(30, 150), random.integers(60), number % 3
        price = 3 * size - age + 40 * town + random.normal(0, 10)
        grade = ("low", "middle", "high")[int(price > 230) + int(price > 340)]
        name = ("Aberdeen", "Bristol", "Zürich")[town]
        lines.append(f"{size:.1f},{age},{name},{price:.1f},{size / 9 + town:.2f},{grade}")
    return "size,age,town,price,rent,grade", lines[:60], lines[60:]


def _sales(random):
    known, new = [], []
    for day in range(42):
        for shop, level in (("north", 20), ("south", 200)):
            promo, weather = int(random.random() < 0.3), random.choice(["rain", "sun"])
            units = level * (1 + 0.1 * (day % 7) + 0.4 * promo + random.normal(0, 0.03))
            start = f"{date(2024, 1, 1) + timedelta(day)},{shop},{promo}"
            line = f"{start},{weather},{units:.1f}" if day < 40 else f"{start},,"
            known += [line] if day < 40 else []
            new += [line] if day >= 33 else []
    return "day,shop,promo,weather,units", known, new


def _walks(random):
    walks = []
    for number in range(33):
        way, slope = (("up", 1), ("down", -1))[number % 2]
        heights = (slope + random.normal(0, 0.5, 2 + number % 5)).cumsum()
        walks.append(
            [
                f"w{number},{tick},{height:.2f},{random.random():.2f},{way}"
                for tick, height in enumerate(heights)
            ]
        )
    known, new = ([line for walk in part for line in walk] for part in (walks[:30], walks[30:]))
    return "walk,tick,height,pace,way", known, new


def write(name):
    """`net.yaml`, `data.csv` and `new.csv`, in the working folder."""
    make = {"series": _sales, "sequences": _walks}.get(name, _houses)
    titles, known, new = make(np.random.default_rng(0))
    for file, lines in (("data.csv", known), ("new.csv", new)):
        Path(file).write_bytes("\n".join([titles, *lines, ""]).encode())
    Path("net.yaml").write_bytes(CONFIGS[name].lstrip().encode())
