"""Series from end to end: scores, forecasts and their times, many series, known futures, bands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.sales import sales
from tests.support.tables import LINEAR, daily, dataset_of, predicted, said, write_config
from trainnet.data.times import Times
from trainnet.models.model_file import load_model
from trainnet.training.job import read_job

ALONE = "features: [units]"
QUANTILES = LINEAR + "loss: quantile\n"
STORES = "id: store, horizon: 3, known: [promo], calendar: [weekday], season: 7"


def train(cli, table, data="", rest=LINEAR, *options):
    return cli(
        "train", write_config(table, data, rest=rest), "--out", "run", "--json", *options
    ).json


def predict(cli, table=None, *options):
    if table is not None:
        table.to_csv("new.csv", index=False)
    return predicted(cli("predict", "run", "data.csv" if table is None else "new.csv", *options))


def rmse(values):
    return np.sqrt(np.nanmean(np.square(values)))


def test_scores_forecasts_and_weights_agree(cli, backend_name):
    """Two targets, relative, with a lead, a horizon and filled targets, against plain NumPy."""
    table = daily()
    table.loc[[30, 110, 111], "units"] = np.nan
    keys = "target: [units, temp], features: [temp, units], horizon: 3, lead: 2, relative: true"
    scores = train(
        cli, table, f"{keys}, season: 7, missing: fill", LINEAR, "--backend", backend_name
    )["test"]
    state, raw = load_model(Path("run")).state, table[["units", "temp"]]
    known, spread = raw.ffill().to_numpy(), raw.ffill()[:84].std(ddof=0).to_numpy()

    def forecast(origin):
        x = ((known[origin - 6 : origin + 1] - known[origin]) / spread)[:, ::-1]
        return (state["1.weight"] @ x.ravel() + state["1.bias"]).reshape(3, 2) * spread + known[
            origin
        ]

    origins = np.arange(100, 116)
    rows = origins[:, None] + [2, 3, 4]
    truth = raw.to_numpy()[rows]
    misses = np.stack([forecast(origin) for origin in origins]) - truth
    assert scores["samples"] == 16
    assert scores["rmse"] == pytest.approx(rmse(misses), rel=1e-4)
    assert scores["naive_rmse"] == pytest.approx(rmse(known[origins, None] - truth))
    assert scores["seasonal_naive_rmse"] == pytest.approx(rmse(known[rows - 7] - truth))
    assert scores["by_target"]["temp"]["rmse"] == pytest.approx(rmse(misses[..., 1]), rel=1e-4)
    assert scores["by_step"]["4"]["rmse"] == pytest.approx(rmse(misses[:, 2]), rel=1e-4)
    found = predict(cli, None, "--backend", backend_name)
    assert list(found.columns) == ["step", "date", "units", "temp"]
    assert list(found.date) == ["2023-05-21", "2023-05-22", "2023-05-23"]
    assert_allclose(found[["units", "temp"]], forecast(119), rtol=1e-4, atol=1e-3)
    every = predict(cli, None, "--all").query("origin == '2023-05-08'")
    assert_allclose(every[["units", "temp"]], forecast(108), rtol=1e-4, atol=1e-3)
    assert list(every.units_true)[:2] == ["", ""]


@pytest.mark.parametrize("loss", ["mse", "quantile"])
def test_a_step_on_relative_windows_follows_the_gradient(loss, cli, backend_name):
    table = daily()
    table.loc[[30, 31], "units"] = np.nan
    keys = "features: [units, temp], horizon: 2, relative: true, missing: fill, "
    keys += "split: {validation: 0, test: 0}"
    rest = "layers: [flatten, {type: linear, filler: {type: constant, value: 0.1}}]\n"
    rest += f"loss: {loss}\n"
    rest += "solver: {learning_rate: 1}\ntrain: {epochs: 1, batch_size: 200, precision: float32}"
    train(cli, table, keys, rest, "--backend", backend_name)
    known = table[["units", "temp"]].ffill()
    scaled = ((known - known.mean()) / known.std(ddof=0)).to_numpy()
    x = np.stack([(scaled[at : at + 7] - [scaled[at + 6, 0], 0]).ravel() for at in range(112)])
    y = np.where(table.units.isna(), np.nan, scaled[:, 0])
    y = np.stack([y[at + 7 : at + 9] - scaled[at + 6, 0] for at in range(112)])
    miss = (0.1 * x.sum(1)[:, None] - y)[..., None]
    slopes = 2 * miss if loss == "mse" else ((miss > 0) - np.array([0.1, 0.5, 0.9])) / 3
    slopes = np.where(np.isnan(miss), 0, slopes).reshape(112, -1) / np.isfinite(y).sum()
    assert_allclose(load_model(Path("run")).state["1.weight"], 0.1 - slopes.T @ x, atol=1e-4)


def test_steps_feed_predictions_back(cli):
    table = daily()
    train(cli, table, f"{ALONE}, horizon: 3, calendar: [weekday]", LINEAR, "--epochs", 100)
    far = predict(cli, None, "--steps", 8)
    assert_allclose(far.units, 1200 + 150 * pd.to_datetime(far.date).dt.day_of_week, atol=50)
    for done, picked in ((3, [0, 1, 2]), (5, [1, 2])):
        again = predict(cli, pd.concat([table, far[:done]]))
        assert_allclose(again.units[picked], far.units[done:].to_numpy()[picked], rtol=1e-5)
    assert len(predict(cli, None, "--steps", 2)) == 2
    cli("predict", "run", "data.csv", "--steps", 8, "--output", "far.npy")
    assert_allclose(np.load("far.npy")[:, 0], far.units, rtol=1e-6)


def test_what_a_forecast_lacks_is_named(cli):
    table = daily()
    train(cli, table)
    assert "`data.horizon: 5`" in cli("predict", "run", "data.csv", "--steps", 5, status=2).err
    for rows, words in (
        (table[:4], "needs the last 7 rows of a series, and new.csv has 4"),
        (table.drop(columns="temp"), "has no column `temp`"),
        (table.assign(temp=table.temp.mask(table.index == 117)), "on line 119, the column `temp`"),
    ):
        rows.to_csv("new.csv", index=False)
        assert words in cli("predict", "run", "new.csv", status=2).err
    untidy = table.assign(temp=table.temp.mask(table.index == 5), more=1).iloc[::-1, ::-1]
    assert_array_equal(predict(cli, untidy.rename(columns=str.upper)).UNITS, predict(cli).units)
    assert "would overwrite" in cli("predict", "run", "data.csv", "-o", "data.csv", status=2).err


def test_a_random_walk_gets_a_plain_word(cli):
    table = daily().assign(units=np.random.default_rng(1).normal(size=120).cumsum())
    outcome = cli("train", write_config(table), "--epochs", 1)
    assert "naive RMSE" in outcome.out
    assert "the model is not better" in outcome.out


def test_test_rows_reach_neither_scalers_nor_weights(cli):
    table, _ = sales(stores=4, days=100)
    models = []
    for factor in (1, 1000):
        table.loc[table.date > "2022-03-28", ["units", "promo"]] *= factor
        config = write_config(table, STORES)
        cli("train", config, "--out", factor, "--epochs", 2)
        models.append(load_model(Path(str(factor))))
    assert (models[0].scalers, models[0].columns) == (models[1].scalers, models[1].columns)
    assert_array_equal(models[0].state["1.weight"], models[1].state["1.weight"])


def test_known_promotions_are_used_and_the_band_covers(cli, backend_name):
    table, noise = sales(stores=12, days=400, ahead=3)
    short = table[table.store == "S00"][-8:].assign(store="tiny")
    config = write_config(pd.concat([table, short]), STORES, rest=QUANTILES)
    outcome = cli("train", config, "--out", "run", "--json", "--backend", backend_name)
    scores = outcome.json["test"]
    assert "skipped 1 series with fewer than 10 training rows: `tiny`" in outcome.err
    assert scores["rmse"] < 1.25 * noise
    assert 0.74 < scores["coverage"] < 0.86
    assert len(scores["by_series"]) == 12
    assert scores["by_series"]["S00"]["rmse"] < 1 < 100 < scores["by_series"]["S11"]["rmse"]
    assert cli("test", "run", "--json").json["rmse"] == pytest.approx(scores["rmse"], rel=1e-4)
    found = predict(cli, table)
    assert list(found.columns) == ["store", "step", "date", "units", "units_p10", "units_p90"]
    assert ((found.units_p10 <= found.units) & (found.units <= found.units_p90)).all()
    table.loc[table.units.isna(), "promo"] = 1 - table.promo
    lift = (predict(cli, table).units - found.units) * (
        2 * table.promo[table.units.isna()].to_numpy() - 1
    )
    assert_allclose(lift / np.repeat(np.geomspace(10, 10_000, 12), 3), 0.5, atol=0.12)
    newcomer = table[table.store == "S05"].assign(store="new", units=table.units * 1000)
    expected = predict(cli, table).query("store == 'S05'").units * 1000
    assert_allclose(predict(cli, newcomer).units, expected, rtol=0.03)
    every = predict(cli, newcomer, "--all")
    scored = cli("test", "run", "--data", "new.csv", "--json").json
    assert scored["rmse"] == pytest.approx(rmse(every.units - every.units_true), rel=1e-4)
    assert set(predict(cli, table[:-3]).store) == set(table.store) - {"S11"}
    table.dropna().to_csv("new.csv", index=False)
    assert "needs `promo` for the next 3 steps" in cli("predict", "run", "new.csv", status=2).err
    blind = write_config(table.dropna(), STORES.replace("known: [promo], ", ""))
    assert cli("train", blind, "--json").json["test"]["rmse"] > 2.5 * noise


@pytest.mark.parametrize("seed", range(4))
def test_nothing_after_its_origin_changes_a_forecast(seed, cli):
    random = np.random.default_rng(seed)
    table, _ = sales(stores=3, days=90)
    table = pd.concat([table.assign(date=table.date + clock) for clock in (" 06:00", " 18:00")])
    table = table.assign(temp=random.normal(size=540), sky=random.choice(["rain", "sun"], 540))
    for name in ("units", "temp", "sky"):
        table[name] = table[name].mask((random.random(540) < 0.3) & (table.date > "2022-01-04"))
    how = ["mean", "sum", "last", "max"][seed]
    keys = f"{STORES}, relative: true, missing: fill, resample: {{every: 1d, how: {how}}}"
    train(cli, table, keys, LINEAR, "--epochs", 1)
    table = table.replace({"store": {"S01": "unseen"}})
    origin = f"2022-0{random.integers(2, 4)}-{random.integers(10, 28)}"
    is_later, changed = table.date > f"{origin} 24", table.copy()
    changed.loc[is_later, ["units", "temp"]] = random.normal(0, 1e6, (is_later.sum(), 2))
    changed.loc[is_later, "sky"] = "hail"
    before, after = (
        predict(cli, rows, "--all").query(f"origin <= '{origin}'") for rows in (table, changed)
    )
    both = before.merge(after, on=["store", "origin", "step"])
    assert len(both) == len(before) > 100
    assert_array_equal(both.units_x, both.units_y)


def ticks(stamps):
    return pd.DatetimeIndex(stamps).as_unit("us").asi8


@pytest.mark.parametrize(
    "freq",
    [
        "D",
        "B",
        "W-SUN",
        "MS",
        "ME",
        "BME",
        "QE",
        "YS",
        "15min",
        "bh",
        "SMS",
        "SME",
        pd.offsets.CustomBusinessDay(weekmask="Mon Wed Fri"),
    ],
)
def test_future_times_follow_the_calendar(freq):
    stamps = pd.date_range("2015-01-30 09:00", periods=130, freq=freq)
    for known in (100, 101, 117):
        found = Times(ticks(stamps[:known])).following(13)
        assert_array_equal(found.instants, ticks(stamps[known : known + 13]))


def test_the_thirtieth_of_each_month_survives_february():
    stamps = [pd.Timestamp("2020-03-30") + pd.DateOffset(months=count) for count in range(40)]
    assert_array_equal(Times(ticks(stamps[:36])).following(4).instants, ticks(stamps[36:]))


def around_the_clock_change(hours=24 * 40):
    stamps = pd.date_range("2023-10-01", periods=hours, freq="h", tz="Europe/Berlin")
    return stamps, pd.DataFrame({"time": stamps, "units": 1.0 + np.arange(hours) % 5})


def test_days_follow_the_wall_clock_across_a_clock_change():
    stamps, table = around_the_clock_change()
    assert said(dataset_of(table)) == ""
    expected = table.set_index("time").units.resample("D").sum()
    table.to_parquet("data.parquet")
    local = table.assign(time=stamps.tz_localize(None))
    for rows, path in ((table, "data.csv"), (None, "data.parquet"), (local, "data.csv")):
        found = dataset_of(rows, "resample: {every: 1d, how: sum}", path=path).main
        assert_allclose(found.targets[:, 0], expected)
        assert_array_equal(found.timeline.times.wall, ticks(expected.index.tz_localize(None)))


def test_a_repeated_local_hour_keeps_its_order():
    stamps = pd.date_range("2023-10-28", periods=200, freq="15min", tz="Europe/Berlin")
    table = pd.DataFrame({"time": stamps.tz_localize(None), "units": np.arange(200) / 2})
    assert_array_equal(dataset_of(table).main.targets[:, 0], table.units)


def test_a_forecast_crosses_a_clock_change_in_the_files_zone(cli):
    stamps, table = around_the_clock_change()
    train(cli, table)
    table[: 24 * 28].to_parquet("new.parquet")
    found = predicted(cli("predict", "run", "new.parquet", "--steps", 6))
    assert list(found.time) == list(map(str, stamps[24 * 28 :][:6]))
    found = predict(cli, table[: 24 * 28], "--steps", 6)
    assert_array_equal(ticks(pd.to_datetime(found.time)), ticks(stamps[24 * 28 :][:6]))


@pytest.mark.parametrize(("every", "freq"), [("1w", "W-MON"), ("month", "MS"), ("1Q", "QS")])
@pytest.mark.parametrize("how", ["mean", "min", "last"])
def test_resampling_matches_pandas(every, freq, how):
    table = daily(3000)
    found = dataset_of(table, f"{ALONE}, resample: {{every: {every}, how: {how}}}").main
    series = table.set_index(pd.to_datetime(table.date)).units
    expected = series.resample(freq, label="left", closed="left").agg(how)
    assert_allclose(found.targets[:, 0], expected)
    assert_array_equal(found.timeline.times.instants, ticks(expected.index))


def test_an_empty_period_is_a_gap(cli):
    config = write_config(daily().drop([40, 41]), "resample: {every: 1d}")
    assert (
        "no rows in 2 periods of 1d; the first is 2023-03-01"
        in cli("validate", config, status=2).err
    )
    assert dataset_of(None, "resample: {every: 1d}, missing: fill").main.filled.sum() == 2


def test_a_series_of_classes(cli, backend_name):
    table = daily().assign(sky=np.array(["rain", "sun", "fog"])[np.arange(120) % 3])
    table.loc[20, "sky"] = None
    keys = "target: sky, features: [sky], missing: fill"
    assert train(cli, table, keys, LINEAR, "--backend", backend_name)["test"]["accuracy"] == 1
    assert list(predict(cli).iloc[0])[:3] == [1, "2023-05-20", "rain"]


def test_a_mackey_glass_model_reads_any_one_column(cli):
    from trainnet.data.readers.mackey_glass import integrate

    cli("rnn", "train", "--out", "run")
    series = integrate(505, 17)
    found = predict(cli, pd.DataFrame({"level": series[:500]}), "--steps", 5)
    assert_allclose(found.level, series[500:], atol=0.05)
    assert cli("test", "run", "--data", "new.csv", "--json").json["samples"] == 490


def test_a_series_model_reads_a_history_or_windows_from_numpy_files(cli):
    table = daily()
    train(cli, table, f"{ALONE}, horizon: 2")
    windows = np.lib.stride_tricks.sliding_window_view(table.units, 9)
    np.save("history.npy", table.units)
    np.savez("windows.npz", x=windows[:, :7], y=windows[:, 7:])
    found = predicted(cli("predict", "run", "history.npy", "--steps", 3))
    assert_allclose(found.units, predict(cli, None, "--steps", 3).units)
    found, expected = predicted(cli("predict", "run", "windows.npz")), predict(cli, None, "--all")
    assert_allclose(found.units, expected.units)
    assert found[["row", "step"]][:3].to_numpy().tolist() == [[0, 1], [0, 2], [1, 1]]
    for file in ("history.npy", "windows.npz"):
        scores = cli("test", "run", "--data", file, "--json").json
        assert scores["rmse"] == pytest.approx(rmse(expected.units - expected.units_true), 1e-4)
    np.save("short.npy", table.units[:3])
    assert "short.npy has 3" in cli("predict", "run", "short.npy", status=2).err
    assert (
        "not separate windows"
        in cli("predict", "run", "windows.npz", "--plot", "p.png", status=2).err
    )


@pytest.mark.parametrize(("how", "first"), [("mean", "2023-04-12"), ("sum", "2023-04-11")])
def test_a_period_that_is_half_over(how, first, cli):
    stamps = pd.date_range("2023-01-01", periods=4 * 104, freq="6h")
    table = pd.DataFrame({"time": stamps, "units": np.arange(416) % 9 + 0.5, "promo": 0.0})
    table.loc[402:, "units"] = np.nan
    train(cli, table, f"resample: {{every: 1d, how: {how}}}, known: [promo]", LINEAR, "--epochs", 1)
    assert list(predict(cli).time) == [first]


def test_days_without_a_sale_count_as_zero(cli):
    days = np.sort(np.random.default_rng(0).integers(0, 300, 400)).astype("datetime64[D]")
    pd.DataFrame({"date": days, "units": np.arange(400) % 3 + 1}).to_csv("sold.csv")
    cli("init", "sold.csv", "--every", "1d", "--set", "data.resample.how=sum")
    assert read_job(Path("net.yaml")).dataset.main.targets.sum() == (np.arange(400) % 3 + 1).sum()


def test_a_short_file_is_read_as_training_taught(cli):
    table = daily()[["units"]].assign(date=pd.bdate_range("2023-01-02", periods=120))
    table = table.assign(units=(table.units - 600).round())
    text = table.assign(units=table.units.map("{:,.0f}".format).str.replace(",", "."))
    keys = "separator: ';', time_format: '%d|%m|%Y'"
    train(cli, text.to_csv(sep=";", index=False, date_format="%d|%m|%Y"), keys)
    expected = predict(cli)
    assert list(expected.date) == ["2023-06-19"]  # a Monday
    assert predict(cli, table[-7:]).equals(expected)
    text[-7:].assign(units="1.200").to_csv("new.csv", sep=";", index=False)
    for options, value in (((), 1200), (("--set", "data.decimal=."), 1.2)):
        found = predicted(cli("predict", "run", "new.csv", *options))
        table[-7:].assign(units=value).to_csv("plain.csv", index=False)
        assert found.equals(predicted(cli("predict", "run", "plain.csv")))


def test_several_columns_name_a_series(cli):
    levels = {("a/b", "c"): 1, ("a", "b/c"): 10, ("a", "10"): 100, ("a", "2"): 1000}
    parts = [
        daily().assign(store=store, item=item, units=daily().units * level)
        for (store, item), level in levels.items()
    ]
    table = pd.concat(parts).sample(frac=1, random_state=0)
    scores = train(cli, table, "id: [store, item]", LINEAR, "--epochs", 5)["test"]
    assert list(scores["by_series"]) == [r"a/b\/c", "a/2", "a/10", r"a\/b/c"]
    found = predict(cli)
    assert list(found.columns) == ["store", "item", "step", "date", "units"]
    for row in found.itertuples():
        assert 1000 < row.units / levels[row.store, row.item] < 2500


def test_a_doubtful_forecast_says_so(cli):
    table = pd.concat([daily(60).assign(shop=name) for name in "ab"], ignore_index=True)
    keys = f"{ALONE}, id: shop, horizon: 2, season: 7, pad: true, window_scale: mean"
    train(cli, table, keys, QUANTILES, "--epochs", 1)

    def said_of(rows, *options):
        rows.to_csv("new.csv", index=False)
        return " ".join(cli("predict", "run", "new.csv", *options).err.split())

    assert not said_of(table)
    assert "too narrow after step 2" in said_of(table, "--steps", 3)
    assert "1 series (`b`) ends before 2023-03-20" in said_of(table[:-5])
    assert "1 series (`a`) has fewer than 7 rows" in said_of(table[54:])
    assert not said_of(table[53:])
    future = daily(64)[60:].assign(shop="b", units=np.nan)
    assert not said_of(pd.concat([table, future]))
    assert "from 2023-03-20 to 2023-03-23" in said_of(pd.concat([table, future[2:]]))
    unborn = said_of(pd.concat([table, future.assign(shop="c")]))
    assert "too little history: `c`" in unborn
    assert "pad" not in unborn
