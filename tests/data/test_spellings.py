"""However a series is written, its forecast is the same, or the file is refused."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trainnet
from tests.support.tables import LINEAR, daily, dataset_of, predicted, said, write_config
from trainnet.data.tables import cells

STAMPS = {
    "months": pd.date_range("2016-03-01", periods=72, freq="MS"),
    "hours": pd.date_range("2023-12-30 05:00", periods=72, freq="h"),
}


def spelled(*formats, names=("date", "Datum", "when", "x")):
    def columns(stamps, random):
        titles = [random.choice(names), random.choice(["hour", "Time", "Stunde"])]
        return {title: stamps.strftime(form) for title, form in zip(titles, formats, strict=False)}

    return columns


def in_parts(*titles):
    parts = ("year", "month", "day", "hour")
    return lambda stamps, _: {t: getattr(stamps, p) for t, p in zip(titles, parts, strict=False)}


TIMES = {
    "months": [
        *map(spelled, ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%b-%y", "%Y%m", "%YM%m", "%B %Y")),
        in_parts("year", "month"),
        in_parts("año", "mes"),
    ],
    "hours": [
        *map(spelled, ("%Y-%m-%dT%H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%y %H:%M", "%Y%m%d%H")),
        spelled("%Y-%m-%d %H:00 - %Y-%m-%d %H:59"),
        *(spelled("%Y-%m-%d", clock) for clock in ("%H", "%H%M", "%H:%M")),
        lambda stamps, _: {"opened": stamps.as_unit("ms").asi8},
        in_parts("yyyy", "mm", "dd", "hh"),
    ],
}
NUMBERS = [
    "{}".format,
    "{:.1f}".format,
    "{:,}".format,
    "${:,.2f}".format,
    lambda value: f"{value:,}".replace(",", "."),
    lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")),
    lambda value: f"{value / 1000}K" if value > 999 else f"{value}*",
]
IDS = [
    {"shop": ["north", "south", "west"]},
    {"Filiale": [1, 2, 3]},
    {"code": ["1.1", "1.10", "1.100"]},
    {"region": ["a", "a", "b"], "Ware": [1, 2, 1]},
]


def amounts():
    """Three series that cross 1,000, as [series, times]."""
    waves = 200 * np.sin(np.arange(72) * np.pi / 6) + np.arange(72)
    noise = np.random.default_rng(0).normal(0, 20, (3, 72))
    return (waves + noise + [[850], [900], [1000]]).astype(int)


def written(stamps, times, random):
    """Return the amounts as the text of a file, in a way that is drawn at random."""

    def pick(options):
        return options[random.integers(len(options))]

    ids = pd.DataFrame(pick(IDS))
    cells = np.vectorize(pick(NUMBERS), otypes=[object])(amounts())
    when = pd.DataFrame(pick(times)(stamps, random))
    if when.shape[1] == 1 and random.random() < 0.3:  # a column for each time
        values = pd.DataFrame(cells, columns=when.iloc[:, 0]).iloc[:, :: pick([1, -1])]
        table = pd.concat([ids, values], axis=1)
    else:
        table = ids.merge(when, how="cross").assign(units=cells.ravel())
        by_time = np.arange(216).reshape(3, 72).T.ravel()
        order = pick([np.arange(216), by_time, by_time[::-1], random.permutation(216)])
        table = table.iloc[order, random.permutation(table.shape[1])]
    text = table.to_csv(
        sep=pick(",;\t|"),
        index=pick([False, False, True]),
        quoting=pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator="\n",
    )
    return (
        pick(["", "", "Sales report\n\n", "# from a till\n"])
        + text
        + pick(["", "\nSource: a till\n"])
    )


def forecast_of(text, name):
    """Run `init`, `train` and `predict`, and return the times and each series' values."""
    data = Path(f"{name}.csv")
    data.write_text(text, encoding="utf-8")
    trainnet.init(data, target="units", horizon=3, output=f"{name}.yaml")
    # One small network for all, so that nothing more is compiled.
    keys = Path(f"{name}.yaml").read_text(encoding="utf-8").partition("\nlayers:")[0]
    Path(f"{name}.yaml").write_text(f"{keys}\n{LINEAR}", encoding="utf-8")
    trainnet.train(f"{name}.yaml", out=name, epochs=1, batch_size=200)  # in any order
    found = trainnet.load(name).predict(data)
    return list(map(str, found.iloc[:, -2])), sorted(found.units.to_numpy().reshape(-1, 3).tolist())


@pytest.mark.parametrize("step", STAMPS)
def test_one_series_in_many_ways_gets_one_forecast(step, pytestconfig):
    draws = pytestconfig.getoption("draws") // 2
    stamps = STAMPS[step]
    clean = pd.DataFrame(IDS[0]).merge(pd.DataFrame({"date": stamps}), how="cross")
    times, values = forecast_of(clean.assign(units=amounts().ravel()).to_csv(index=False), "clean")
    refusals = []
    for seed in range(draws):
        text = written(stamps, TIMES[step], np.random.default_rng(seed))
        try:
            found = forecast_of(text, f"way{seed}")
        except trainnet.InputError as error:
            refusals.append(f"{seed}: {error}")
            continue
        assert found[0] == times, text[:400]
        assert_allclose(found[1], values, rtol=1e-4, err_msg=text[:400])
    assert len(refusals) <= draws / 4, refusals


def predictions(cli, text):
    Path("new.csv").write_text(text, encoding="utf-8")
    return predicted(cli("predict", "run", "new.csv")).iloc[:, 1:].to_numpy()


def test_a_row_is_predicted_alone_as_among_others(cli):
    """Its precision, its thousands, its words and its gaps are all read as training taught."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "stamp": 1_700_000_000 + random.integers(0, 600, 120),
            "count": [f"{value:,}".replace(",", ".") for value in amounts()[2, :60].repeat(2)],
            "kind": random.choice(["None", "1.10", "1.1", "tall", "wide", "deep"], 120),
            "units": daily().units.round(),
        }
    ).astype(str)
    table["units"] = table.units.str.removesuffix(".0")
    table.loc[[5, 6], "count"] = ""
    config = write_config(table, "missing: fill", "table", "layers: [linear]")
    cli("train", config, "--out", "run", "--epochs", 1)
    header, *rows = table.to_csv(index=False).splitlines()
    together = predictions(cli, "\n".join([header, *rows]))
    for row in (5, *table.drop_duplicates("kind").index):
        assert_allclose(predictions(cli, f"{header}\n{rows[row]}")[0], together[row], rtol=1e-6)


def test_thousands_among_millions_are_in_another_unit():
    table = daily()[["temp", "units"]].assign(temp=[f"€{n}.5m" for n in range(120)])
    assert "in `temp` as an amount in `m`" in said(dataset_of(table, "", "table"))
    table.loc[::9, "temp"] = "€500k"
    assert "mixes units" in said(dataset_of(table.assign(other=table.units), "", "table"))
    assert not cells.is_number(cells.without_unit("€500k", "m"))


def test_codes_that_look_like_weeks_or_amounts_are_words():
    table = daily()[["units"]].assign(
        cohort=["2010-14", "2015-19", "2020-24"] * 40,
        flat=[f"{n}{letter}" for n in range(10) for letter in "abc"] * 4,
        case=[f"{n}/2019" for n in range(20, 50)] * 4,
    )
    found = dataset_of(table, "", "table")
    assert found.spec.features == ("cohort", "flat")
    assert "mixes units" not in said(found)
    listed = dataset_of(table, "features: [case]", "table")
    assert {item.kind for item in listed.main.columns.inputs} == {"word"}


def test_amounts_with_a_unit_are_numbers_in_trainings_unit(cli):
    plain = daily()[["temp", "units"]].round(1)
    table = plain.assign(temp=plain.temp.map("{} °C".format), units=plain.units.map("{}kg".format))
    numbers = dataset_of(plain, "", "table").main
    found = dataset_of(table, "", "table").main
    assert_allclose(found.inputs, numbers.inputs)
    assert_allclose(found.targets, numbers.targets)
    config = write_config(table, "", "table", "layers: [linear]")
    cli("train", config, "--out", "run", "--epochs", 1)
    assert predictions(cli, "temp\n4.5 °C") == predictions(cli, "temp\n4.5")
    Path("new.csv").write_text("temp\n40.1 °F", encoding="utf-8")
    refusal = cli("predict", "run", "new.csv", status=2).err
    assert "`40.1 °F`, which is not a number in `°C`" in refusal
    table.loc[::2, "temp"] = "40.1 °F"
    assert "`temp` is read as text, as it mixes units" in said(dataset_of(table, "", "table"))


def test_a_short_file_keeps_the_form_of_trainings_hours(cli):
    halves = pd.date_range("2023-03-01", periods=144, freq="30min")
    table = pd.DataFrame(
        {"date": halves.date, "period": np.arange(144) % 48, "units": amounts()[:2].ravel()}
    )
    cli("train", write_config(table), "--out", "run", "--epochs", 1)
    assert predictions(cli, table[:10].to_csv(index=False))[0, 0] == "2023-03-01 05:00:00"
    table[::4].to_csv("new.csv", index=False)
    assert "steps of 2 hours, and training had 30 minutes" in cli("predict", "run", "new.csv").err


def test_labels_are_text(cli):
    for names in (["250.1", "250.10"], ["100000", "1E5"], ["0.50", "1.50"]):
        table = daily().assign(sky=names * 60)
        found = dataset_of(table, "target: sky", "table", "layers: [linear]\nloss: cross_entropy")
        assert list(found.facts.classes) == names
    table = daily().assign(sky=["1.0", "2.0"] * 60)  # as pandas saves whole numbers beside a gap
    found = dataset_of(table, "target: sky", "table", "layers: [linear]\nloss: cross_entropy")
    assert found.facts.classes == ("1", "2")
    config = write_config(daily().replace("sun", "x" * 256), "target: sky", "table")
    assert "256 letters, and the limit is 255" in cli("validate", config, status=2).err


def test_an_encoding_that_was_assumed_is_named():
    text = daily().replace("sun", "słońce").to_csv(index=False).encode("cp1250")
    assert "is not UTF-8, and was read as cp1252" in said(dataset_of(text))
    found = dataset_of(None, "encoding: cp1250")
    assert "UTF-8" not in said(found)
    assert "sky=słońce" in map(str, found.main.columns.inputs)
