"""What `init` chooses for a forecast, from the properties of its history."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import yaml

import trainnet
from tests.support.tables import predicted
from trainnet.data.series.calendar import holidays_of


def init(cli, table, horizon, *options):
    """Return the config that `init` writes, and the choices that it prints."""
    table.to_csv("data.csv", index=False)
    Path("net.yaml").unlink(missing_ok=True)
    said = cli("init", "data.csv", "--target", "y", "--horizon", horizon, "--json", *options).json
    return yaml.safe_load(Path("net.yaml").read_text(encoding="utf-8")), said["choices"]


def long(values, times):
    """Return a long table of `values` [series, times]."""
    names = [f"s{number}" for number in range(len(values))]
    return pd.DataFrame(
        {"t": np.tile(times, len(values)), "sku": np.repeat(names, len(times)), "y": values.ravel()}
    )


def promoted(months, ahead=12):
    """Monthly sales that a promotion doubles, with the promotions of the months ahead."""
    random = np.random.default_rng(0)
    promo = random.random((40, months + ahead)) < 0.3
    sales = 50 * (1 + promo) * random.normal(1, 0.03, promo.shape)
    sales[:, months:] = np.nan
    times = pd.date_range("2018-01-01", periods=months + ahead, freq="MS")
    return long(sales, times).assign(promo=promo.ravel().astype(int))


@pytest.mark.parametrize("months", [20, 36, 48, 60])
def test_short_histories_get_a_split_that_trains(months, cli):
    config, said = init(cli, promoted(months), 12)
    assert config["data"]["split"] == {"validation": 12, "test": 12 if months > 20 else 0}
    assert min(config["sweep"]["data.window"]) >= 12
    assert said["windows"].split(",")[0] in cli("validate", "net.yaml").out


def test_each_step_ahead_sees_its_own_promotion(cli):
    table = promoted(36)
    init(cli, table, 12, "--set", "data.split={validation: 12, test: 0}")
    cli("train", "net.yaml", "--out", "run", "--members", 1)
    forecasts = []
    for promo in (0, 1):
        table.loc[table.y.isna(), "promo"] = promo
        table.to_csv("new.csv", index=False)
        forecasts.append(predicted(cli("predict", "run", "new.csv")).groupby("step").y.mean())
    assert (forecasts[1] / forecasts[0]).between(1.7, 2.3).all()


def test_days_without_a_row_are_days_without_sales(cli):
    counts = np.random.default_rng(0).poisson(0.4, (10, 200))
    table = long(counts, pd.date_range("2022-01-01", periods=200))
    config, said = init(cli, table[table.y > 0], 14)
    assert config["data"]["resample"] == {"every": "1d", "how": "sum", "empty": "zero"}
    assert "a period without rows is 0" in said["resample"]
    assert config["loss"] == {"type": "poisson"}
    on_weekdays = table[table.t.dt.day_of_week < 5].assign(y=table.y + 1)
    assert "resample" not in init(cli, on_weekdays, 14)[0]["data"]


def test_a_rare_day_without_receipts_is_0_and_a_steady_meters_is_a_gap(cli):
    random = np.random.default_rng(0)
    steady = np.arange(0, 200, 1 / 8)
    for days, empty in ((np.sort(random.uniform(0, 200, 1600)), "zero"), (steady, "gap")):
        stamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(days[days // 1 != 50], "D")
        pd.DataFrame({"at": stamps.round("s"), "y": 2}).to_csv("till.csv", index=False)
        options = "--every", "1d", "--set", "data.resample.how=sum", "--output", f"{empty}.yaml"
        cli("init", "till.csv", "--target", "y", *options)
        resample = yaml.safe_load(Path(f"{empty}.yaml").read_text())["data"]["resample"]
        assert resample.get("empty", "gap") == empty


@pytest.mark.parametrize(("period", "slope"), [(12, 1), (12, 0), (7, 3), (4, 1)])
def test_a_season_is_found_on_a_trend(period, slope, cli):
    steps = np.arange(1, 121)
    table = pd.DataFrame({"t": steps, "y": slope * steps + 20 * np.sin(2 * np.pi * steps / period)})
    assert init(cli, table, 12)[0]["data"]["season"] == period


def test_series_that_end_apart_with_a_day_and_a_week(cli):
    hours = np.arange(700)
    shape = (5 + np.sin(2 * np.pi * hours / 24)) * np.where(hours // 24 % 7 < 5, 1, 0.6)
    table = long(shape * np.random.default_rng(0).normal(1, 0.01, (6, 700)), hours + 1)
    table = table[(table.sku > "s2") | (table.t <= 500)].assign(region=table.sku > "s3")
    config, said = init(cli, table, 48, "--quantiles")
    data = config["data"]
    assert (data["season"], data["minimum"], data["static"]) == (24, 0, ["region"])
    assert "after 168 steps" in said["season"]
    assert data["split"]["by_series"]
    assert config["loss"]["calibrate"]
    assert config["train"]["refit"]


def test_holidays_are_found_where_they_matter(cli):
    days = pd.date_range("2021-01-01", "2023-12-31")
    noise = np.random.default_rng(0).normal(0, 1, len(days))
    is_closed = days.isin(holidays_of("JP", 2021, 2023).astype("datetime64[D]"))
    config, _ = init(cli, pd.DataFrame({"t": days, "y": noise - 8 * is_closed}), 7)
    assert config["data"]["holidays"] == "JP"
    assert "minimum" not in config["data"]
    noise[days == "2022-07-04"] = 1000
    assert "holidays" not in init(cli, pd.DataFrame({"t": days, "y": noise}), 7)[0]["data"]


def test_a_given_key_is_not_raced(cli):
    config, _ = init(cli, promoted(48), 12, "--set", "data.window=20")
    assert config["data"]["window"] == 20
    assert "data.window" not in config["sweep"]
    config, _ = init(cli, promoted(60), 3, "--set", "data.relative=true")
    assert "window_scale" not in config["data"]


def test_a_static_column_that_goes_on_into_the_future_is_not_known(cli):
    table = promoted(48)
    table["region"] = np.where(table.sku > "s2", "north", "south")
    for options in ((), ("--set", "data.static=[region]")):
        data = init(cli, table, 12, *options)[0]["data"]
        assert (data["static"], data["known"]) == (["region"], ["promo"])
    config, said = init(cli, table.drop(columns="promo"), 12)
    assert "known" not in config["data"]
    assert "480 of the future" in said["rows"]


def test_chance_in_one_of_a_few_series_is_no_longer_season(cli):
    week = 1 + 0.3 * np.sin(2 * np.pi * np.arange(200) / 7)
    for seed in range(8):
        values = week * np.random.default_rng(seed).lognormal(0, 0.2, (6, 200))
        table = long(values, pd.date_range("2023-01-01", periods=200))
        assert init(cli, table, 7)[1]["season"] == "7: it repeats after 7 days"


def test_a_given_test_split_reaches_no_pattern(cli):
    steps = np.arange(400)
    y = np.random.default_rng(0).normal(0, 1, 400) + 9 * (steps >= 200) * (steps % 7 == 0)
    table = pd.DataFrame({"t": pd.date_range("2023-01-01", periods=400), "y": y})
    assert init(cli, table, 7)[0]["data"]["season"] == 7
    assert "season" not in init(cli, table, 7, "--set", "data.split.test=200")[0]["data"]


@pytest.mark.parametrize("scaling", ["deviation", "none"])
def test_only_the_target_that_was_never_negative_stays_so(scaling, cli):
    values = np.random.default_rng(0).normal(0, 1, (2, 2, 80))
    table = long(abs(values[0]), np.arange(80)).assign(change=values[1].ravel())
    options = "--target", "change", "--quantiles", "--set", f"data.window_scale={scaling}"
    assert init(cli, table, 3, *options)[0]["data"]["minimum"] == [0, None]
    cli("train", "net.yaml", "--out", "run", "--members", 1, "--epochs", 1)
    table.assign(y=table.y - 50, change=table.change - 50).to_csv("low.csv", index=False)
    outcome = cli("predict", "run", "low.csv")
    assert "`y` goes down" in outcome.err
    assert "`change` goes down" not in outcome.err
    assert predicted(outcome).y_p10.min() == 0
    assert predicted(outcome).change_p10.max() < 0
    cli("export", "run", "--output", "net.onnx")
    session = onnxruntime.InferenceSession("net.onnx")
    windows = np.full((1, *session.get_inputs()[0].shape[1:]), -50, np.float32)
    (exported,) = session.run(None, {"x": windows})
    assert exported == pytest.approx(trainnet.load("run").predict(windows), rel=1e-4)
    for wrong, words in (("[0]", "1 value for 2 targets"), ("low", "a number, or a list")):
        assert words in cli("validate", "net.yaml", "--set", f"data.minimum={wrong}", status=2).err


def test_a_later_target_gives_the_season(cli):
    noise = np.random.default_rng(0).normal(0, 1, (2, 200))
    table = pd.DataFrame({"t": pd.date_range("2023-01-01", periods=200), "y": noise[0]})
    table["visits"] = noise[1] + 5 * (table.t.dt.day_of_week > 4)
    assert init(cli, table, 7, "--target", "visits")[0]["data"]["season"] == 7
