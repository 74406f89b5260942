"""`predict` works in batches, which change no result and bound its memory."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trainnet
from tests.support.files import blobs, write_job
from tests.support.sales import sales
from trainnet.cli import output
from trainnet.models import prediction_file, predictions

SERIES = """
data:
  {source: series, path: sales.csv, target: units, id: store, known: promo, window: 7, horizon: 3}
layers: [flatten, linear]
loss: quantile
train: {max_steps: 3, batch_size: 4}
"""


def in_every_format(cli, *arguments):
    cli("predict", "run", *arguments, "-o", "out.npy")
    written = cli("predict", "run", *arguments, "-o", "out.csv", "--json").json
    printed = cli("predict", "run", *arguments).out
    listed = cli("predict", "run", *arguments, "--json").json
    assert printed == Path("out.csv").read_text(encoding="utf-8")
    assert (
        written["rows"] == listed["rows"] == len(listed["predictions"]) == printed.count("\n") - 1
    )
    numbers = np.load("out.npy")
    np.save("again.npy", numbers)
    assert Path("again.npy").read_bytes() == Path("out.npy").read_bytes()
    return numbers.tolist(), printed, listed


def shrink_batches(monkeypatch):
    monkeypatch.setattr(predictions, "_BATCH_VALUES", 1)
    monkeypatch.setattr(prediction_file, "_PIECE_CELLS", 25)


def test_batches_change_no_prediction_of_samples(cli, monkeypatch):
    cli("train", write_job(), "--out", "run")
    np.save("few.npy", blobs(20)[0])
    whole = in_every_format(cli, "data.npz", "few.npy")
    table = trainnet.load("run").predict("data.npz")
    shrink_batches(monkeypatch)
    assert in_every_format(cli, "data.npz", "few.npy") == whole
    pd.testing.assert_frame_equal(trainnet.load("run").predict("data.npz"), table)


def test_batches_change_no_forecast(cli, monkeypatch):
    sales(stores=14, days=40, ahead=5)[0].to_csv("sales.csv", index=False)
    Path("net.yaml").write_text(SERIES)
    cli("train", "net.yaml", "--out", "run")
    model = trainnet.load("run")
    x = np.random.default_rng(0).random((10, 7, len(model.inputs)))
    np.save("windows.npy", x)
    names = [f"S{number:02}" for number in range(8, 18)]
    calls = (["sales.csv", "--steps", 5], ["sales.csv", "--all"], ["windows.npy"])

    def results():
        return [in_every_format(cli, *call) for call in calls], model.predict(
            x, series=names
        ).tolist()

    whole = results()
    shrink_batches(monkeypatch)
    assert results() == whole


@pytest.mark.parametrize(
    ("rows", "options"),
    [(6000, ["-o", "out.npy"]), (250, ["-o", "out.csv"]), (250, []), (250, ["--json"])],
)
def test_memory_does_not_grow_with_the_output(rows, options, cli, monkeypatch):
    """The output's numbers alone would take more than the cap."""
    horizon = 100
    pd.DataFrame({"y": np.sin(np.arange(rows + horizon + 3))}).to_csv("y.csv", index=False)
    data = {"source": "series", "path": "y.csv", "target": "y", "window": 4, "horizon": horizon}
    data["split"] = {"validation": 0, "test": 0}
    config = {
        "data": data,
        "layers": ["flatten", "linear"],
        "train": {"max_steps": 1, "batch_size": 4},
    }
    trainnet.train(config, out="run")
    cli("predict", "run", "y.csv")  # compiles
    monkeypatch.setattr(predictions, "_BATCH_VALUES", 1)
    monkeypatch.setattr(output, "write", lambda *_, **__: None)
    peaks = []
    try:
        for extra in ([], ["--all"]):
            tracemalloc.start()
            cli("predict", "run", "y.csv", *options, *extra)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    finally:
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < rows * horizon * 8
