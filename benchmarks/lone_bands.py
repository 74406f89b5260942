"""The 10% to 90% bands of series that are each trained on alone, beside statsforecast's ETS.

    python -m benchmarks.lone_bands FOLDER

FOLDER is that of `benchmarks.competitions`. The pinball loss is the mean of the two quantiles',
divided by the series' mean change over a season.
"""

import argparse
import logging
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

import trainnet
from benchmarks.children import ROOT
from benchmarks.competitions import sets_in, timed


def picked(names, count):
    """Return evenly spaced names of odd checksum. The band's rule was chosen on the even ones."""
    odd = [name for name in names if zlib.crc32(name.encode()) % 2]
    return odd[:: max(len(odd) // count, 1)][:count]


def our_band(series, horizon, folder):
    path = folder / "series.csv"
    config = folder / "net.yaml"
    series[["ds", "y"]].to_csv(path, index=False)
    trainnet.init(path, output=config, target="y", horizon=horizon, quantiles=True)
    run = trainnet.train(config, out=folder / "run", threads=1).run
    return trainnet.load(run, threads=1).predict(path)[["y_p10", "y_p90"]].to_numpy()


def ets_bands(history, data, python):
    with tempfile.TemporaryDirectory() as folder:
        history.to_csv(Path(folder, "history.csv"), index=False)
        script = ROOT / "benchmarks" / "classical.py"
        arguments = ["ETS", "history.csv", data.horizon, data.season, "out.csv", 80]
        timed(folder, [python, script, *arguments])
        table = pd.read_csv(Path(folder, "out.csv"))
    return {
        name: rows[["y-lo-80", "y-hi-80"]].to_numpy() for name, rows in table.groupby("unique_id")
    }


def summary(bands, data):
    """Describe the bands [horizon, 2] of some series, by name."""
    covered = []
    losses = []
    for name, band in bands.items():
        errors = data.holdout.y[data.holdout.unique_id == name].to_numpy()[:, None] - band
        covered.append(((errors[:, 0] >= 0) & (errors[:, 1] <= 0)).mean())
        losses.append((errors * np.subtract([0.1, 0.9], errors < 0)).mean() / data.scales[name])
    return f"covers {np.mean(covered):.1%}, pinball loss {np.mean(losses):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="*", default=["m3_monthly", "tourism_monthly"])
    parser.add_argument("--series", type=int, default=60, help="of each set")
    parser.add_argument("--python", default=sys.executable, help="one that has statsforecast")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name, data in sets_in(options.folder, options.sets):
        history = pd.read_csv(data.path)
        history = history[history.unique_id.isin(picked(data.scales.index, options.series))]
        ours = {}
        for series, rows in history.groupby("unique_id"):
            with tempfile.TemporaryDirectory() as folder:
                ours[series] = our_band(rows, data.horizon, Path(folder))
        print(f"{name}, {len(ours)} series\n  trainnet  {summary(ours, data)}", flush=True)
        print(f"  ETS       {summary(ets_bands(history, data, options.python), data)}", flush=True)


if __name__ == "__main__":
    main()
