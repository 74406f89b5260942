"""`import trainnet`, against what the command line gives."""

import io
import logging
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import trainnet
from tests.support import backends
from tests.support.files import LAYERS, blobs, write_job
from tests.support.pages import examples, run_examples
from trainnet.netcfg.shipped import shipped_config

pytestmark = pytest.mark.filterwarnings("error")


def test_only_the_listed_names_are_public_and_they_load_lazily():
    code = (
        "import sys, trainnet; trainnet.ConfigError; "
        "print([name for name in ('numpy', 'pydantic', 'click', 'onnx') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
    assert [getattr(trainnet, name).__name__ for name in dir(trainnet)] == trainnet.__all__
    assert not hasattr(trainnet, "fit")


def test_the_documented_examples_run_in_silence(cli, capsys):
    names = run_examples(examples("python.md", "python"))
    assert names["accuracy"] == np.mean(names["probabilities"].argmax(1) == names["y"]) > 0.9
    assert capsys.readouterr() == ("", "")


def test_training_gives_the_commands_result(cli, backend_name, caplog):
    options = ["--epochs", 3, "--seed", 4, "--set", "solver.betas=[0.8, 0.9]"]
    expected = cli("train", write_job(), *options, "--backend", backend_name, "--json").json
    with caplog.at_level(logging.INFO, "trainnet"):
        result = trainnet.train(
            Path("net.yaml"),
            epochs=np.int64(3),
            seed=4,
            set={"solver.betas": (0.8, 0.9), "name": "a: b # c"},
            backend=backend_name,
            out="mine",
        )
    assert result == expected | {"run": "mine", "train_seconds": result.train_seconds}
    assert sum(message.startswith("epoch") for message in caplog.messages) == 3
    model = trainnet.load(result.run, backend_name)
    assert repr(model) == f"<trainnet.Model 'a: b # c' on {backend_name}>"
    assert model.test().accuracy == result.test.accuracy
    with pytest.raises(trainnet.InputError, match="already holds a run"):
        trainnet.train("net.yaml", out="mine")


def test_ctrl_c_saves_the_run(cli, caplog, monkeypatch):
    def interrupt(record):
        if record.getMessage().startswith("epoch 2,"):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(logging.getLogger("trainnet"), "filters", [interrupt])
    caplog.set_level(logging.INFO, "trainnet")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt, match="the run is saved in run"):
            trainnet.train(write_job(), out="run", tensorboard=True)
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert any(Path("run").rglob("events.out.tfevents.*"))
    assert "resuming after step" in cli("resume", "run").err


def test_validate_and_errors_are_the_commands(cli):
    write_job(*blobs(60))
    assert trainnet.validate("net.yaml") == cli("validate", "net.yaml", "--json").json
    write_job(layers="[{type: pooling, filter_shape: 2, stride: 0}, linaer]")
    errors = cli("validate", "net.yaml", "--json", status=2).json["errors"]
    assert len(errors) == 2
    for call in (trainnet.validate, trainnet.train):
        with pytest.raises(trainnet.ConfigError) as caught:
            call("net.yaml")
        for error in errors:
            place = "{file}:{line}:{column}".format(**error)
            assert f"{error['message']}\n  --> {place}" in str(caught.value)
        assert errors[1]["help"] in str(caught.value)


@pytest.mark.parametrize(
    ("options", "error", "expected"),
    [
        ({"backend": "gpu"}, "InputError", "no backend `gpu`"),
        ({"threads": 0}, "InputError", "`threads` must be a whole number from 1"),
        ({"batch_size": -1}, "ConfigError", "`batch_size` must be at least 1"),
        ({"set": ["name=a"]}, "InputError", "must be a dict"),
        ({"set": {"name": object()}}, "ConfigError", "cannot hold"),
        ({"set": {"solver.learning_rat": "1e-3"}}, "ConfigError", "`learning_rate`"),
        ({"weights": "none.safetensors"}, "ModelFileError", "no file"),
    ],
)
def test_wrong_options_leave_no_run(options, error, expected, cli):
    with pytest.raises(getattr(trainnet, error), match=expected):
        trainnet.train(write_job(), **options)
    assert not Path("runs").exists()


def test_arrays(cli):
    model, (x, y) = trainnet.load(trainnet.train(write_job(), out="run").run), blobs()
    cli("predict", "run", "data.npz", "--output", "numbers.npy")
    with np.load("data.npz") as stored:
        for given in (x, np.asfortranarray(x), stored):
            assert_array_equal(model.predict(given), np.load("numbers.npy"))
        scores = cli("test", "run", "--data", "data.npz", "--json").json
        assert model.test(x, y) == model.test(stored) == model.test("data.npz") == scores
    assert model.test(pd.DataFrame(x), pd.Series(y).astype(str)) == scores
    assert model.classes == ("2", "5", "10")
    for call, expected in (
        (lambda: model.predict(x[:, :3]), r"are \[3\], but the model takes \[4\]"),
        (lambda: model.predict(np.where(x > 60, np.nan, x)), "is nan"),
        (lambda: model.predict([[1, 2], [3]]), "not an array"),
        (lambda: model.predict(x[:0]), "no samples"),
        (lambda: model.predict(x, steps=2), "for a model of a series"),
        (lambda: model.test(x), "need the true values"),
        (lambda: model.test(x, y + 1), "not one of the 3 classes"),
    ):
        with pytest.raises(trainnet.InputError, match=expected):
            call()


def test_cupy_arrays_on_cuda(cli):
    backends.guarded("cuda")
    import cupy

    run, (x, y) = trainnet.train(write_job()).run, blobs()
    for backend in ("native", "cuda"):
        model = trainnet.load(run, backend)
        assert_array_equal(model.predict(cupy.asarray(x)).get(), model.predict(x))
        assert model.test(cupy.asarray(x), cupy.asarray(y)) == model.test(x, y)
        with pytest.raises(trainnet.DeviceError, match=r"`x` is on GPU 0.*`y` is on the CPU"):
            model.test(cupy.asarray(x), y)


def test_tables(cli):
    x, y = blobs()
    colors = np.array(["red", "blue"])[np.arange(len(x)) % 2]
    frame = pd.DataFrame({"a": x[:, 0].round(), "b": x[:, 1].round(), "color": colors, "kind": y})
    frame.to_csv("table.csv", index=False)
    Path("net.yaml").write_text(
        f"data: {{source: table, path: table.csv, target: kind}}\nlayers: {LAYERS}\n"
        "loss: cross_entropy\nsolver: adam\ntrain: {batch_size: 16}"
    )
    model = trainnet.load(trainnet.train("net.yaml", out="run").run)
    written = pd.read_csv(io.StringIO(cli("predict", "run", "table.csv").out))
    features, before = frame[["color", "b", "a"]], frame.copy()
    for given in (frame, features, "table.csv"):
        assert_frame_equal(model.predict(given), written)
    assert model.test(frame) == model.test(features, frame.kind) == model.test("table.csv")
    encoded = pd.get_dummies(features, prefix_sep="=")[list(model.inputs)].to_numpy(np.float32)
    assert_allclose(model.predict(encoded).max(1), written.probability, rtol=1e-6)
    assert_frame_equal(frame, before)


def test_a_series_as_a_table_a_history_and_windows(cli):
    model = trainnet.load(trainnet.train(shipped_config("mackey-glass"), epochs=1).run)
    history = (1 + 0.3 * np.sin(np.arange(40) / 5)).astype(np.float32)
    table = model.predict(pd.Series(history, name="level"), steps=3)
    assert table.step.tolist() == [1, 2, 3]
    assert_allclose(model.predict(history, steps=3)[:, 0], table.level)
    windows = np.lib.stride_tricks.sliding_window_view(history, 10)
    assert_allclose(model.predict(windows)[-1], table.level[:1], rtol=1e-6)
    assert_allclose(model.predict(windows[:-1, :, None]), model.predict(history, all=True), 1e-6)
    scores = model.test(history)  # the windows count their shared rows again in MASE's scale
    of_windows = model.test(windows[:-1], history[10:])
    for name, score in scores.items():
        assert of_windows[name] == pytest.approx(score, rel=0.1 if "mase" in name else 1e-5)
    with pytest.raises(trainnet.DataError, match=r"windows \[batch, 10, 1\]"):
        model.predict(windows[:, :9])
    history[-3] = np.nan
    for given, place in ((history, r"x\[37"), (pd.Series(history), "row 38")):
        with pytest.raises(trainnet.DataError, match=place):
            model.predict(given)
