"""Forecasts of `init`'s untouched configs on public sets, beside statsforecast's Theta and ETS.

    python -m benchmarks.competitions FOLDER

Somewhere in FOLDER lie ETTh1.csv and pairs NAME_history.csv.gz and NAME_holdout.csv.gz, with the
columns unique_id, ds and y. A name that ends in hourly, monthly or quarterly gives the season of
MASE and of the classical methods. Times are those of whole processes, from their start.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd

from benchmarks.children import ROOT

SEASONS = {"hourly": 24, "monthly": 12, "quarterly": 4, "carparts": 12}
ETT_SPLIT = {"train": 8640, "validation": 2880, "test": 2880}
ETT_HORIZON = 96
ETT_SEASON = 24
ETT_HISTORY = 1008  # rows that a classical method is fitted to
METHODS = ("Theta", "ETS")


def timed(folder, *commands):
    """Run commands one after another, and return the last one's output and the seconds of all."""
    began = time.perf_counter()
    for command in commands:
        done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, check=False)
        if done.returncode:
            sys.exit(done.stderr.decode())
    return done.stdout, time.perf_counter() - began


def trainnet(*arguments):
    return [sys.executable, "-m", "trainnet", *arguments]


class Competition:
    """A history and its hold-out. Mostly zeros are scored by RMSE, and all else by MASE."""

    def __init__(self, path, season):
        self.path = path.resolve()
        self.season = season
        history = pd.read_csv(path)
        self.holdout = pd.read_csv(path.with_name(path.name.replace("_history", "_holdout")))
        self.horizon = len(self.holdout) // self.holdout.unique_id.nunique()
        self.metric = "RMSE" if (history.y == 0).mean() > 0.5 else "MASE"
        by_series = history.groupby("unique_id")
        self.scales = by_series.y.diff(season).abs().groupby(history.unique_id).mean()
        repeated = {name: np.resize(y[-season:], self.horizon) for name, y in by_series.y}
        self.naive = pd.DataFrame(repeated).melt(var_name="unique_id", value_name="y")

    def aligned(self, forecast):
        """Return a forecast's rows in the hold-out's order."""
        keys = [
            pd.MultiIndex.from_arrays([table.unique_id, table.groupby("unique_id").cumcount()])
            for table in (forecast, self.holdout)
        ]
        return forecast.set_index(keys[0]).loc[keys[1]].reset_index(drop=True)

    def score(self, forecast):
        errors = self.aligned(forecast).y - self.holdout.y
        if self.metric == "RMSE":
            return (errors**2).mean() ** 0.5
        return (errors.abs().groupby(self.holdout.unique_id).mean() / self.scales).mean()

    def ours(self, folder, training, band):
        """Return the score, the seconds, and what else there is to say of one run."""
        options = ["--target", "y", "--horizon", self.horizon, *(["--quantiles"] if band else [])]
        first = timed(folder, trainnet("init", self.path, *options))[1]
        output, second = timed(folder, trainnet("train", "net.yaml", *training))
        third = timed(folder, trainnet("predict", "run", self.path, "--output", "out.csv"))[1]
        forecast = self.aligned(pd.read_csv(folder / "out.csv"))
        test = json.loads(output)["test"]
        remarks = {"test split, MASE / naive": test["mase"] / test["naive_mase"]}
        remarks["lowest"] = forecast.y.min()
        if band:
            remarks["covered"] = self.holdout.y.between(forecast.y_p10, forecast.y_p90).mean()
        return self.score(forecast), first + second + third, remarks

    def classical(self, folder, command):
        output = folder / "out.csv"
        seconds = timed(folder, [*command, self.path, self.horizon, self.season, output])[1]
        return self.score(pd.read_csv(output)), seconds


class Ett:
    """ETTh1 in its usual split. The classical methods are fitted anew for each forecast, so they
    and the naive forecast get only every 96th origin of the test split."""

    metric = "MSE"

    def __init__(self, path):
        self.path = path.resolve()
        table = pd.read_csv(path, index_col=0)
        self.targets = list(table.columns)
        training = table[: ETT_SPLIT["train"]]
        values = ((table - training.mean()) / training.std(ddof=0)).to_numpy()
        end = sum(ETT_SPLIT.values())
        origins = range(end - ETT_SPLIT["test"], end, ETT_HORIZON)
        rows = np.concatenate([values[at - ETT_HISTORY : at + ETT_HORIZON].T for at in origins])
        self.past, self.truth = np.split(rows, [ETT_HISTORY], axis=1)
        self.naive = np.tile(self.past[:, -ETT_SEASON:], ETT_HORIZON // ETT_SEASON)

    def score(self, forecast):
        return ((np.reshape(forecast, self.truth.shape) - self.truth) ** 2).mean()

    def ours(self, folder, training, band):
        options = [word for name in self.targets for word in ("--target", name)]
        options += ["--horizon", ETT_HORIZON, "--set", f"data.split={json.dumps(ETT_SPLIT)}"]
        options += ["--quantiles"] if band else []
        first = timed(folder, trainnet("init", self.path, *options))[1]
        output, second = timed(folder, trainnet("train", "net.yaml", *training))
        third = timed(folder, trainnet("predict", "run", self.path))[1]
        test = json.loads(output)["test"]
        remarks = {"covered": test["coverage"]} if band else {}
        return test["mse_standardized"], first + second + third, remarks

    def classical(self, folder, command):
        history = folder / "history.csv"
        output = folder / "out.csv"
        pd.DataFrame(self.past.T).melt(var_name="unique_id", value_name="y").to_csv(history)
        seconds = timed(folder, [*command, history, ETT_HORIZON, ETT_SEASON, output])[1]
        return self.score(pd.read_csv(output).y.to_numpy()), seconds


def sets_in(folder, names):
    for path in sorted([*folder.rglob("*_history.csv.gz"), *folder.rglob("ETTh1.csv")]):
        name = path.name.partition(".")[0].removesuffix("_history")
        if names and name not in names:
            continue
        season = SEASONS.get(name.rpartition("_")[2], 1)
        yield name, Ett(path) if name == "ETTh1" else Competition(path, season)


def report(name, data, options):
    runs = []
    for seed in range(options.seeds):
        training = ["--seed", seed, "--backend", options.backend, "--out", "run", "--json"]
        with tempfile.TemporaryDirectory() as folder:
            runs.append(data.ours(Path(folder), training, options.band))
    scores, times, remarks = zip(*runs, strict=True)
    each = ", ".join(f"{score:.3f}" for score in scores)
    print(f"{name}, {data.metric}\n  naive     {data.score(data.naive):.3f}")
    print(f"  trainnet  {mean(scores):.3f} in {mean(times):.0f} s (each seed: {each})")
    for key in remarks[0]:
        print(f"            {key}: {mean(own[key] for own in remarks):.3f}", flush=True)
    for method in options.methods:
        command = [options.python, ROOT / "benchmarks" / "classical.py", method]
        with tempfile.TemporaryDirectory() as folder:
            score, seconds = data.classical(Path(folder), command)
        print(f"  {method:10}{score:.3f} in {seconds:.0f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="*", help="their names; default: all")
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--band", action="store_true", help="give `init` `--quantiles`")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS)
    parser.add_argument("--python", default=sys.executable, help="one that has statsforecast")
    options = parser.parse_args()
    for name, data in sets_in(options.folder, options.sets):
        report(name, data, options)


if __name__ == "__main__":
    main()
