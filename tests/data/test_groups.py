"""`split.group` keeps each value in one split, and no part is ever empty in silence."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trainnet
from tests.support.files import blobs, write_job
from tests.support.sales import sales
from tests.support.scores import approx_scores
from trainnet.training.job import read_job


def people(count=20):
    """A table in which each person has rows of their own number, and one of two kinds."""
    person = np.random.default_rng(0).permutation(
        np.repeat(np.arange(count), 3 + np.arange(count) % 5)
    )
    table = pd.DataFrame({"Person": [f"p{at}" for at in person], "number": person + 0.5})
    return table.assign(kind=np.where(person % 4, "common", "rare"))


def written(table, layers=("linear",), **data):
    table.to_csv("data.csv", index=False)
    data = {"source": "table", "path": "data.csv", "target": "kind"} | data
    Path("net.yaml").write_text(json.dumps({"data": data, "layers": layers}), encoding="utf-8")
    return Path("net.yaml")


def numbers_by_part(config):
    dataset = read_job(config).dataset
    firsts = dataset.main.inputs.reshape(dataset.main.rows, -1)[:, 0]
    return [set(firsts[ids].tolist()) for ids in vars(dataset.split).values()], dataset


@pytest.mark.parametrize("source", ["table", "sequences", "arrays"])
def test_each_group_goes_whole_to_one_split(source, cli):
    table = people()
    config = written(table, split={"group": "person"})
    if source == "sequences":
        steps = table.reset_index(names="take").loc[table.index.repeat(2)].reset_index(drop=True)
        steps.loc[1::2, "Person"] = None
        layers = ["flatten", "linear"]
        config = written(steps, layers, source=source, id="take", split={"group": "person"})
    elif source == "arrays":
        x, y, who = (table[name].to_numpy().tolist() for name in ("number", "kind", "Person"))
        config = Path(write_job(x, y, data="split: {group: person}", person=who))
    parts, dataset = numbers_by_part(config)
    assert sum(map(len, parts)) == len(set.union(*parts)) == 20
    assert list(dataset.sizes.values()) == pytest.approx([70, 15, 15], abs=4)
    assert dataset.facts.input_shape[-1] == 1  # the group is no feature
    assert {number % 4 == 0.5 for number in parts[0]} == {True, False}


def test_series_are_held_out_whole_and_scaled_as_new_ones(cli):
    table = sales(stores=5, days=40)[0].drop(columns="promo")
    table["date"] = pd.date_range("2022-01-03", periods=len(table))  # one store after another
    series = {"source": "series", "target": "units", "id": "store", "window": 7, "horizon": 3}
    config = written(table, ["flatten", "linear"], **series, relative=True)
    messages = [item.message for item in trainnet.validate(config).warnings]
    assert any(message.startswith("the test split is empty") for message in messages)

    result = trainnet.train(config, set={"data.split.group": "store"}, epochs=1)
    (held_out,) = result.test.by_series
    assert held_out not in result.validation.by_series
    assert result.test.samples == 40 - 9
    model = trainnet.load(result.run)
    assert (
        model.test()
        == model.test(table[table.store == held_out])
        == approx_scores(result.test | {"ok": True})
    )
    trainnet.resume(result.run, epochs=2)


@pytest.mark.parametrize(
    ("change", "data", "expected"),
    [
        (lambda t: t[t.number < 2], {}, "has 2 groups by `person` to split, but train, validation"),
        (lambda t: t.rename(columns={"Person": "who"}), {}, "no column `person`"),
        (lambda t: t.assign(Person=t.Person.mask(t.index == 4)), {}, "`Person` has no value"),
        (lambda t: t, {"source": "sequences", "id": "kind"}, "`Person` changes within `common`"),
        (lambda t: t, {"source": "series", "window": 2}, "needs `id`"),
    ],
)
def test_groups_that_cannot_be_split(change, data, expected, cli):
    config = written(change(people()), split={"group": "person"}, **data)
    assert expected in cli("validate", config, status=2).err


def test_other_sources_need_an_array_that_fits(cli):
    config = write_job()
    setting = "data={source: mnist, split: {group: person}}"
    assert "needs a table or arrays" in cli("validate", config, "--set", setting, status=2).err
    config = write_job(data="split: {group: person}", person=blobs(7)[1])
    assert (
        "`person` is [7], not one value for each of the 200"
        in cli("validate", config, status=2).err
    )
