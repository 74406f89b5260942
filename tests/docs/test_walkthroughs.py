"""The walk-throughs' commands, as the docs print them."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from tests.support.logs import activity_log, wear_log
from tests.support.pages import examples
from tests.support.sales import sales
from tests.support.tables import daily, predicted


def follow(page, cli, training=()):
    """Run each shell command of a page, and return their outcomes.

    The commands that train also get the options in `training`.
    """
    lines = "".join(examples(page, "sh")).splitlines()
    commands = [shlex.split(line)[1:] for line in lines]
    return [
        cli(*words, *(training if words[0] in ("train", "evaluate") else ())) for words in commands
    ]


def test_the_forecast(cli):
    daily(600).to_csv("shop.csv", index=False)
    table, noise = sales(stores=10, days=500, ahead=14)
    table.to_csv("sales.csv", index=False)
    outcomes = follow("forecast.md", cli, ["--members", 1])  # each window would compile anew
    week = predicted(outcomes[2])
    assert np.abs(week.units - 1200 - 150 * pd.to_datetime(week.date).dt.day_of_week).max() < 60
    assert len(pd.read_csv("plan.csv")[["units_p10", "units_p90"]]) == 140
    assert cli("test", "runs/stores", "--json").json["rmse"] < 1.5 * noise


def test_the_classifier(cli):
    random = np.random.default_rng(0)

    def stripes(axis):
        pixels = np.indices((16, 16))[axis] // 2 % 2 * 120 + random.integers(0, 100, (16, 16))
        return Image.fromarray(pixels.astype(np.uint8))

    for axis, name in enumerate(("cats", "dogs")):
        Path("photos", name).mkdir(parents=True)
        for number in range(40):
            stripes(axis).save(f"photos/{name}/{number}.png")
    stripes(1).resize((64, 64)).save("new.png")
    assert predicted(follow("classifier.md", cli)[2]).label[0] == "dogs"


def test_the_sensor_log(cli):
    activity_log().to_csv("moves.csv", index=False)
    new = activity_log(people=1, seed=1)
    new.drop(columns="activity").to_csv("new.csv", index=False)
    wear_log().to_csv("engines.csv", index=False)
    running = wear_log(3, seed=1).query("left >= 10 * engine")
    running.drop(columns="left").to_csv("running.csv", index=False)
    outcomes = follow("sensor-log.md", cli)
    told = predicted(outcomes[2])
    truth = new.set_index("time").activity[pd.to_datetime(told.time)]
    assert np.mean(told.label == truth.to_numpy()) > 0.9
    assert np.abs(predicted(outcomes[5]).groupby("engine").left.last() - [10, 20, 30]).max() < 6
