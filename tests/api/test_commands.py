"""`init`, `resume`, `report` and `export` in Python, against the commands of those names."""

import shutil
from pathlib import Path

import pytest

import trainnet
from tests.support.files import write_job
from tests.support.jobs import write_sales
from tests.support.kills import assert_same_run


@pytest.mark.parametrize(
    ("line", "options"),
    [
        (
            "sales.csv --target units --horizon 3 --every 1d --quantiles 20,80 --set data.window=7",
            {"data": "sales.csv", "target": "units", "horizon": 3, "every": "1d"}
            | {"quantiles": (0.2, 0.8), "set": {"data.window": 7}},
        ),
        (
            "sales.csv --target units --quantiles",
            {"data": Path("sales.csv"), "target": ["units"], "quantiles": True},
        ),
        ("--from LeNet", {"shipped": "LeNet"}),
    ],
)
def test_init_writes_the_commands_config(line, options, cli):
    write_sales()
    config = Path("first.yaml")
    expected = cli("init", "-o", config, "--json", *line.split()).json
    text = config.read_text()
    config.unlink()
    assert trainnet.init(**options, output=config) == expected
    assert config.read_text() == text
    with pytest.raises(trainnet.InputError, match="never overwrites"):
        trainnet.init(**options, output=config)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"shipped": "../pyproject"}, "no shipped config"),
        ({"target": "units"}, "needs DATA"),
        ({"data": [1, 2]}, "must be a path"),
    ],
)
def test_init_refuses_wrong_options(options, expected, cli):
    with pytest.raises(trainnet.InputError, match=expected):
        trainnet.init(**options)
    assert not Path("net.yaml").exists()


def test_resume_gives_the_commands_run(cli):
    trainnet.train(write_job(), out="ours", epochs=2)
    shutil.copytree("ours", "theirs")
    Path("data.npz").rename("moved.npz")
    options = ["--epochs", 4, "-l", 0.01, "--data", "moved.npz"]
    expected = cli("resume", "theirs", *options, "--json").json
    result = trainnet.resume("ours", epochs=4, learning_rate=0.01, data="moved.npz")
    assert result.epochs == 4
    assert result == expected | {"run": "ours", "train_seconds": result.train_seconds}
    assert_same_run("ours", "theirs")
    with pytest.raises(trainnet.InputError, match="cannot change within a run"):
        trainnet.resume("ours", set={"train.seed": 1})


def test_report_and_export_write_the_commands_files(cli):
    pytest.importorskip("onnx")
    trainnet.train(write_job(), out="run")
    for line, call, file in (
        ("report run", lambda: trainnet.report("run"), Path("run/report.html")),
        ("export run -o net.onnx", lambda: trainnet.export("run", "net.onnx"), Path("net.onnx")),
    ):
        expected = cli(*line.split(), "--json").json
        content = file.read_bytes()
        file.unlink()
        assert call() == expected
        assert file.read_bytes() == content
    with pytest.raises(trainnet.InputError, match=r"ends in `\.onnx`"):
        trainnet.export("run", "net.txt")
