"""What `init` chooses for logs, sequences, groups of rows and rare classes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

import trainnet
from tests.support.files import blobs
from tests.support.logs import activity_log, wear_log
from tests.support.sales import sales
from tests.support.tables import daily, long_table


def written(table, target, **options):
    """Return the config that `init` writes for a table, and all that it remarks."""
    table.to_csv("data.csv", index=False)
    Path("net.yaml").unlink(missing_ok=True)
    result = trainnet.init("data.csv", target=target, **options)
    remarks = "\n".join(f"{item.message} {item.help}" for item in result.warnings)
    return yaml.safe_load(Path("net.yaml").read_text(encoding="utf-8")), remarks


def numbered(log):
    return log.assign(activity=pd.factorize(log.activity)[0] + 1)


def with_numbered_wearers(log):
    return log.drop(columns=["person", "time"]).assign(wearer=101 + pd.factorize(log.person)[0])


def labelled_now_and_then(log):
    return log.assign(activity=log.activity.where(log.index % 20 == 0))


def with_trials(log):
    return log.assign(Trial=np.arange(len(log)) // 360 % 2)


def with_clock_for_each_bout(log):
    return log.assign(time=np.arange(len(log)) % 120 / 10)


@pytest.mark.parametrize(
    ("change", "id", "time", "split"),
    [
        (lambda log: log, "person", "time", {"group": "person", "validation": 0}),
        (numbered, "person", "time", {"group": "person", "validation": 0}),
        (lambda log: log.sample(frac=1, random_state=0), "person", "time", None),
        (lambda log: log.rename(columns={"person": "Wer"}), "Wer", "time", {"group": "Wer"}),
        (with_numbered_wearers, "wearer", [], {"group": "wearer"}),
        (labelled_now_and_then, "person", "time", {"group": "person"}),
        (with_trials, ["person", "Trial"], "time", {"group": "person"}),
        (lambda log: log.drop(columns="time"), "person", [], {"group": "person"}),
        (with_clock_for_each_bout, "person", [], {"group": "person"}),
        (lambda log: log[log.person < "p2"], "person", "time", {"by_time": True}),
        (lambda log: log.drop(columns="person"), None, "time", None),
    ],
)
def test_classes_that_last_make_a_log(change, id, time, split, cli):
    data = written(change(activity_log()), "activity")[0]["data"]
    assert (data["source"], data.get("id"), data["time"]) == ("windows", id, time)
    assert data["window"] in (16, 32)
    assert (split or {}).items() <= data.get("split", {}).items()
    assert data.get("features", ["x", "y"]) == ["x", "y"]


def test_a_few_short_recordings_are_not_shuffled_row_by_row(cli):
    log = activity_log(people=1)[["x", "y", "activity"]].assign(trial=np.arange(720) // 120)
    log["x"] = log["y"] = np.sin(np.arange(720) / 9) + np.arange(720) / 1000
    data = written(log, "activity")[0]["data"]
    assert (data["source"], data["id"], data["split"]) == ("windows", "trial", {"by_time": True})


@pytest.mark.parametrize("name", ["activity_id", "code"])
def test_a_column_that_restates_the_class_is_left_out(name, cli):
    log = activity_log()
    log[name] = pd.factorize(log.activity)[0] * 3
    config, remarks = written(log, "activity")
    data = config["data"]
    assert (data["source"], data["id"], data["features"]) == ("windows", "person", ["x", "y"])
    assert f"only restating the target: `{name}`" in remarks
    rows = log.drop(columns=["time", "person"]).sample(200, random_state=0)
    assert written(rows, name)[0]["data"]["features"] == ["x", "y"]
    with_gap = rows.assign(**{name: rows[name].mask(np.arange(200) == 7)})
    assert written(with_gap, "activity")[0]["data"]["features"] == ["x", "y"]
    assert "features" not in written(rows[[name, "activity"]], name)[0]["data"]
    asked = written(rows, "activity", set={"data.features": ["x", name]})[0]["data"]
    assert list(asked["features"]) == ["x", name]


def test_a_logs_target_in_other_units_is_left_out(cli):
    log = wear_log()
    data = written(log.assign(hours=log.left * 1.5), "left")[0]["data"]
    assert data["features"] == ["cycle", "heat"]


def test_only_a_sensors_axes_are_blended(cli):
    log = activity_log().rename(columns={"x": "AccX", "y": "AccY"})
    assert "blend" not in written(log, "activity")[0]["data"]["augment"]
    assert "blend" in written(log.assign(AccZ=-log.AccY), "activity")[0]["data"]["augment"]


def test_rows_that_follow_each_other_in_time_are_not_shuffled(cli):
    table = activity_log(people=1).drop(columns="person")
    table["activity"] = np.random.default_rng(0).permutation(table.activity.to_numpy())
    config, remarks = written(table, "activity")
    assert (config["data"]["source"], config["data"]["split"]) == ("table", {"shuffle": False})
    assert "give `--set data.source=windows`" in remarks


def test_a_count_to_failure_is_not_fed_to_itself(cli):
    config, remarks = written(wear_log(), "left")
    data = config["data"]
    assert (data["source"], data["id"], data["time"]) == ("windows", "engine", "cycle")
    assert (data["features"], data["split"]["group"]) == (["cycle", "heat"], "engine")
    assert "to forecast it from its own past, give `--horizon`" in remarks

    keys = {"data.id": "engine", "data.window": 9, "data.split.test": 0.3}
    data = written(wear_log(), "left", set=keys)[0]["data"]
    assert (data["source"], data["window"]) == ("windows", 9)
    assert {"group": "engine", "test": 0.3}.items() <= data["split"].items()
    config, remarks = written(wear_log(), "left", horizon=1)
    assert config["data"]["source"] == "series"
    assert "its own past gives its forecast away" in remarks
    data = written(wear_log(), "left", set={"data.source": "table"})[0]["data"]
    assert data["split"] == {"group": "engine"}


def test_a_forecast_names_the_other_task(cli):
    table = sales(stores=3, days=80)[0].assign(visits=np.random.default_rng(0).random(240))
    config, remarks = written(table, "units")
    assert config["data"]["source"] == "series"
    assert "give `--set data.source=windows`" in remarks
    assert written(table, "units", set={"data.source": "windows"})[0]["data"]["id"] == "store"


@pytest.mark.parametrize(
    ("name", "values", "is_group"),
    [
        ("Patient ID", np.arange(300) * 7 % 40, True),
        ("speakerName", [f"n{at % 5}x" for at in range(300)], True),
        ("kept", [f"K{at // 10:03}" for at in range(300)], True),
        ("humid", np.arange(300) * 7 % 40, False),
        ("unit", ["kg", "l", "m"] * 100, False),
        ("user_id", np.arange(300), False),
    ],
)
def test_rows_that_belong_together_stay_in_one_split(name, values, is_group, cli):
    x, y = blobs(300)
    order = np.argsort(y, kind="stable") if not is_group else np.arange(300)  # sorted is no log
    table = pd.DataFrame({name: values, "a": x[order, 0], "b": x[order, 1], "kind": y[order]})
    data = written(table, "kind")[0]["data"]
    assert data["source"] == "table"
    assert data.get("split", {}).get("group") == (name if is_group else None)


def test_rare_classes_count_and_are_found(cli):
    random = np.random.default_rng(0)
    is_truck = np.arange(400) % 20 == 0
    table = pd.DataFrame({"weight": random.normal(2.5 * is_truck), "noise": random.random(400)})
    table["kind"] = np.where(is_truck, "truck", "car")
    config = written(table, "kind")[0]
    assert config["loss"]["class_weights"] == "balanced"
    assert config["train"]["monitor"] == "balanced_accuracy"
    scores = trainnet.train("net.yaml", epochs=30).test
    assert (scores.majority_accuracy, scores.by_class["truck"].recall > 0.6) == (0.95, True)

    config, remarks = written(table[:100], "kind")
    assert (config["data"]["split"], config["train"]["members"]) == ({"validation": 0}, 8)
    assert "monitor" not in config["train"]
    assert "`trainnet evaluate`" in remarks


def test_several_labels_from_columns(cli):
    x = np.random.default_rng(0).normal(size=(300, 2))
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "high": (x[:, 0] > 0).astype(int)})
    table["wide"] = np.where(x[:, 1] > 0, "Yes", "no")
    assert "binary_cross_entropy" in str(written(table, ["high", "wide"])[0]["loss"])
    run = trainnet.train("net.yaml", epochs=40).run
    told = trainnet.load(run).predict(table[["a", "b"]])
    assert np.mean((told.high > 0.5) == table.high) > 0.9
    assert np.mean((told.wide > 0.5) == (table.wide == "Yes")) > 0.9


def test_few_pictures_train_members_without_validation(cli):
    np.savez("data.npz", x=np.random.default_rng(0).random((60, 1, 8, 8)), y=np.arange(60) % 2)
    trainnet.init("data.npz")
    config = yaml.safe_load(Path("net.yaml").read_text(encoding="utf-8"))
    assert (config["data"]["split"], config["train"]["members"]) == ({"validation": 0}, 4)


@pytest.mark.parametrize(("count", "split"), [(40, ["validation", "test"]), (400, ["validation"])])
def test_few_sequences_train_members_on_all(count, split, cli):
    x = np.random.default_rng(0).normal(size=(count, 200, 2)).astype(np.float32)
    is_smooth = count < 100
    np.savez("data.npz", x=x.cumsum(1) if is_smooth else x, y=np.arange(count) % 2)
    (remark,) = trainnet.init("data.npz").warnings
    assert "too few" in remark.message
    config = yaml.safe_load(Path("net.yaml").read_text(encoding="utf-8"))
    assert config["data"]["split"] == dict.fromkeys(split, 0)
    assert config["train"]["members"] > 1
    assert config["sweep"] == {"layers.conv4.dilation": [1, 10]}
    assert ("augment" in config["data"]) == is_smooth
    assert config["layers"][-2] == {"type": "pooling", "mode": "average", "global": True}


def test_few_tagged_sequences_get_no_validation_split_unless_asked(cli):
    table = long_table(per_step=True)[0]
    config, remarks = written(table, "kind")
    assert (config["data"]["source"], config["data"]["split"]) == ("sequences", {"validation": 0})
    assert "too few" in remarks
    config, remarks = written(table, "kind", set={"data.split.validation": 0.5})
    assert config["train"]["patience"]
    assert "too few" not in remarks


def test_a_rare_class_of_pictures_counts(cli):
    for number in range(14):
        folder = Path("photos", "cat" if number > 1 else "lynx")
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(folder / f"{number}.png")
    assert "`lynx`" in trainnet.init("photos").choices["rare"]


def test_scores_that_would_be_too_good_get_a_warning():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 3)).round(2), columns=list("pqr"))
    table["kind"] = np.repeat(["a", "b", "c"], 100)
    assert "copies of training rows" in written(pd.concat([table, table]), "kind")[1]
    measured_twice = pd.concat([table, table]).assign(kind=random.normal(size=600))
    assert "too good" not in written(measured_twice, "kind")[1]
    coarse = table.round(0)  # its rows are equal by chance
    assert "too good" not in written(coarse, "kind")[1]
    table["p"] = table.p.where(random.random(300) < 0.7)
    assert "sorted by the target" in written(table, "kind")[1]
    assert "too good" not in written(table.sample(frac=1, random_state=0), "kind")[1]


def test_targets_that_may_be_misread_get_a_remark():
    random = np.random.default_rng(0)
    visits = pd.DataFrame({"p": random.normal(size=300), "visits": random.poisson(3, 300)})
    assert "`--set loss=mse`" in written(visits, "visits")[1]
    assert "`--set loss=mse`" not in written(visits.assign(visits=np.arange(300) % 9), "visits")[1]
    log = activity_log()
    onsets = log.assign(activity=log.activity.where(log.activity != log.activity.shift()))
    assert "write it into every row" in written(onsets, "activity")[1]


def test_a_forecast_that_was_asked_for_names_the_other_task_too():
    table = daily()[["date", "units", "temp"]]
    assert "give `--set data.source=windows`" in written(table, "units", horizon=3)[1]
