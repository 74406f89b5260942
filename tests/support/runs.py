"""Run folders compared, and a small table of many series to train on."""

from pathlib import Path

import numpy as np
import safetensors.numpy

SALES = """
data: {source: series, path: sales.csv, id: store, time: day, target: units, known: [promo],
       window: 7, horizon: 3, season: 7}
layers: [flatten, linear]
loss: {type: quantile, quantiles: [0.1, 0.5, 0.9]}
solver: {type: adam, learning_rate: 0.02}
train: {epochs: 4, batch_size: 16}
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


def write_sales(stores=("north", "south", "west"), days=100):
    """`net.yaml`, on `sales.csv`, whose last 3 days have promotions but no sales yet."""
    random, lines = np.random.RandomState(0), ["store,day,promo,units"]
    for number, store in enumerate(stores):
        for day in range(days + 3):
            promo = int(random.rand() < 0.2)
            units = 10 ** (1 + number % 3) * (3 + np.sin(day * 2 * np.pi / 7) + promo)
            sold = f"{units * (1 + 0.05 * random.randn()):.1f}" if day < days else ""
            lines.append(f"{store},{np.datetime64('2024-01-01') + day},{promo},{sold}")
    Path("sales.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    Path("net.yaml").write_text(SALES)
    return "net.yaml"
