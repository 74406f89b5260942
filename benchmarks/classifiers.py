"""Test scores of `init`'s untouched configs on sequences, logs and photos, beside MiniRocket's.

    python -m benchmarks.classifiers FOLDER --peer PYTHON

FOLDER holds the files that `TASKS` names: sets of the UCR and UEA archives, seglearn's watch data,
NASA's C-MAPSS FD001, and the ants and bees of PyTorch's tutorial. `init` and `train` see only the
training file. PYTHON is one that has aeon, which pins its own NumPy and Numba.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import trainnet


@dataclass(frozen=True)
class Task:
    train: str
    test: str
    options: dict = field(default_factory=dict)  # of `init`


def archived(name):
    return Task(f"sequences/{name}_TRAIN.ts", f"sequences/{name}_TEST.ts")


def logged(name, **options):
    return Task(f"logs/{name}_train.csv.gz", f"logs/{name}_test.csv.gz", options)


AVERAGED = ("GunPoint", "ArrowHead", "OSULeaf")
TASKS = {
    **{name: archived(name) for name in (*AVERAGED, "JapaneseVowels")},
    "watch": logged("watch", target="activity"),
    "turbofan": logged("turbofan", target="rul", set={"data.source": "windows"}),
    "ants_bees": Task("photos/ants_bees/train", "photos/ants_bees/val"),
}


def data_keys(run):
    """Return a run's resolved `data` section, with a lone name in place of each list of one."""
    data = yaml.safe_load((run / "config.yaml").read_text(encoding="utf-8"))["data"]
    lone = [key for key in ("target", "id") if isinstance(data.get(key), list)]
    return data | {key: data[key][0] for key in lone}


def score_of(run, test, data, backend):
    """Return the accuracy in percent, or for amounts the RMSE at each recording's last row."""
    model = trainnet.load(run, backend=backend)
    scores = model.test(test)
    if "accuracy" in scores:
        return 100 * scores.accuracy
    target = data["target"]
    id = data["id"]
    predicted = model.predict(test).groupby(id, sort=False)[target].last()
    truth = pd.read_csv(test).groupby(id)[target].last()
    return float(np.sqrt(np.mean((predicted.to_numpy() - truth.to_numpy()) ** 2)))


def peer_score(python, train, test, data, seed):
    cut = []
    if data["source"] == "windows":
        cut = [data["target"], data["id"], data["window"], data["stride"], *data["features"]]
    script = Path(__file__).with_name("peer_minirocket.py")
    command = list(map(str, [python, script, train, test, seed, *cut]))
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)


def measure(task, options):
    """Return each seed's score, the mean seconds of wall-clock and CPU time, and the peer's."""
    source = options.folder / task.train
    test = options.folder / task.test
    scores = []
    seconds = []
    peers = []
    with tempfile.TemporaryDirectory() as folder:
        train = Path(folder, source.name)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, train)
        config = trainnet.init(train, output=Path(folder, "net.yaml"), **task.options).config
        for seed in range(options.seeds):
            run = Path(folder, f"run{seed}")
            start = time.perf_counter(), time.process_time()
            # Member i of an ensemble has seed + i, so these seeds share no member.
            device = {"backend": options.backend, "threads": options.threads}
            trainnet.train(config, seed=100 * seed, out=run, **device)
            seconds.append(np.subtract((time.perf_counter(), time.process_time()), start))
            data = data_keys(run)
            scores.append(score_of(run, test, data, options.backend))
            if options.peer and not source.is_dir():
                peers.append(peer_score(options.peer, train, test, data, seed))
    return scores, np.mean(seconds, 0), peers


def mean_of(scores):
    return f"{statistics.mean(scores):.1f}" if scores else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", metavar="PYTHON", help="a Python that has aeon")
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    options = parser.parse_args()
    if not options.peer:
        print("MiniRocket is not run without --peer", file=sys.stderr)
    print("| task | trainnet | each seed | seconds | CPU seconds | MiniRocket |")
    print("| --- | ---: | --- | ---: | ---: | ---: |")
    ours = {}
    theirs = {}
    for name in options.only:
        ours[name], (wall, cpu), theirs[name] = measure(TASKS[name], options)
        each = ", ".join(f"{score:.1f}" for score in ours[name])
        cells = name, mean_of(ours[name]), each, f"{wall:.0f}", f"{cpu:.0f}", mean_of(theirs[name])
        print(f"| {' | '.join(cells)} |", flush=True)
    if set(AVERAGED) <= set(ours):
        means = [mean_of([s for name in AVERAGED for s in own[name]]) for own in (ours, theirs)]
        print(f"| mean of {', '.join(AVERAGED)} | {means[0]} | | | | {means[1]} |")


if __name__ == "__main__":
    main()
