"""Each score against its textbook formula, worked out from what `predict` gives."""

import csv
from pathlib import Path

import numpy as np
import pytest

import trainnet
from tests.support.files import blobs, write_job
from tests.support.sales import sales
from trainnet.models.scoring.classes import never_found
from trainnet.models.scoring.monitor import Monitor
from trainnet.netcfg.parsing.overrides import Override
from trainnet.training.job import read_job
from trainnet.workflows.report.probability_curves import ProbabilityCurves
from trainnet.workflows.report.summaries import score_lines


def logged(run, name):
    with (Path(run) / "metrics.csv").open(encoding="utf-8") as file:
        return [float(row[f"validation_{name}"]) for row in csv.DictReader(file)]


def test_classes(cli):
    x, y = blobs()
    result = trainnet.train(write_job(), out="run", set={"train.monitor": "macro_f1"})
    by_epoch = logged("run", "macro_f1")
    assert result.validation.macro_f1 == by_epoch[result.best_epoch - 1] == max(by_epoch)
    assert list(result.validation.by_class) == ["2", "5", "10"]
    model = trainnet.load("run")
    said = np.array([2, 5, 10])[model.predict(x).argmax(1)]
    y = np.where((y == 10) | (np.arange(len(y)) % 7 == 0), 2, y)  # so that `10` is only predicted
    found = np.array([np.sum((said == y) & (y == label)) for label in (2, 5, 10)])
    true, named = (np.array([np.sum(of == label) for label in (2, 5, 10)]) for of in (y, said))
    scores = model.test(x, y)
    assert scores.majority_accuracy == true[0] / len(y)
    assert scores.balanced_accuracy == pytest.approx(np.mean(found[:2] / true[:2]))
    assert scores.macro_f1 == pytest.approx(np.mean(2 * found / (true + named)))
    assert scores.by_class["10"] == {"samples": 0, "precision": 0, "recall": None, "f1": 0}
    assert scores.by_class["5"].precision == found[1] / named[1]
    assert "auc" not in scores


def test_a_rare_class_that_is_never_found(cli):
    x = blobs()[0].round(-1)
    x[100:] = x[:100]  # for ties
    y = np.where(np.arange(200) % 20, "car", "truck")
    y[100:] = "car"
    y[3:100:20] = "truck"
    outcome = cli("train", write_job(x, y), "--out", "run", "--set", "train.monitor=auc")
    assert "the model never finds the class `truck`" in outcome.err
    assert "the model is not better" in outcome.out
    assert "found least often: truck (0 of" in outcome.out
    assert max(logged("run", "auc")) == cli("resume", "run", "--json").json["validation"]["auc"]
    outcome = cli("test", "run", "--data", "data.npz")
    assert "majority class 95.00%" in outcome.out
    assert outcome.out.splitlines()[-2].split() == ["truck", "10", "-", "0.0%", "0.0%"]
    assert "never finds" in outcome.err
    assert "`loss.class_weights: balanced`" in outcome.err
    weighted = read_job(Path("run/config.yaml"), [Override.of_setting("loss.class_weights=[1, 9]")])
    (finding,) = never_found(weighted.config, trainnet.load("run").test(x, y), "these samples")
    assert "class_weights" not in finding.help

    model = trainnet.load("run")
    chances = model.predict(x)
    leads = chances[y == "truck", 1, None] - chances[y == "car", 1]
    auc = np.mean(leads > 0) + np.mean(leads == 0) / 2
    assert model.test(x, y).auc == pytest.approx(auc)
    assert np.isnan(model.test(x[y == "car"], y[y == "car"]).auc)
    curves = ProbabilityCurves([1])
    for part in (np.s_[:70], np.s_[70:]):
        curves.add(chances[part], (y[part] == "truck").astype(int))
    false_alarms, found = curves.roc()[1]
    assert np.diff(false_alarms) @ (found[1:] + found[:-1]) / 2 == pytest.approx(auc, abs=0.02)
    points = curves.calibration()
    assert points.counts @ points.observed == pytest.approx(10)
    assert points.counts @ points.stated == pytest.approx(chances[:, 1].sum())


def test_each_label_has_its_own_roc_and_all_share_a_calibration():
    stated = np.array([[0.95, 0.15], [0.15, 0.95], [0.95, 0.55]])
    is_true = np.array([[1, 1], [0, 0], [1, 1]], bool)
    curves = ProbabilityCurves([0, 1])
    curves.add_labels(stated, is_true, stated != 0.55)
    assert curves.roc()[0].tolist() == [[0, 0, 1], [0, 1, 1]]
    assert curves.roc()[1].tolist() == [[0, 1, 1], [0, 0, 1]]
    assert curves.calibration().observed == pytest.approx([1 / 2, 2 / 3])


def test_series_scores_are_those_of_m4(cli):
    table = sales(stores=4, days=60)[0]
    table.loc[table.store == "S01", "units"] = 5  # it has no MASE
    data = {"source": "series", "target": "units", "features": ["units"], "id": "store"}
    data |= {"time": "date", "window": 7, "horizon": 3, "relative": True, "season": 7}
    data["split"] = {"validation": 9, "test": 3}
    config = {"data": data, "layers": ["flatten", "linear"], "train": {"monitor": "mase"}}
    result = trainnet.train(config, data=table, epochs=3)
    assert result.validation.mase == min(logged(result.run, "mase"))
    history = table.groupby("store").head(57)
    forecast = trainnet.load(result.run).predict(history).units.to_numpy().reshape(4, 3)
    values = table.units.to_numpy().reshape(4, 60)
    past, truth = values[:, :57], values[:, 57:]
    scale = np.abs(past[:, 7:] - past[:, :-7]).mean(1)
    varies = scale > 0
    errors = forecast - truth
    scores = result.test
    assert scores.mase == pytest.approx(
        np.mean(np.abs(errors).mean(1)[varies] / scale[varies]), 1e-5
    )
    naive = np.abs(past[:, -7:-4] - truth).mean(1)
    assert scores.naive_mase == pytest.approx(np.mean(naive[varies] / scale[varies]), 1e-5)
    percent = 200 * np.abs(errors) / (np.abs(forecast) + np.abs(truth))
    assert scores.smape == pytest.approx(percent.mean(), 1e-5)
    assert scores.bias == pytest.approx(errors.mean(), 1e-4)
    assert scores.by_series["S02"].mase == pytest.approx(np.abs(errors[2]).mean() / scale[2], 1e-5)
    assert np.isnan(scores.by_series["S01"].mase)
    assert scores.by_step["2"].smape == pytest.approx(percent[:, 1].mean(), 1e-5)


@pytest.mark.parametrize(
    ("monitor", "expected"),
    [("auc", "needs two classes, but the data has 3"), ("mase", "needs amounts, but the loss")],
)
def test_a_monitor_must_be_one_of_the_models_scores(monitor, expected, cli):
    assert (
        expected in cli("validate", write_job(), "--set", f"train.monitor={monitor}", status=2).err
    )


def test_the_best_of_a_score():
    assert min([-3, 2, np.nan], key=Monitor("bias", 0).cost) == 2
    assert min([np.nan, 0.6, 0.9], key=Monitor("auc").cost) == 0.9


def test_the_verdict_on_a_series_rests_on_mase():
    scores = {"samples": 9, "rmse": 1.0, "naive_rmse": 2.0, "mase": 1.1, "naive_mase": 1.0}
    *_, verdict, aside = score_lines(scores)
    assert verdict.endswith("the model is not better")
    assert aside.endswith("the model is 50% better")
    *_, verdict = score_lines(scores | {"rmse": 3.0, "mase": 0.8})
    assert verdict.endswith("the model is 20% better")
