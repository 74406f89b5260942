"""A model warns of inputs that are unlike its training's, and of no others."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trainnet
from tests.support.files import write_job
from trainnet.models.model_file import load_model

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def as_version_1(run):
    """Stores the model without the range, which only version 2 keeps."""
    model = load_model(run)
    scalers = replace(model.scalers, inputs=replace(model.scalers.inputs, low=(), high=()))
    Path(run, "model.safetensors").write_bytes(replace(model, scalers=scalers).to_bytes())


@pytest.mark.parametrize(
    ("normalize", "is_old"), [("standard", False), ("standard", True), ("none", False)]
)
def test_pixels_in_another_unit(normalize, is_old, cli):
    pixels = np.random.default_rng(0).integers(0, 256, (200, 1, 4, 4)).astype(np.uint8)
    write_job(pixels, np.arange(200) % 3, f"normalize: {normalize}", "[flatten, linear]")
    cli("train", "net.yaml", "--out", "run", "--epochs", 1)
    if is_old:
        as_version_1(Path("run"))
    model = trainnet.load("run")
    for usual in (pixels, pixels[:1], pixels[:1] / 4, np.zeros((1, 1, 4, 4))):
        model.predict(usual)
    for words, odd in (("a sliver of", pixels / 255), ("far outside", pixels * 256.0)):
        for x in (odd, odd[:1]):
            with pytest.warns(UserWarning, match=f"{words} training's range") as caught:
                model.predict(x)
            assert [item.filename for item in caught] == [__file__]
        model.predict(odd[1:2])  # a loop over single samples is warned once
        np.save("odd.npy", odd)
        assert words in cli("predict", "run", "odd.npy").err


def test_a_column_is_named_and_a_relative_level_may_drift(cli):
    hours = np.arange(200)
    table = pd.DataFrame({"load": 50 + hours % 24, "temp": 10 + hours % 11})
    table.to_csv("data.csv", index=False)
    data = {"source": "series", "path": "data.csv", "target": "load", "window": 4, "relative": True}
    config = {"data": data, "layers": ["flatten", "linear"], "train": {"max_steps": 1}}
    model = trainnet.load(trainnet.train(config).run)
    model.predict(table.assign(load=table["load"] + 1e4, temp=table["temp"] + 25))
    kelvin = table.assign(temp=table["temp"] + 273)
    window = kelvin[list(model.inputs)].to_numpy()[None, -4:]
    for x, options in ((kelvin, {}), (kelvin, {"all": True}), (window, {})):
        with pytest.warns(UserWarning, match=r"`temp` in .* reaches 2\d\d, .* \(10 to 20\)"):
            model.predict(x, **options)


@pytest.mark.parametrize(
    ("keys", "odd", "usual"),
    [
        ({}, (1.6, 0.001), (1.1,)),
        ({"relative": True}, (1000, 0.001), (1.6,)),
        ({"id": "site"}, (1.6, 1000), (1.1,)),
    ],
)
def test_a_forecast_from_another_level(keys, odd, usual, cli):
    hours = np.arange(200)
    table = pd.DataFrame({"site": hours // 100, "load": 50 + hours % 24, "temp": 10 + hours % 11})
    table["load"] *= 1 + 9 * table["site"] * ("id" in keys)
    table.to_csv("data.csv", index=False)
    data = {"source": "series", "path": "data.csv", "target": "load", "window": 4, **keys}
    data["features"] = ["load", "temp"]
    config = {"data": data, "layers": ["flatten", "linear"], "train": {"max_steps": 1}}
    run = trainnet.train(config).run
    for factor in (*odd, *usual):
        table.assign(load=table["load"] * factor).to_csv("new.csv", index=False)
        is_warned = "outside training's range" in cli("predict", run, "new.csv").err
        assert is_warned == (factor in odd)


def test_a_night_is_no_other_unit(cli):
    table = pd.DataFrame({"sun": np.where(np.arange(200) % 24 < 12, 0.3, 900)})
    table.to_csv("data.csv", index=False)
    data = {"source": "series", "path": "data.csv", "target": "sun", "window": 4}
    config = {"data": data, "layers": ["flatten", "linear"], "train": {"max_steps": 1}}
    run = trainnet.train(config).run
    assert "training's range" not in cli("predict", run, "data.csv").err
    (table / 5).clip(upper=1).to_csv("new.csv", index=False)
    assert "training's range" in cli("predict", run, "new.csv").err


def test_the_future_of_a_known_column(cli):
    hours = np.arange(200)
    table = pd.DataFrame({"load": np.where(hours < 199, 50 + hours % 24, np.nan), "on": hours % 2})
    table.to_csv("data.csv", index=False)
    data = {"source": "series", "path": "data.csv", "target": "load", "window": 4, "known": ["on"]}
    config = {"data": data, "layers": ["flatten", "linear"], "train": {"max_steps": 1}}
    model = trainnet.load(trainnet.train(config).run)
    model.predict(table)
    with pytest.warns(UserWarning, match=r"`on` in .* reaches 20, .* \(0 to 1\)"):
        model.predict(table.assign(on=np.where(hours < 199, table.on, 20)))
    with pytest.raises(trainnet.InputError, match="`on` holds `no`, which is not a number"):
        model.predict(table.assign(on=np.where(table.on, "yes", "no")))


def test_padding_is_not_doubted(cli):
    x = 1000 + np.random.default_rng(0).random((60, 5, 2))
    lengths = np.arange(60) % 3 + 3
    x[np.arange(5) >= lengths[:, None]] = 0
    layers = "[{type: rnn, rnn_type: gru, hidden_size: 3}, linear]"
    cli("train", write_job(x, np.arange(60) % 2, layers=layers, lengths=lengths), "--out", "run")
    model = trainnet.load("run")
    model.predict(x, lengths)
    model.predict(x[:1], lengths[:1])
    with pytest.warns(UserWarning, match="input 0 in the arrays reaches 0"):
        model.predict(x[:1], [4])
