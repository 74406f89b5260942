"""The band of one short series, whose validation split is too little to go by."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trainnet
from tests.support.tables import dataset_of, write_config
from trainnet.data.series.changes import naive_errors
from trainnet.models.model_file import load_model

HORIZON = 6
KEYS = (
    f"target: [walk, level], horizon: {HORIZON}, window: 4, window_scale: deviation, "
    "layout: independent, pad: true, split: {validation: 6, test: 6}"
)
NETWORK = """
layers: [{type: linear, name: out, filler: {type: constant, value: 0}}]
loss: {type: quantile, calibrate: true}
solver: {type: adam, learning_rate: 0.02}
train: {epochs: 20, batch_size: 16}
"""


def walks(rows):
    """Return a random walk around 0, and one that moves by 3% a step."""
    steps = np.random.default_rng(0).normal(size=(2, rows))
    steps[:, 68:74] /= 2  # the validation split happens to be calm
    columns = {
        "walk": np.cumsum(steps[0]) - 3,
        "level": 100 * np.exp(0.03 * np.cumsum(steps[1])),
    }
    return pd.DataFrame(columns)


def test_the_band_of_one_short_series_holds_what_comes(cli):
    table = walks(2000)
    config = write_config(table[:80], KEYS, rest=NETWORK)
    cli("train", config, "--out", "run")
    band = load_model(Path("run")).scalers.band
    assert band.are_relative == (False, True)

    rows = np.lib.stride_tricks.sliding_window_view(table[80:], 4 + HORIZON, axis=0)
    windows, truth = np.split(rows.transpose(0, 2, 1).astype(np.float32), [4], axis=1)
    forecasts = trainnet.load("run").predict(windows)
    low, _, high = np.moveaxis(forecasts.reshape(*truth.shape, 3), -1, 0)
    covered = ((low <= truth) & (truth <= high)).mean((0, 1))
    assert covered == pytest.approx(0.8, abs=0.15)  # one split of six rows cannot be exact
    widths = (high - low).mean(0)
    assert (widths[-1] > 1.5 * widths[0]).all()

    cli("export", "run", "--output", "net.onnx")
    (exported,) = onnxruntime.InferenceSession("net.onnx").run(None, {"x": windows[:50]})
    assert_allclose(exported, forecasts[:50], rtol=1e-4, atol=1e-3)


def test_a_model_that_is_far_better_than_the_naive_forecast_keeps_a_narrow_band(cli):
    table = pd.DataFrame({"walk": np.arange(80.0) - 20, "level": np.arange(80.0) + 100})
    config = write_config(table, KEYS, rest=NETWORK)
    cli("train", config, "--out", "run")
    last = trainnet.load("run").predict(table).iloc[-1]
    assert last.walk_p90 - last.walk_p10 < 2  # the naive forecast's band is 19 wide
    assert last.level_p90 - last.level_p10 < 2


def test_naive_errors_go_by_whole_seasons_and_skip_the_padding(cli):
    table = pd.DataFrame({"units": np.arange(12.0)})
    keys = "horizon: 5, lead: 2, window: 2, season: 2, pad: true, split: {validation: 0, test: 0}"
    raw_data = dataset_of(table, keys).main
    first_rows = np.arange(raw_data.rows) < raw_data.timeline.padding + 6
    assert naive_errors(raw_data, np.ones(raw_data.rows, bool)).ravel().tolist() == [2, 4, 4, 6, 6]
    assert naive_errors(raw_data, first_rows).ravel().tolist() == [2, 4, 4, 4, 4]
