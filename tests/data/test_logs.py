"""`source: windows`: which windows a log gives, how they are split, and what `predict` writes."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trainnet
from tests.support.logs import activity_log
from tests.support.tables import predicted
from trainnet.data.dataset import read_unsplit
from trainnet.data.folds import fold_datasets
from trainnet.training.job import read_job


def written(table, **data):
    table.to_csv("log.csv", index=False)
    data = {"source": "windows", "path": "log.csv", "target": "y", "window": 3} | data
    config = {"data": data, "layers": ["flatten", "linear"], "train": {"epochs": 1}}
    Path("net.yaml").write_text(json.dumps(config), encoding="utf-8")
    return Path("net.yaml")


def windows_of(table, **data):
    """List each window's values of `x`, and then its target."""
    main = read_job(written(table, split={"validation": 0, "test": 0}, **data)).dataset.main
    ids = main.sample_ids
    return np.column_stack([main.samples(ids), main.targets[ids]]).tolist()


def counted_rows(**columns):
    x = np.arange(len(next(iter(columns.values())))) + 0.5
    return pd.DataFrame({"x": x, "y": 100 + x} | columns)


def test_windows_end_at_each_stride_and_at_a_recordings_last_row(cli):
    table = counted_rows(unit=list("aaaaaabbccc"))
    assert windows_of(table, id="unit", stride=2) == [
        [0.5, 1.5, 2.5, 102.5],
        [2.5, 3.5, 4.5, 104.5],
        [3.5, 4.5, 5.5, 105.5],
        [6.5, 6.5, 7.5, 107.5],
        [8.5, 9.5, 10.5, 110.5],
    ]


def test_no_window_spans_a_pause_or_a_dropped_row(cli):
    table = counted_rows(second=[0, 1, 2, 4, 60, 61, 62, 63])
    assert [row[0] for row in windows_of(table, time="second")] == [0.5, 1.5, 4.5, 5.5]
    table = table.drop(columns="second").assign(x=table.x.where(table.index != 3))
    assert [row[0] for row in windows_of(table, missing="drop")] == [0.5, 4.5, 5.5]


@pytest.mark.parametrize("missing", ["drop", "fill"])
def test_rows_without_a_target_are_still_inputs(missing, cli):
    table = counted_rows(y=[None, None, None, 7.5, None, None, None, 9.5, None])
    found = windows_of(table, missing=missing, stride=2)
    assert found == [[1.5, 2.5, 3.5, 7.5], [5.5, 6.5, 7.5, 9.5]]


@pytest.mark.parametrize("keys", [{"id": "person"}, {"id": "person", "by_time": True}, {}])
def test_splits_and_folds_share_no_row_and_hold_every_class(keys, cli):
    table = activity_log().rename(columns={"activity": "kind"})
    split = {"by_time": keys.get("by_time")}
    config = written(table, target="kind", window=10, stride=3, id=keys.get("id"), split=split)
    dataset = read_job(config).dataset
    main = dataset.main
    assert len(main.inputs) == len(table)
    folds = fold_datasets(read_unsplit(dataset.spec, None, 1 << 30, Path()), 3)
    assert sorted(np.concatenate([fold.split.test for fold in folds])) == main.sample_ids.tolist()
    for own in (dataset, *folds):
        parts = [np.unique(ids[:, None] + np.arange(10)) for ids in vars(own.split).values()]
        assert all(table.kind[rows].nunique() == 3 for rows in parts)
        assert not any(np.intersect1d(*pair).size for pair in combinations(parts, 2))
        people = sum(table.person[rows].nunique() for rows in parts)
        assert (people == 5) == (keys == {"id": "person"})


def test_a_model_tells_each_window_of_a_new_log(cli):
    table = activity_log(bout=20)
    config = written(table, target="activity", id="person", window=8, stride=5)
    cli("train", config, "--out", "run", "--members", 2)
    new = activity_log(people=2, bout=4, seed=1).iloc[:-20]
    new.drop(columns="activity").to_csv("new.csv", index=False)
    shown = cli("predict", "run", "new.csv")
    assert "padded 1 unbroken part of new.csv with fewer than 8 rows, in `p1`" in shown.err
    rows = predicted(shown)
    ends = [7, 12, 17, 22, 23, 27]
    assert list(rows) == ["person", "time", "label", "probability"]
    assert rows.person.tolist() == new.person[ends].tolist()
    assert pd.to_datetime(rows.time).tolist() == new.time[ends].tolist()

    model = trainnet.load("run")
    first = new[["x", "y"]].to_numpy()[None, :8]
    assert_allclose(model.predict(first).max(), rows.probability[0], atol=1e-5)
    alone = model.predict(new.loc[:23, ["x", "y"]])
    assert alone.row.tolist() == ends[:-1]
    assert_allclose(alone.probability, rows.probability[:-1], atol=1e-5)
    assert model.test(new).accuracy == pytest.approx(
        np.mean(rows.label == new.activity[ends].values)
    )
    new[::2].to_csv("slow.csv", index=False)
    assert "lie 2 times as far apart as training's" in cli("predict", "run", "slow.csv").err
    cli("report", "run")
    assert "person p" in Path("run/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"features": ["x", "y"]}, "the target `y` is among the `features`"),
        ({"split": {"shuffle": True}}, "split by time and not shuffled"),
        ({"split": {"group": "unit"}}, "`split.group` needs `id`"),
        ({"id": "unit"}, "2 groups by `data.id`"),
        ({"window": 15}, "too short to split"),
        ({"id": "unit", "window": 2 * 10**9}, "of memory"),
    ],
)
def test_a_log_that_cannot_be_cut_says_why(keys, message, cli):
    config = written(counted_rows(unit=["a"] * 10 + ["b"] * 10), **keys)
    assert message in cli("validate", config, status=2).err
