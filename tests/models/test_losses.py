"""Labels, counts, class weights and autoencoders, from a user's file to predictions and ONNX."""

import io
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import trainnet

LAYERS = "[{type: linear, output_size: 8}, tanh, linear]"


@pytest.fixture
def table(cli):
    random = np.random.default_rng(0)
    a, b = random.standard_normal((2, 600))
    frame = pd.DataFrame({"a": a, "b": 100 * b, "sum": a + b})
    frame["wet"] = np.where(a > 0, "Yes", "no")
    frame["cold"] = (b > 1).astype(int)
    frame["visits"] = random.poisson(200 * np.exp(a / 2))
    frame["kind"] = np.where(a + random.standard_normal(600) > 2, "rare", "usual")
    frame.to_csv("table.csv", index=False)
    return frame


def write(data, loss, layers=LAYERS):
    Path("net.yaml").write_text(
        f"data: {data}\nlayers: {layers}\nloss: {loss}\n"
        "solver: {type: adam, learning_rate: 0.08, schedule: cosine}\ntrain: {epochs: 20}\n"
    )


def of_table(target, features="[a, b]"):
    return f"{{source: table, path: table.csv, target: {target}, features: {features}}}"


def trained(cli, *config):
    write(*config)
    result = cli("train", "net.yaml", "--out", "run", "--json").json
    assert cli("test", "run", "--json").json["loss"] == pytest.approx(result["test"]["loss"])
    return result["test"]


def predicted(cli, file="table.csv"):
    return pd.read_csv(io.StringIO(cli("predict", "run", file).out))


def exported(cli, **arrays):
    cli("export", "run", "--output", "model.onnx")
    return onnxruntime.InferenceSession("model.onnx").run(None, arrays)[0]


def test_several_labels_get_a_probability_each(cli, table):
    loss = "{type: binary_cross_entropy, class_weights: [1, 2]}"
    assert trained(cli, of_table("[wet, cold]"), loss)["macro_f1"] > 0.9
    stated = predicted(cli)[["wet", "cold"]].to_numpy()
    truth = np.stack([table.wet == "Yes", table.cold == 1], 1)
    scores = cli("test", "run", "--data", "table.csv", "--json").json
    losses = -np.where(truth, np.log(stated) * [1, 2], np.log1p(-stated + 1e-12))
    assert scores["loss"] == pytest.approx(losses.mean(), rel=1e-3)
    assert scores["accuracy"] == pytest.approx(((stated > 0.5) == truth).mean())
    assert scores["by_class"]["cold"]["samples"] == table.cold.sum()
    assert scores["auc"] > 0.99
    assert_allclose(exported(cli, x=table[["a", "b"]].to_numpy(np.float32)), stated, atol=1e-4)
    cli("report", "run")
    report = Path("run/report.html").read_text()
    assert all(text in report for text in ("cold", "ROC curve", "Calibration curve"))


def test_one_label_may_be_written_as_yes_and_no(cli, table):
    assert trained(cli, of_table("wet"), "binary_cross_entropy")["accuracy"] > 0.95
    assert cli("test", "run", "--data", "table.csv", "--json").json["accuracy"] > 0.95


def test_counts_get_their_expected_value(cli, table):
    trained(cli, of_table("visits"), "poisson")
    rates = predicted(cli).visits
    assert np.median(abs(rates / (200 * np.exp(table.a / 2)) - 1)) < 0.05
    halves = rates - table.visits + table.visits * np.log(table.visits / rates)
    scores = cli("test", "run", "--data", "table.csv", "--json").json
    assert scores["loss"] == pytest.approx(halves.mean(), rel=1e-3)
    assert pd.read_csv("run/metrics.csv").train_loss.iloc[-1] == pytest.approx(scores["loss"], 0.2)
    assert_allclose(exported(cli, x=table[["a", "b"]].to_numpy(np.float32))[:, 0], rates, 1e-4)


def test_balanced_weights_find_a_rare_class_and_survive_a_resume(cli, table):
    scores = trained(cli, of_table("kind"), "{type: cross_entropy, class_weights: balanced}")
    assert scores["by_class"]["rare"]["recall"] > 0.6
    found = predicted(cli)
    losses = -np.log(np.where(found.label == table.kind, found.probability, 1 - found.probability))
    by_class = pd.Series(losses).groupby(table.kind).mean()
    whole = cli("test", "run", "--data", "table.csv", "--json").json
    assert whole["loss"] == pytest.approx(by_class.mean(), rel=0.02)
    assert cli("resume", "run", "--epochs", 21, "--json").json["epochs"] == 21


def test_an_autoencoder_gives_an_odd_row_a_large_error(cli, table):
    layers = "[{type: linear, output_size: 2}, linear]"
    scores = trained(cli, of_table("input", "[a, b, sum]"), "mse", layers)
    assert list(scores["by_target"]) == ["a", "b", "sum"]
    table.loc[7, "sum"] += 3
    table.to_csv("odd.csv", index=False)
    errors = predicted(cli, "odd.csv").error
    assert errors[7] > 100 * errors.drop(7).max()
    assert cli("test", "run", "--data", "odd.csv", "--json").json["mse_standardized"] == (
        pytest.approx(errors.mean(), rel=1e-3)
    )
    x = table[["a", "b", "sum"]].to_numpy(np.float32)
    assert_allclose(exported(cli, x=x), trainnet.load("run").predict(x), rtol=1e-4, atol=1e-3)
    cli("resume", "run", "--epochs", 21)
    assert cli("evaluate", "net.yaml", "--folds", 2, "--json").json["mean"]["rmse"] < 1


@pytest.mark.parametrize("others", ["", ", scale: 0.1"])
def test_an_autoencoders_target_is_free_of_its_noise(cli, table, others):
    """The network gives 0, so its loss is the target's mean square. Noise would multiply that."""
    data = of_table(f"input, augment: {{noise: 10{others}}}")
    write(data, "mse", "[{type: linear, filler: {type: constant, value: 0}}]")
    cli("train", "net.yaml", "--out", "run", "--epochs", 1, "-l", "1e-9")
    epoch = pd.read_csv("run/metrics.csv").iloc[0]
    assert epoch.train_loss == pytest.approx(epoch.validation_loss, rel=0.3)
    write(data, "mse", "[linear]")  # the noise does reach the input, which is then of no use
    assert cli("train", "net.yaml", "--json").json["test"]["mse_standardized"] > 0.8


def test_a_column_named_input_stays_a_target(cli, table):
    table.rename(columns={"sum": "input"}).to_csv("table.csv", index=False)
    trained(cli, of_table("input"), "mse")
    assert list(predicted(cli)) == ["row", "input"]


@pytest.mark.parametrize(
    ("shape", "keys", "loss"),
    [
        ((2, 3, 4), ", normalize: minmax", "binary_cross_entropy"),
        ((5, 2), "", "mse"),
    ],
)
def test_an_autoencoder_of_arrays_needs_no_y(cli, shape, keys, loss):
    random = np.random.default_rng(0)
    arrays = {"x": random.uniform(0, 50, (300, *shape)).astype(np.float32)}
    is_real = np.full(arrays["x"].shape[:2], True)
    if len(shape) == 2:
        arrays["lengths"] = random.integers(1, 6, 300)
        is_real = np.arange(5) < arrays["lengths"][:, None]
        arrays["x"][~is_real] = np.nan
    np.savez("x.npz", **arrays)
    layers = "[{type: convolution, num_output: 2, filter_shape: 1}]"
    scores = trained(cli, f"{{source: arrays, path: x.npz, target: input{keys}}}", loss, layers)
    assert scores["rmse"] < scores["naive_rmse"] / 4
    assert np.isfinite(predicted(cli, "x.npz").error).sum() == 300
    found = exported(cli, **arrays).reshape(arrays["x"].shape)
    assert np.abs(found - arrays["x"])[is_real].mean() < 4
    assert trainnet.load("run").test(arrays)["samples"] == 300
    cli("report", "run")


def test_an_autoencoder_of_pictures_needs_no_labels(cli):
    Path("photos").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(40, 3, 4))):
        Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{number}.png")
    layers = "[{type: convolution, num_output: 1, filter_shape: 1}]"
    trained(cli, "{source: images, path: photos, target: input, size: [3, 4]}", "mse", layers)
    errors = predicted(cli, "photos")
    assert list(errors) == ["file", "error"]
    assert errors.error.max() < 0.5


@pytest.mark.parametrize(
    ("target", "loss", "expected"),
    [
        ("sum", "poisson", "needs counts, which are never negative"),
        ("visits", "binary_cross_entropy", "needs targets from 0 to 1"),
        ("kind", "binary_cross_entropy", "for classes, write `loss: cross_entropy`"),
        ("[wet, kind]", "binary_cross_entropy", "`kind` holds classes"),
        ("kind", "{type: cross_entropy, class_weights: [1, 2, 3]}", "order is `rare`"),
        ("kind", "{type: cross_entropy, class_weights: [0, 1]}", "must be `balanced`, or a list"),
        ("input", "cross_entropy", "does not suit `target: input`"),
        ("input", "binary_cross_entropy", "write `normalize: minmax`"),
    ],
)
def test_targets_that_do_not_suit_the_loss_are_refused(cli, table, target, loss, expected):
    write(of_table(target), loss)
    outcome = cli("validate", "net.yaml", status=None)
    assert outcome.status
    assert expected in " ".join(outcome.err.split())
    assert "net.yaml:" in outcome.err
