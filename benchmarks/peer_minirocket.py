"""Scores aeon's MiniRocket for `benchmarks.classifiers`, in an environment that has aeon.

    python benchmarks/peer_minirocket.py TRAIN TEST SEED [TARGET ID WINDOW STRIDE FEATURE...]

The files are `.ts` files, or else logs, which are cut into the windows that trainnet scores. It
prints the accuracy, or for amounts the RMSE at each recording's last row.
"""

import sys

import numpy as np
import pandas as pd
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.datasets import load_from_ts_file
from aeon.regression.convolution_based import MiniRocketRegressor

SHORTEST = 9  # steps; its kernels are that long


def sequences(*paths):
    """Return each file's samples and classes. Short samples repeat their last step."""
    loaded = [load_from_ts_file(path) for path in paths]
    steps = max(SHORTEST, *(sample.shape[1] for x, _ in loaded for sample in x))
    return [
        (np.stack([np.pad(s, ((0, 0), (0, steps - s.shape[1])), "edge") for s in x]), y)
        for x, y in loaded
    ]


def windows(table, target, id, features, window, stride):
    """Cut a log into [windows, features, steps]. A stride of 0 gives each recording's last."""
    x = []
    y = []
    for _, rows in table.groupby(id):
        last = len(rows) - 1
        ends = np.unique([*(range(window - 1, last, stride) if stride else ()), last])
        picked = np.maximum(ends[:, None] + np.arange(1 - window, 1), 0)
        x.append(rows[features].to_numpy(np.float32)[picked].transpose(0, 2, 1))
        y.append(rows[target].to_numpy()[ends])
    return np.concatenate(x), np.concatenate(y)


def logs(paths, target, id, window, stride, *features):
    train, test = map(pd.read_csv, paths)
    features = [name for name in features if train[name].nunique() > 1]
    mean = train[features].mean()
    deviation = train[features].std()
    for table in (train, test):
        table[features] = (table[features] - mean) / deviation
    window = int(window)
    has_classes = not pd.api.types.is_numeric_dtype(train[target])
    # Its ridge regression takes cubic time in the windows, so it trains on fewer of them.
    strides = max(window // 8, 1), int(stride) if has_classes else 0
    cuts = zip((train, test), strides, strict=True)
    return [windows(table, target, id, features, window, step) for table, step in cuts]


def main():
    train, test, seed, *cut = sys.argv[1:]
    (x, y), (new_x, truth) = logs((train, test), *cut) if cut else sequences(train, test)
    if y.dtype.kind in "if":
        model = MiniRocketRegressor(random_state=int(seed)).fit(x, y.astype(float))
        print(np.sqrt(np.mean((model.predict(new_x) - truth) ** 2)))
    else:
        model = MiniRocketClassifier(random_state=int(seed)).fit(x, y.astype(str))
        print(100 * np.mean(model.predict(new_x) == truth))


if __name__ == "__main__":
    main()
