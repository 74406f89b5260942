"""Scaled, padded and flat windows, and what follows training: the race, the band, the floor."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trainnet
from tests.support.tables import daily, dataset_of, predicted, said, write_config
from trainnet.models.model_file import load_model
from trainnet.training.job import read_job
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Trainer

FLAT = "layers: [linear]\n"
CALIBRATED = "loss: {type: quantile, calibrate: true}"


def shops(lengths, seed=0):
    """Series of these lengths and of very different sizes, which all start on the same day."""
    random = np.random.default_rng(seed)
    tables = []
    for number, length in enumerate(lengths):
        dates = pd.date_range("2023-12-01", periods=length)
        promo = random.integers(0, 2, length)
        size = 10.0 ** (number % 4)
        noise = random.uniform(0.8, 1.2, (2, length))
        columns = {
            "date": dates.strftime("%Y-%m-%d"),
            "shop": f"s{number}",
            "floor": number % 3,
            "promo": promo,
            "price": size * (2 - promo / 2),
            "units": size * (1 + promo) * noise[0],
            "visits": size * (3 + dates.day_of_week) * noise[1],
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def test_a_step_follows_the_formulas(backend, cli):
    """Two independent targets, padded, in logarithms, with a scaled loss, against plain NumPy."""
    table = shops([9, 3, 12])
    keys = "target: [units, visits], id: shop, window: 4, horizon: 3, season: 2, known: [price], "
    keys += "static: [floor], pad: true, window_scale: deviation, transform: log, "
    keys += "layout: independent, split: {validation: 0, test: 3, by_series: true}"
    rest = "layers: [{type: linear, bias: false, filler: {type: constant, value: 0.05}}]\n"
    rest += "loss: {type: mse, scaled: true}\nsolver: {learning_rate: 1}\n"
    rest += "train: {epochs: 1, batch_size: 64, precision: float32}"
    job = read_job(Path(write_config(table, keys, rest=rest)))
    Trainer(job, backend, TrainingListener()).run(Path("run"))
    model = load_model(Path("run"))
    floors = model.scalers.inputs
    place = [item.column for item in model.columns.inputs].index("floor")

    gradient = np.zeros((3, 12))
    count = 0
    for _, own in table.groupby("shop"):
        rows = len(own) - 3
        price = own.price.to_numpy()
        floor = (own.floor.iloc[0] - floors.center[place]) / floors.spread[place]
        for values in own[["units", "visits"]].to_numpy().T[:, :rows] if rows else ():
            seasonal = np.abs(values[2:] - values[:-2])
            scale = (seasonal.sum() + 2 * np.abs(np.diff(values)).mean()) / (len(seasonal) + 2)
            for last in range(rows - 1):
                seen = np.maximum(np.arange(last - 3, last + 1), 0)
                offset = 0.02 * values[seen].mean()
                logs = np.log(values[seen] + offset)
                level = logs[-2:].mean()
                prices = np.append(price[seen], price[last + 1 : last + 4]) / price[seen].mean()
                x = np.concatenate([(logs - level) / (logs.std() + 1e-9), [floor], prices - 1])
                grown = np.exp(0.05 * x.sum() * logs.std() + level)
                truth = values[last + 1 : last + 4]
                slopes = 2 * (grown - offset - truth) / scale**2 * grown * logs.std()
                gradient[: len(truth)] += slopes[:, None] * x
                count += len(truth)
    assert_allclose(model.state["0.weight"], 0.05 - gradient / count, rtol=2e-3, atol=2e-4)


def test_a_race_with_a_band_agrees_everywhere(cli, backend_name):
    table = shops([*range(40, 100, 2), 5])
    keys = "id: shop, features: [units], window: 8, horizon: 2, known: [promo], static: [floor], "
    keys += "pad: true, window_scale: mean, layout: flat, minimum: 0.8, holidays: US, "
    keys += "calendar: [7], split: {validation: 12, test: 3, by_series: true}"
    rest = FLAT + "loss: {type: quantile, scaled: true, calibrate: true}\n"
    rest += "solver: {type: adam, schedule: cosine}\n"
    rest += "train: {epochs: 8, members: 3, keep: blend, refit: true, monitor: mase}\n"
    rest += "sweep: {solver.learning_rate: [0.02, 0.000001, 0.03]}"
    config = write_config(table, keys, rest=rest)
    result = cli("train", config, "--out", "run", "--json", "--backend", backend_name).json
    assert not result["members"][1]["kept"]
    assert result["validation"]["coverage"] == pytest.approx(0.8, abs=0.02)
    assert len(result["test"]["by_series"]) == 31
    assert cli("test", "run", "--json").json["coverage"] == pytest.approx(
        result["test"]["coverage"], abs=0.01
    )
    assert "over 31 series: the model is" in cli("test", "run").out
    saved = Path("run/model.safetensors").read_bytes()
    cli("resume", "run", "--backend", backend_name)
    assert Path("run/model.safetensors").read_bytes() == saved
    stored = load_model(Path("run"))
    assert stored.scalers.band == stored.scored.scalers.band is not None

    shops([20]).assign(units=-1).to_csv("low.csv", index=False)
    assert "`units` goes down to -1" in cli("predict", "run", "low.csv", "--all").err
    later = shops([45, 3], seed=1).replace({"s1": "new"})
    later.to_csv("later.csv", index=False)
    every = predicted(cli("predict", "run", "later.csv", "--all"))
    assert (every.trained == ((every.shop == "s0") & (every.date <= "2024-01-09"))).all()
    assert every.units_p10.min() == 0.8
    future = later.assign(units=later.units.mask(later.groupby("shop").cumcount(False) < 2))
    model = trainnet.load("run")
    found = model.predict(future)
    assert list(found.date.astype(str)[:2]) == ["2023-12-02", "2023-12-03"]  # from one row
    bands = ["units_p10", "units", "units_p90"]
    assert_allclose(found[bands], every.groupby("shop").tail(2)[bands], rtol=1e-5)

    raw_data = read_job(Path(config)).dataset.main
    windows = raw_data.samples(raw_data.sample_ids[::50]).reshape(-1, *raw_data.sample_shape)
    cli("export", "run", "--output", "net.onnx")
    (exported,) = onnxruntime.InferenceSession("net.onnx").run(None, {"x": windows})
    assert_allclose(exported, model.predict(windows), rtol=1e-4)


@pytest.mark.parametrize(
    ("keys", "rest"),
    [
        ("window_scale: mean, layout: flat", FLAT + "loss: poisson"),
        ("window_scale: deviation, target: [temp, units], layout: independent", FLAT),
        (
            "transform: log, pad: true",
            "layers: [flatten, linear]\nloss: {type: quantile, calibrate: true}",
        ),
    ],
)
def test_a_lone_network_exports_and_scores_as_it_trained(keys, rest, cli):
    config = write_config(daily(), f"horizon: 2, {keys}", rest=rest)
    result = cli("train", config, "--out", "run", "--json", "--epochs", 1).json
    assert cli("test", "run", "--json").json["loss"] == pytest.approx(result["test"]["loss"])
    if band := load_model(Path("run")).scalers.band:  # fitted to few rows
        assert band.factors[0] == band.factors[2]
        assert band.are_relative == (True,)
    raw_data = read_job(Path(config)).dataset.main
    windows = raw_data.samples(raw_data.sample_ids).reshape(-1, *raw_data.sample_shape)
    cli("export", "run", "--output", "net.onnx")
    (exported,) = onnxruntime.InferenceSession("net.onnx").run(None, {"x": windows})
    assert_allclose(exported, trainnet.load("run").predict(windows), rtol=1e-4, atol=1e-3)
    every = predicted(cli("predict", "run", "data.csv", "--all"))
    assert (every.trained == (every.date <= daily().date[83])).all()


def test_every_series_is_tested_or_named(cli):
    table = shops([40, 40, 20, 4])
    keys = "id: shop, horizon: 2, split: {validation: 4, test: 4"
    assert "leave out 1 of 4 series: `s2`" in said(dataset_of(table, keys + "}"))
    dataset = dataset_of(table, keys + ", by_series: true}, pad: true, window_scale: mean")
    assert dataset.sizes == {"train": 31 + 31 + 11, "validation": 9, "test": 9 + 2}
    assert "series" not in said(dataset)
    assert dataset_of(table, keys + "}, recent: 3").sizes["train"] == 9


def test_the_calendar_counts_holidays_and_days_of_the_year(cli):
    def inputs(freq, keys):
        dates = pd.date_range("2023-01-01", periods=400 if freq == "D" else 40, freq=freq)
        table = pd.DataFrame({"date": dates, "units": np.arange(len(dates)) % 5})
        return pd.DataFrame(dataset_of(table, keys).main.inputs, dates)

    days = inputs("D", "holidays: de-by, calendar: [yearday]")
    assert list(days.index[days[3] == 1][:3].day) == [1, 6, 7]  # New Year, Epiphany, Good Friday
    assert days[6]["2023-12-24"] == 1  # a row ahead
    assert_allclose(days.loc[["2023-01-01", "2023-07-02", "2024-01-01"], 2], [1, -1, 1], atol=0.01)
    assert list(inputs("MS", "holidays: DE")[1][:6]) == [1, 0, 0, 2, 3, 0]


@pytest.mark.parametrize(
    ("keys", "rest", "words"),
    [
        ("transform: log, target: temp", "", "needs targets of at least 0"),
        ("window_scale: mean, features: [temp]", "", "each target's past among the `features`"),
        ("window_scale: mean, relative: true", "", "`relative` does not go with"),
        ("window_scale: deviation", "loss: poisson", "no other scaling than"),
        ("window_scale: mean, target: sky", "", "is for amounts, not classes"),
        ("layout: independent, target: [units, temp]", "", "keep a step for each target"),
        ("layout: flat, known: [temp], horizon: 9", "", "first 2 steps ahead cannot see"),
        ("static: [sky]", "", "changes within its series"),
        ("holidays: Narnia", "", "no holidays are known for `Narnia`"),
        ("pad: true, window: 2000000000", "", "use a shorter window, or no `pad`"),
        ("calendar: [1]", "", "numbers of steps from 2 on"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(keys, rest, words, cli):
    config = write_config(daily(), keys, rest=f"layers: [flatten, linear]\n{rest}")
    assert words in " ".join(cli("validate", config, status=2).err.split())
