"""`train(config, data=DataFrame)`, against the same table in a file."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_array_equal

import trainnet
from tests.support.files import LAYERS, blobs
from tests.support.jobs import write_sales
from trainnet.models.model_file import load_model

pytestmark = pytest.mark.filterwarnings("error")


def table():
    x, y = blobs()
    colors = pd.Categorical(np.array(["red, dark", "blé"])[np.arange(len(x)) % 2])
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1].astype(int), "color": colors, "kind": y})


def config(**data):
    return {
        "data": {"source": "table", "target": "kind", **data},
        "layers": yaml.safe_load(LAYERS),
        "loss": "cross_entropy",
        "solver": "adam",
        "train": {"batch_size": 16, "epochs": 2},
    }


def assert_same_model(ours, theirs):
    ours, theirs = load_model(Path(ours)), load_model(Path(theirs))
    assert (ours.fingerprint, ours.scalers) == (theirs.fingerprint, theirs.scalers)
    for name, values in theirs.state.items():
        assert_array_equal(ours.state[name], values)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"path": "gone.xlsx", "sheet": "2024"},
        {"separator": ";", "decimal": ",", "encoding": "cp1252"},
        {"decimal": ","},
        {"separator": "space", "encoding": "utf-16"},
    ],
    ids=str,
)
def test_a_frame_trains_as_its_file_does(keys):
    frame = table()
    frame.loc[7, "a"] = np.nan
    frame.to_csv("table.csv", index=False)
    before = frame.copy()
    expected = trainnet.train(config(missing="drop"), data="table.csv", out="file")
    result = trainnet.train(config(missing="drop", **keys), data=frame, out="frame")
    assert (result.validation, result.test) == (expected.validation, expected.test)
    assert_same_model("frame", "file")
    pd.testing.assert_frame_equal(frame, before)


def test_a_frame_without_names_goes_by_position():
    table().to_csv("table.csv", index=False, header=False)
    trainnet.train(config(target=3, header=False), data="table.csv", out="file")
    trainnet.train(config(target=3), data=table().set_axis(range(4), axis=1), out="frame")
    assert_same_model("frame", "file")


@pytest.mark.parametrize("settings", [{}, {"data.time_format": "%d/%m/%Y"}], ids=str)
def test_a_series_with_dates_in_its_index(settings):
    write_sales()
    frame = pd.read_csv("sales.csv", parse_dates=["day"], index_col=["store", "day"])
    trainnet.train("net.yaml", epochs=1, out="file")
    trainnet.train("net.yaml", epochs=1, out="frame", data=frame, set=settings)
    assert_same_model("frame", "file")


def test_another_process_resumes_scores_and_reports_the_moved_run(cli):
    frame = table()
    whole = trainnet.train(config(), data=frame, out="whole", epochs=4)
    trainnet.train(config(), data=frame, out="first")
    shutil.move("first", "moved")
    trainnet.train(config(), data=frame[::-1], out="first")  # other rows, at the recorded path
    said = cli("test", "moved", "--set", "data.missing=fill").err
    assert said.count("warning") == said.count("never finds the class")  # none about the data
    code = (
        "import json, logging, trainnet; logging.basicConfig(); "
        "trainnet.resume('moved', epochs=4); trainnet.report('moved'); "
        "print(json.dumps(trainnet.load('moved').test()))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "changed since training" not in done.stderr
    assert json.loads(done.stdout) == {"ok": True, **whole.test}
    assert f"accuracy {whole.test.accuracy:.2%}" in Path("moved/report.html").read_text("utf-8")
    assert_same_model("moved", "whole")


@pytest.mark.parametrize(
    ("given", "data", "expected"),
    [
        (config(target="knid"), table(), "the DataFrame has no column `knid`"),
        (config(), table().assign(a=lambda t: t.a.mask(t.index == 3)), "DataFrame as CSV:5:1"),
        (config(encoding="ascii"), table(), "ascii cannot store"),
        (config(), table()[:0], "has no rows"),
        (config(), table().to_numpy(), "must be a DataFrame or a path"),
        (config() | {"data": "mnist"}, table(), "reads a table"),
        (config() | {"layers": ["linaer"]}, table(), "`linear`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_run_that_cannot_start_leaves_nothing(given, data, expected):
    with pytest.raises(trainnet.InputError, match=expected):
        trainnet.train(given, data=data, out="run")
    assert not Path("run").exists()


def test_no_file_is_overwritten():
    Path("run").mkdir()
    Path("run/dataframe.csv").write_text("mine")
    with pytest.raises(trainnet.InputError, match="would overwrite"):
        trainnet.train(config(), data=table(), out="run")
    assert Path("run/dataframe.csv").read_text() == "mine"
