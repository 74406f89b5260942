"""`evaluate` and `compare`: how folds are cut, that they leak nothing, and how runs are ranked."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trainnet
from tests.support.files import blobs, write_job
from tests.support.reports import ReportPage, words_in
from tests.support.sales import sales
from tests.support.scores import approx_scores
from trainnet.data.dataset import read_unsplit
from trainnet.data.folds import fold_datasets
from trainnet.netcfg.parsing.overrides import Override
from trainnet.training.job import read_job
from trainnet.workflows.evaluation_file import load_evaluation

SERIES = {"source": "series", "target": "units", "id": "store", "time": "date", "window": 7}
SERIES |= {"horizon": 3, "relative": True, "features": ["units"]}


def folds_of(config, count, *settings):
    job = read_job(Path(config), list(map(Override.of_setting, settings)))
    return fold_datasets(read_unsplit(job.dataset.spec, None, 1 << 30, Path()), count)


def test_every_sample_is_held_out_once(cli):
    x, y = blobs()
    person = np.arange(200) * 7 % 23
    config = write_job(x, y, person=person)
    for settings in ((), ("data.split.shuffle=false",), ("data.split.group=person",)):
        splits = [fold.split for fold in folds_of(config, 4, *settings)]
        assert sorted(np.concatenate([split.test for split in splits])) == list(range(200))
        for split in splits:
            parts = list(vars(split).values())
            assert sorted(np.concatenate(parts)) == list(range(200))
            assert list(map(len, parts)) == pytest.approx([128, 22, 50], abs=8)
            if not settings:
                assert np.ptp(np.unique(y[split.test], return_counts=True)[1]) <= 1
            elif "group" in settings[0]:
                assert sum(len(set(person[part])) for part in parts) == 23
    refused = cli("evaluate", config, "--folds", 24, "--set", "data.split.group=person", status=2)
    assert "23 groups, which cannot fill 24 folds" in refused.err
    assert not list(Path("runs").iterdir())


def test_folds_by_class_and_their_page(cli, backend_name):
    options = ["--folds", 3, "--backend", backend_name]
    result = cli("evaluate", write_job(), *options, "--out", "a", "--json").json
    accuracies = [fold["accuracy"] for fold in result["folds"]]
    assert [fold["samples"] for fold in result["folds"]] == [67, 67, 66]
    assert result["mean"]["accuracy"] == pytest.approx(np.mean(accuracies))
    assert result["deviation"]["accuracy"] == pytest.approx(np.std(accuracies, ddof=1))
    assert min(accuracies) > 0.9
    assert "`evaluate` keeps only scores" in cli("predict", "a", "data.npz", status=2).err
    assert trainnet.evaluate("net.yaml", 3, out="b", backend=backend_name) == result | {"run": "b"}
    shown = cli("evaluate", "net.yaml", *options, "--out", "c", "-l", 1e-5, "--members", 2)
    assert "3, by class" in shown.out
    assert ": the model is " in shown.out
    assert [run.run for run in trainnet.compare("c", "a").runs] == ["a", "c"]
    cli("evaluate", "net.yaml", *options, "--out", "d", "-l", 1e-5, "--seed", 1)
    cli("evaluate", "net.yaml", *options, "--out", "e", "-l", 1e-5)
    both, *alone = (load_evaluation(Path(run), None).folds[0].history[0] for run in "cde")
    assert both["train_loss"] == pytest.approx(np.mean([row["train_loss"] for row in alone]))
    assert "already holds" in cli("train", "net.yaml", "--out", "a", status=2).err

    cli("report", "a")
    page = ReportPage("a")
    assert [row[3] for row in page.rows["Scores by fold"][1:4]] == [f"{a:.2%}" for a in accuracies]
    assert "majority class" in words_in(page.images["Scores by fold"][0])
    assert all(page.images[f"Fold {number}"] for number in (1, 2, 3))
    diverged = cli("evaluate", "net.yaml", *options, "-l", 1e30, status=1)
    assert "fold 1: training diverged" in diverged.err


def test_the_last_fold_of_a_series_is_the_ordinary_run(cli):
    table = sales(stores=3, days=70)[0]
    config = {"data": SERIES, "layers": ["flatten", "linear"], "train": {"epochs": 2}}
    result = trainnet.evaluate(config, 3, data=table, out="folds")
    assert [part.origin for part in result.splits] == ["2022-02-11", "2022-02-21", "2022-03-03"]
    assert result.folds[-1] == approx_scores(trainnet.train(config, data=table).test)
    trainnet.report("folds")
    charts = ReportPage("folds").images["Fold 2, after 2022-02-21"]
    assert {"S00: 3 steps at a time", "forecast", "truth"} <= words_in(charts[0])
    with pytest.raises(trainnet.InputError, match=r"30 folds of 3 rows .* leave 0 of the 70 rows"):
        trainnet.evaluate(config, 30, data=table)


@pytest.mark.parametrize("seed", range(4))
def test_rows_after_an_origin_do_not_change_its_forecast(seed, cli):
    random = np.random.default_rng(seed)
    lead, fold = 1 + seed % 2, int(random.integers(3))
    table = sales(stores=2, days=60, seed=seed)[0]
    table["sky"] = random.choice(["sun", "rain"], len(table))
    table.loc[table.index % 9 == 4 + seed, ["units", "sky"]] = None
    data = SERIES | {"features": ["units", "sky"], "missing": "fill", "lead": lead}
    data["split"] = {"validation": 8, "test": 3}
    config = {"data": data, "layers": ["flatten", "linear"], "solver": "adam"}
    config["train"] = {"epochs": 6, "patience": 1, "monitor": "mase", "batch_size": 8}

    def evaluated(rows):
        run = trainnet.evaluate(config, 3, data=rows, learning_rate=0.1).run
        return load_evaluation(Path(run), None).folds

    before = evaluated(table)
    is_later = table.date > before[fold].origin
    changed = table.copy()
    changed.loc[is_later, "units"] = random.normal(1e4, 1e3, is_later.sum())
    changed.loc[is_later, "sky"] = random.choice(["hail", "sun"], is_later.sum())
    after = evaluated(changed)
    assert after[fold].trace.forecast.tolist() == before[fold].trace.forecast.tolist()
    assert len(after[fold].trace.forecast) == 3
    assert after[fold].scores["rmse"] != before[fold].scores["rmse"]
    for old, new in zip(before[fold].history, after[fold].history, strict=True):
        assert old | {"seconds": 0} == new | {"seconds": 0}


def test_held_out_rows_of_a_table_reach_no_fold(cli):
    x = blobs(60)[0].round(1)
    table = pd.DataFrame({"a": x[:, 0], "word": ["u", "v"] * 30, "y": x[:, 1], "z": x[:, 2]})
    table.loc[1::3, ["a", "z"]] = None
    data = {"source": "table", "path": "data.csv", "target": ["y", "z"], "missing": "fill"}
    Path("net.yaml").write_text(json.dumps({"data": data, "layers": ["linear"]}), encoding="utf-8")
    table.to_csv("data.csv", index=False)
    before = folds_of("net.yaml", 3)[0]
    table.loc[before.split.test, ["a", "y", "z"]] += 1000
    table.loc[before.split.test, "word"] = "new"
    table.to_csv("data.csv", index=False)
    after = folds_of("net.yaml", 3)[0]
    rest = np.union1d(before.split.train, before.split.validation)
    assert after.main.columns == before.main.columns
    assert after.main.inputs[rest].tolist() == before.main.inputs[rest].tolist()
    assert after.main.targets[rest].tolist() == before.main.targets[rest].tolist()


def test_compare_ranks_runs_that_share_their_samples(cli):
    write_job()
    trained = trainnet.train("net.yaml", out="good")
    trainnet.train("net.yaml", out="poor", learning_rate=1e-5, epochs=2)
    trainnet.train("net.yaml", out="apart", set={"data.split.seed": 1})
    result = cli("compare", "poor", "good", "--json").json
    good, poor = result["runs"]
    assert (good["run"], good["rank"], poor["rank"], result["comparable"]) == ("good", 1, 2, True)
    assert (good["ranked_by"], good["test"]) == ("validation.accuracy", trained.test)
    assert poor["keys"] == {"solver.learning_rate": 1e-5, "train.epochs": 2}
    assert trainnet.compare(["poor", Path("good")]) == result

    rates = {"solver.learning_rate": [0.03, 0.01]}
    trainnet.train("net.yaml", out="mixed", members=3, set={"sweep": rates})
    keys = {run.run: run["keys"] for run in trainnet.compare("good", "mixed").runs}
    assert keys["mixed"] == rates | {"train.members": 3}

    trainnet.train(
        "net.yaml", out="renamed", members=2, set={"layers.out.name": "last", "train.keep": "best"}
    )
    keys = {run.run: run["keys"] for run in trainnet.compare("good", "renamed").runs}
    assert keys["renamed"] == {"train.members": 2, "train.keep": "best"}
    trainnet.report("renamed")
    assert "one member; " in Path("renamed/report.html").read_text(encoding="utf-8")

    shown = cli("compare", "poor", "apart", "good", "--by", "Macro_F1")
    assert "the scores are not comparable: good, apart were scored on different" in shown.err
    rows = [line.split()[:2] for line in shown.out.splitlines() if "0." in line and "=" not in line]
    assert "solver.learning_rate=1e-05" in shown.out
    assert rows == [["1", "good"], ["2", "poor"], ["1", "apart"]]
    assert trainnet.compare("poor", "apart", "good", data="data.npz").comparable
    assert "have no `mase`" in cli("compare", "good", "--by", "mase", status=2).err

    Path("data.npz").unlink()
    shown = cli("compare", "poor", "good", "--json")
    assert "good is not scored again" in shown.err
    assert shown.json["runs"][0]["validation"]["loss"] == trained.validation.loss
