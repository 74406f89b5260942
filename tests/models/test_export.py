"""onnxruntime gives the numbers that `predict` does. `--draws N` tries more random networks."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trainnet
from tests.support.cases import CASES
from tests.support.files import blobs, write_job
from tests.support.pages import examples, run_examples
from tests.support.random_networks import draw
from tests.support.trial import Trial
from trainnet.backends.native.backend import NativeBackend
from trainnet.models.model_file import Model
from trainnet.models.onnx.layers import TRANSLATIONS
from trainnet.models.onnx.model import to_onnx
from trainnet.netcfg.layers import LAYERS

CLOSE = {"rtol": 1e-4, "atol": 1e-4, "equal_nan": False}
WINDOW, HORIZON = 6, 2


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("--draws")))


def session_of(exported):
    onnx.checker.check_model(exported, full_check=True)
    used = {name for node in exported.graph.node for name in node.input}
    assert {constant.name for constant in exported.graph.initializer} <= used
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def exported_run(cli):
    cli("export", "run", "--output", "model.onnx")
    session = session_of(onnx.load("model.onnx"))
    metadata = session.get_modelmeta().custom_metadata_map
    return session, {key: json.loads(text) for key, text in metadata.items()}


def output_of(session, **inputs):
    return session.run(None, inputs)[0]


def predicted(cli, *arguments):
    cli("predict", "run", *arguments, "--output", "numbers.npy")
    return np.load("numbers.npy")


def model_of(trial):
    return Model(trial.config, trial.scalers, trial.start, "", {}, None, trial.case.batch)


def assert_agrees(case):
    trial = Trial(case, data="mnist")
    saved = model_of(trial)
    session, x = session_of(to_onnx(saved)), trial.x
    expected = trainnet.Model(saved, NativeBackend(1)).predict(x, trial.lengths)
    inputs = {"x": x} | ({"lengths": trial.lengths.astype(np.int64)} if case.shortest else {})
    assert_allclose(output_of(session, **inputs), expected, err_msg=repr(case), **CLOSE)
    # The shortest sample alone, without its padding.
    alone = {name: values[-2:-1] for name, values in inputs.items()}
    y = output_of(session, **alone | {"x": alone["x"][:, : case.shortest]})
    assert_allclose(y, expected[-2:-1, : y.shape[1]], err_msg=repr(case), **CLOSE)


def test_every_layer_has_a_translation():
    assert set(TRANSLATIONS) == set(LAYERS)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_case_table(case):
    assert_agrees(case)


@pytest.mark.exhaustive
def test_random_networks(seed):
    assert_agrees(draw(seed))


def test_classes_with_their_labels_and_scaling(cli):
    cli("train", write_job(), "--out", "run")
    session, metadata = exported_run(cli)
    assert metadata == {"labels": ["2", "5", "10"]}
    assert_allclose(output_of(session, x=blobs()[0]), predicted(cli, "data.npz"), **CLOSE)
    described = cli("export", "run", "-o", "model.onnx", "--json").json
    assert described["inputs"] == [{"name": "x", "type": "float32", "shape": ["batch", 4]}]
    assert described["outputs"] == [{"name": "y", "type": "float32", "shape": ["batch", 3]}]


def test_wrong_arguments_write_nothing(cli, monkeypatch):
    cli("train", write_job(), "--out", "run")
    Path("saved.onnx").write_bytes(before := Path("run/model.safetensors").read_bytes())
    for model, output, expected in (
        ("run", "run/model.safetensors", "ends in `.onnx`"),
        ("saved.onnx", "saved.onnx", "would overwrite an input"),
        ("run", "nowhere/model.onnx", "no folder nowhere"),
        ("net.yaml", "model.onnx", "is a config"),
    ):
        assert expected in cli("export", model, "--output", output, status=2).err
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert ".[onnx]" in cli("export", "run", "--output", "model.onnx", status=1).err
    assert Path("run/model.safetensors").read_bytes() == Path("saved.onnx").read_bytes() == before
    assert not Path("model.onnx").exists()


def sales(stores):
    random, days = np.random.default_rng(1), pd.date_range("2024-01-01", periods=70)
    parts = []
    for store, size in stores.items():
        promo, price = random.integers(2, size=70), random.uniform(2, 3, 70).round(2)
        units = (size * (5 + promo - price + random.normal(0, 0.2, 70))).round(2)
        columns = {"units": units, "visits": (3 * units + 9).round(), "price": price}
        parts.append(pd.DataFrame({"store": store, "day": days, "promo": promo, **columns}))
    return pd.concat(parts)


def train_on(cli, table, keys, loss="mse"):
    table.to_csv("sales.csv", index=False)
    Path("net.yaml").write_text(
        f"data: {{source: series, path: sales.csv, time: day, window: {WINDOW}, "
        f"horizon: {HORIZON}, {keys}}}\n"
        f"layers: [flatten, linear]\nloss: {loss}\ntrain: {{epochs: 1, batch_size: 16}}"
    )
    cli("train", "net.yaml", "--out", "run")


def windows_of(rows, names):
    """Built from the names of the inputs alone, as the docs describe them."""
    angle = 2 * np.pi * rows.day.dt.day_of_week / 7
    rows = rows.assign(**{"weekday=sin": np.sin(angle), "weekday=cos": np.cos(angle)})
    columns = [
        rows[name.removesuffix(" (later)")].shift(-HORIZON * name.endswith("(later)"))
        for name in names
    ]
    values = np.array(columns, np.float32).T[:-HORIZON]
    return np.stack([values[at : at + WINDOW] for at in range(len(values) - WINDOW + 1)])


def test_many_series_with_known_inputs_and_quantiles(cli):
    table = sales({"north": 10, "süd": 10_000})
    keys = (
        "id: store, target: [units, visits], features: [price, visits, units, promo], "
        "known: [promo], calendar: [weekday], relative: true"
    )
    train_on(cli, table, keys, "{type: quantile, quantiles: [0.1, 0.5, 0.9]}")
    session, metadata = exported_run(cli)
    assert [metadata[key] for key in ("series", "targets", "quantiles")] == [
        ["north", "süd"],
        ["units", "visits"],
        [0.1, 0.5, 0.9],
    ]
    parts = [windows_of(rows, metadata["inputs"]) for _, rows in table.groupby("store")]
    x, names = np.concatenate(parts), np.repeat(metadata["series"], len(parts[0]))
    expected, model = predicted(cli, "sales.csv", "--all"), trainnet.load("run")
    assert_allclose(output_of(session, x=x, series=names), expected, **CLOSE)
    assert_allclose(model.predict(x, series=names), expected, **CLOSE)
    assert (np.diff(expected.reshape(len(x), -1, 3)) >= 0).all()

    new = sales({"east": 300})[: WINDOW + HORIZON]
    new.iloc[WINDOW:, -3:] = np.nan
    new.to_csv("new.csv", index=False)
    x, expected = windows_of(new, metadata["inputs"]), predicted(cli, "new.csv").reshape(1, -1)
    assert_allclose(output_of(session, x=x), expected, **CLOSE)
    assert_allclose(output_of(session, x=x, series=np.array(["east"])), expected, **CLOSE)
    assert_allclose(model.predict(x), expected, **CLOSE)


def test_a_relative_target_that_is_no_feature(cli):
    table = sales({"north": 10})
    train_on(cli, table, "target: units, features: [price], relative: true")
    session, metadata = exported_run(cli)
    x, past = windows_of(table, metadata["inputs"]), windows_of(table, ["units"])
    expected = predicted(cli, "sales.csv", "--all")
    assert_allclose(output_of(session, x=x, past_targets=past), expected, **CLOSE)
    with pytest.raises(trainnet.DataError, match="give a DataFrame"):
        trainnet.load("run").predict(x)


def documented_run(cli):
    Path("net.yaml").write_text(*examples("export.md", "yaml"))
    cli("train", "net.yaml", "--out", "run")
    cli("export", "run", "--output", "model.onnx")
    return examples("export.md", "python")


def test_the_documented_onnx_example(cli):
    names = run_examples(documented_run(cli)[:1])
    assert_allclose(names["y"], trainnet.load("run").predict(names["x"]), **CLOSE)


def test_the_documented_way_into_and_from_pytorch(cli):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    names = run_examples(documented_run(cli))
    assert_allclose(names["forecast"].detach(), names["y"], **CLOSE)
    tuned = names["load_file"](Path(names["tuned"].run) / "model.safetensors")
    for name, tensor in names["net"].state_dict().items():
        assert torch.equal(tuned[name], tensor) == name.startswith("lstm."), name
    with pytest.raises(trainnet.ModelFileError, match=r"lstm.weight_ih_l0.*\[20, 1\].*\[24, 1\]"):
        trainnet.train("net.yaml", weights="torch.safetensors", set={"layers.lstm.hidden_size": 6})


def test_model_files_are_pytorch_state_dicts(seed, tmp_path):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    from safetensors.torch import load_file, save_file

    from tests.support.torch_layers import module_for, recurrent
    from trainnet.common.listener import Listener
    from trainnet.models.weights import read_weights

    def tree(layers):
        parent = torch.nn.Module()
        for layer in layers:
            spec = layer.spec
            if layer.children:
                module = tree(layer.children)
            elif spec.type == "rnn":
                module = recurrent(spec, layer.input.channels, spec.num_layers)
            else:
                module = module_for(layer)
            parent.add_module(layer.name.rpartition(".")[2], module)
        return parent

    case, file = draw(seed), tmp_path / "model.safetensors"
    trial = Trial(replace(case, layers=case.layers.replace("skip_input", "linear_input")))
    file.write_bytes(model_of(trial).to_bytes())
    (net := tree(trial.config.layers)).load_state_dict(load_file(file))
    save_file(net.state_dict(), tmp_path / "torch.safetensors")
    state, notes = read_weights(tmp_path / "torch.safetensors", trial.plan.parameters, Listener())
    assert (set(state), notes) == (set(trial.start), [])
    for name, values in trial.start.items():
        assert_allclose(state[name], values, rtol=1e-7)
