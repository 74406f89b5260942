"""Small tables, and configs that read them, in the working folder."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from trainnet.training.job import read_job

LINEAR = "layers: [flatten, linear]\nsolver: {type: adam, learning_rate: 0.03, schedule: cosine}\n"


def daily(rows=120, start="2023-01-20"):
    """A weekly pattern in `units`, with a number and a word beside it."""
    random, dates = np.random.default_rng(0), pd.date_range(start, periods=rows)
    return pd.DataFrame(
        {
            "date": dates.strftime("%Y-%m-%d"),
            "units": (1200 + 150 * dates.day_of_week + random.normal(0, 20, rows))
            .to_numpy()
            .round(2),
            "temp": random.normal(3, 5, rows).round(1),
            "sky": random.choice(["rain", "sun", "überall"], rows),
        }
    )


def write_config(table, data="", source="series", rest=LINEAR, path="data.csv"):
    """`table` is a DataFrame, text, bytes, or None when the file is there already."""
    if isinstance(table, pd.DataFrame):
        table = table.to_csv(index=False)
    if table is not None:
        Path(path).write_bytes(table.encode() if isinstance(table, str) else table)
    keys = {"source": source, "path": path, "target": "units", "window": 7}
    keys = {k: v for k, v in keys.items() if f"{k}:" not in data}
    keys = {k: v for k, v in keys.items() if k != "window" or source == "series"}
    listed = ", ".join(f"{key}: {value}" for key, value in keys.items())
    Path("net.yaml").write_text(f"data: {{{listed}, {data}}}\n{rest}", encoding="utf-8")
    return "net.yaml"


def dataset_of(*arguments, **keys):
    return read_job(Path(write_config(*arguments, **keys))).dataset


def said(dataset):
    return "\n".join(item.message for item in dataset.warnings)


def predicted(outcome):
    return pd.read_csv(io.StringIO(outcome.out), keep_default_na=False)


def long_table(per_step=False):
    random = np.random.default_rng(0)
    lengths = random.integers(2, 7, 60)
    ids = np.repeat(np.arange(60), lengths)
    steps = np.concatenate([np.arange(length) for length in lengths])
    level = (ids % 2 * 2 - 1) + random.normal(0, 0.3, len(ids))
    labels = np.where((steps if per_step else ids) % 2, "up", "down")
    return pd.DataFrame({"run": ids, "t": steps, "level": level, "kind": labels}), lengths
