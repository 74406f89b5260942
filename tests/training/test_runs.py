"""Training from end to end: results, run folders, model files and `--weights`."""

import copy
import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import trainnet
from tests.support.files import amounts, blobs, write_job
from tests.support.scores import approx_scores
from trainnet.backends.native.backend import NativeBackend
from trainnet.common.errors import InputError
from trainnet.models.model_file import load_model
from trainnet.netcfg.shipped import shipped_config

MODEL = Path("run/model.safetensors")


def train(cli, *options, out="run"):
    return cli("train", "net.yaml", "--json", "--out", out, *options).json


def scores(document):
    return {key: value for key, value in document.items() if key != "ok"}


def metrics(folder="run"):
    with Path(folder, "metrics.csv").open() as file:
        return [{key: float(cell) for key, cell in row.items()} for row in csv.DictReader(file)]


def test_mnist_learns(cli, backend_name):
    result = cli("mnist", "linear", "--epochs", 1, "--json", "--backend", backend_name).json
    assert (result["backend"], result["steps"], result["validation"]) == (backend_name, 938, None)
    assert result["test"]["samples"] == 10_000
    assert result["test"]["accuracy"] > 0.91


def test_mackey_glass_reaches_its_target_and_rnn_test_finds_the_run(cli, backend_name):
    assert "no run of `mackey-glass`" in cli("rnn", "test", status=2).err
    shutil.copy(shipped_config("mackey-glass"), "copy.yaml")
    cli("rnn", "train", "--batchSize=10", "--learningRate=1e-4", "--backend", backend_name)
    result = cli("rnn", "train", "--file", "copy.yaml", "--json", "--backend", backend_name).json
    assert result["test"]["rmse"] < 0.003
    assert result["test"]["naive_rmse"] == pytest.approx(0.033, abs=0.001)
    for file in ([], ["--file", "copy.yaml"], ["--file", result["run"]]):
        found = cli("rnn", "test", *file, "--json").json
        assert scores(found) == pytest.approx(result["test"], rel=1e-2)


def test_the_run_folder(cli, backend_name):
    write_job()
    result = train(cli, "--backend", backend_name)
    names = {"config.yaml", "metrics.csv", "model.safetensors", "checkpoint.safetensors"}
    assert {file.name for file in Path("run").iterdir()} == names
    assert [row["step"] for row in metrics()] == list(range(9, 73, 9))
    assert (result["epochs"], result["steps"], result["test"]["samples"]) == (8, 72, 30)
    tensors = safetensors.numpy.load_file(MODEL)
    shapes = {"hidden.weight": (8, 4), "hidden.bias": (8,), "out.weight": (3, 8), "out.bias": (3,)}
    assert {name: values.shape for name, values in tensors.items()} == shapes
    assert load_model(MODEL).config.facts.classes == ("2", "5", "10")
    assert MODEL.stat().st_mode == Path("run/config.yaml").stat().st_mode


def test_the_saved_config_trains_to_the_same_bits_from_anywhere(cli, backend_name, monkeypatch):
    write_job()
    train(cli, "--backend", backend_name, "--seed", 3, "-m", 0.8)
    monkeypatch.chdir("run")
    cli("train", "config.yaml", "--out", "again", "--backend", backend_name)
    first, second = (load_model(Path(folder)).state for folder in (".", "again"))
    for name in first:
        assert_array_equal(first[name], second[name])


def test_a_model_trained_on_one_backend_scores_the_same_on_the_other(cli, backend_name):
    write_job()
    for trainer, scorer in ((backend_name, "native"), ("native", backend_name)):
        shutil.rmtree("run", ignore_errors=True)
        result = train(cli, "--backend", trainer)
        found = cli("test", "run", "--json", "--backend", scorer).json
        assert scores(found) == approx_scores(result["test"], rel=1e-4)


def test_the_model_is_the_best_epoch_on_validation(cli):
    x, y = blobs()
    write_job(x, np.random.default_rng(0).permutation(y))  # nothing to learn, so it overfits
    result = train(cli, "--epochs", 40)
    losses = [row["validation_loss"] for row in metrics()]
    assert result["validation"]["loss"] == min(losses) < losses[-1]
    assert scores(cli("test", MODEL, "--json").json) == result["test"]
    patient = train(cli, "--epochs", 40, "--set", "train.patience=5", out="patient")
    assert patient["epochs"] == patient["best_epoch"] + 5


def test_regression_scores_are_in_the_targets_units(cli):
    x, y = amounts()
    write_job(x, y, "split: {shuffle: false}")
    found = train(cli, "--epochs", 30)["test"]
    model = load_model(MODEL)
    state, scaled = model.state, (x[170:] - x[:140].mean(0)) / x[:140].std(0)
    hidden = np.tanh(scaled @ state["hidden.weight"].T + state["hidden.bias"])
    miss = (
        (hidden @ state["out.weight"][0] + state["out.bias"]) * y[:140].std()
        + y[:140].mean()
        - y[170:]
    )
    mse = (miss**2).mean()
    assert found == pytest.approx(
        {
            "samples": 30,
            "loss": mse,
            "mse": mse,
            "rmse": mse**0.5,
            "mae": np.abs(miss).mean(),
            "naive_rmse": ((y[170:] - y[:140].mean()) ** 2).mean() ** 0.5,
            "mse_standardized": mse / y[:140].var(),
        },
        rel=1e-3,
    )
    assert found["rmse"] < found["naive_rmse"] / 5


def test_a_model_stands_alone(cli):
    write_job()
    train(cli)
    shutil.move(MODEL, "alone.safetensors")
    shutil.rmtree("run")
    Path("data.npz").unlink()
    x, y = blobs(101, seed=1)
    np.savez("new.npz", x=x, y=y)
    found = cli("test", "alone.safetensors", "--data", "new.npz", "--json").json
    assert found["samples"] == 101
    assert found["accuracy"] > 0.95
    assert "no file or folder" in cli("test", "alone.safetensors", status=2).err
    for arrays, words in (
        ({"x": x[:, :3], "y": y}, "are [3]"),
        ({"x": x, "y": y + 1}, "label `3`"),
    ):
        np.savez("new.npz", **arrays)
        assert words in cli("test", "alone.safetensors", "--data", "new.npz", status=2).err


def test_sequences_of_another_length_can_be_scored(cli):
    random = np.random.default_rng(0)
    x, lengths = random.standard_normal((200, 6, 3)), random.integers(1, 7, 200)
    y = x[np.arange(200), lengths - 1, 0] > 0
    write_job(x, y, layers="[{type: rnn, hidden_size: 5}, linear]", lengths=lengths)
    train(cli)
    np.savez("long.npz", x=np.pad(x, [(0, 0), (0, 3), (0, 0)]), y=y, lengths=lengths)
    short, long = (cli("test", "run", "--data", f, "--json").json for f in ("data.npz", "long.npz"))
    assert long == approx_scores(short)
    assert short["accuracy"] > 0.9


def test_max_steps_alone_lifts_the_epochs(cli):
    write_job()
    result = train(cli, "--set", "train.epochs=null", "--set", "train.max_steps=100")
    assert (result["epochs"], result["steps"], len(metrics())) == (12, 100, 12)
    assert train(cli, "--set", "train.max_steps=100", out="both")["steps"] == 72


def test_a_folder_that_holds_a_run_is_refused(cli):
    write_job()
    train(cli)
    before = MODEL.read_bytes()
    assert "already holds a run" in cli("train", "net.yaml", "--out", "run", status=2).err
    assert MODEL.read_bytes() == before
    runs = {cli("train", "net.yaml", "--json").json["run"] for _ in range(3)}
    assert {Path(run).parent for run in runs} == {Path("runs")}
    assert len(runs) == 3


def test_weights_start_a_run(cli):
    write_job()
    train(cli)
    start = load_model(MODEL).state
    safetensors.numpy.save_file(
        {**start, "norm.num_batches_tracked": np.array(3)}, "plain.safetensors"
    )
    for number, weights in enumerate(("run", "plain.safetensors", "run/checkpoint.safetensors")):
        outcome = cli("train", "net.yaml", "--weights", weights, "-l", 0, "--out", number)
        assert "warning" not in outcome.err
        for name, values in load_model(Path(str(number))).state.items():
            assert_allclose(values, start[name], atol=0.2 if number == 2 else 0)


def test_a_run_s_config_trains_again_from_the_same_weights(cli):
    frozen = "--set", "layers.hidden.frozen=true"
    assert "stay untrained: `hidden`" in cli("train", write_job(), *frozen, "--out", "bare").err
    cli("train", "net.yaml", "--out", "start")
    tuned = cli("train", "net.yaml", *frozen, "--weights", "start", "--out", "tuned", "--json")
    again = cli("train", "tuned/config.yaml", "--json")
    assert again.json["test"] == tuned.json["test"]
    assert "warning" not in tuned.err + again.err


def test_weights_that_know_the_held_out_samples_get_a_warning(cli):
    cli("train", write_job(), "--out", "start")
    cli("train", "net.yaml", "--set", "train.refit=true", "--out", "refit")

    def warns(command, *options):
        return "may be too good" in cli(command, "net.yaml", "--epochs", 1, *options).err

    assert warns("train", "--weights", "refit")
    assert warns("train", "--weights", "start", "--set", "data.split.seed=1")
    assert warns("evaluate", "--weights", "start", "--folds", 2)
    write_job(*blobs(230))
    assert warns("train", "--weights", "start")
    np.savez("other.npz", **dict(zip("xy", blobs(seed=1), strict=True)))
    assert not warns("train", "--weights", "refit", "--set", "data.path=other.npz")


def test_weights_that_do_not_fit_are_named(cli):
    write_job()
    train(cli)
    options = "train", "net.yaml", "--weights", MODEL, "--set"
    error = cli(*options, "layers.hidden.output_size=9", status=2).err
    assert "`hidden.weight` is [8, 4]" in error
    assert "needs [9, 4]" in error
    assert "start afresh: `head.weight`" in cli(*options, "layers.out.name=head").err
    safetensors.numpy.save_file({"hidden.weight": np.ones((8, 4))}, "part.safetensors")
    assert "no tensor `hidden.bias`" in cli(*options[:3], "part.safetensors", status=2).err
    assert "no trainnet config" in cli("test", "part.safetensors", status=2).err


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda good: good[:-9], "cut off"),
        (lambda good: good[:-1] + bytes([good[-1] ^ 1]), "damaged"),
        (lambda good: good.replace(b"tanh", b"relu"), "damaged"),
        (lambda good: b"\x80\x04pickle", "not a safetensors file"),
        (lambda good: good.replace(b'version\\": 2', b'version\\": 3'), "upgrade"),
    ],
)
def test_damaged_model_files(spoil, words, cli):
    write_job()
    train(cli)
    MODEL.write_bytes(spoil(MODEL.read_bytes()))
    assert words in cli("test", "run", status=2).err


@pytest.mark.parametrize("make", [blobs, amounts])
def test_a_huge_rate_stops_the_run_and_names_the_step(make, cli, backend_name):
    write_job(*make())
    options = "--set", "solver=sgd", "-l", "1e6", "--json", "--backend", backend_name
    (error,) = cli("train", "net.yaml", *options, status=1).json["errors"]
    assert re.match("training diverged at step [1-9]: the loss is", error["message"])


def test_diverging_later_keeps_the_last_good_model(cli):
    write_job(*amounts())
    jump = "solver={learning_rate: 0.1, schedule: multistep, stepvalue: [27], gamma: 1e7}"
    assert (
        "diverged at step 3"
        in cli("train", "net.yaml", "--set", jump, "--out", "run", status=1).err
    )
    found = cli("test", "run", "--json").json
    assert len(metrics()) == 3
    assert found["rmse"] < found["naive_rmse"]
    assert cli("resume", "run", "-l", "1e-9", "--json").json["epochs"] == len(metrics()) == 8


def test_a_plan_larger_than_the_device_is_refused(cli, monkeypatch):
    write_job()
    monkeypatch.setattr(NativeBackend, "free_memory", lambda _: 2048)
    assert "the limit is the 2.0 KiB that is free on CPU" in cli("train", "net.yaml", status=2).err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("test run", "lower `--batch-size`; or close"),
        ("predict run data.npz", "close other programs"),
        ("report run", "close other programs"),
        ("resume run --epochs 9", "close other programs"),
    ],
)
def test_advice_on_a_full_device_suits_the_command(command, advice, cli, monkeypatch):
    write_job()
    train(cli)
    monkeypatch.setattr(NativeBackend, "free_memory", lambda _: 64)
    assert f"help: {advice}" in cli(*command.split(), status=2).err


def test_python_is_advised_no_flag_on_a_full_device(cli, monkeypatch):
    write_job()
    train(cli)
    monkeypatch.setattr(NativeBackend, "free_memory", lambda _: 64)
    with pytest.raises(InputError) as refusal:
        trainnet.load("run").test()
    assert refusal.value.diagnostics[0].help == "close other programs"


def test_a_full_devices_error_can_leave_a_worker_process():
    with pytest.raises(InputError) as refusal:
        NativeBackend().require_memory(1 << 60, "the data", "use fewer samples")
    rebuilt = copy.copy(refusal.value)  # in the way that a pool of processes does
    assert rebuilt.diagnostics[0].help == "use fewer samples; or close other programs"


def test_a_last_update_that_explodes_is_noticed(cli):
    write_job(*amounts())
    options = "--set", "solver=sgd", "--set", "train.max_steps=1", "--out", "run"
    assert "diverged at step 1" in cli("train", "net.yaml", *options, "-l", "1e6", status=1).err
    cli("train", "net.yaml", *options)  # the failed run left the folder free


def test_an_outlier_in_the_last_batch_is_no_divergence(cli):
    x, y = amounts()
    x, y = (x - x.mean(0)) / x.std(0), (y - y.mean()) / y.std()
    x[139] *= 1e4
    write_job(x, y, "normalize: none, split: {shuffle: false}", layers="[linear]")
    assert train(cli, "--set", "train.shuffle=false", "--epochs", 1)["steps"] == 9


def test_changed_data_is_named(cli):
    write_job()
    train(cli)
    write_job()
    assert "warning" not in cli("test", "run").err
    write_job(*blobs(201))
    assert "it had 200 rows, and has 201" in cli("test", "run").err
    write_job(*blobs(seed=1))
    assert "its values differ" in cli("test", "run").err


def test_rnn_test_finds_a_run_wherever_it_was_saved(cli, tmp_path_factory):
    write_job()
    for out in ("deep/down/run", tmp_path_factory.mktemp("elsewhere")):
        result = train(cli, "--seed", len(str(out)), out=out)
        assert scores(cli("rnn", "test", "--file", "net.yaml", "--json").json) == result["test"]


@pytest.mark.parametrize("name", ["best:x", "solver", "num_batches_tracked"])
def test_no_layer_name_is_special(name, cli):
    write_job(layers=f"[{{type: linear, name: '{name}'}}]")
    result = train(cli)
    assert scores(cli("test", "run", "--json").json) == result["test"]
    assert len(cli("time", "net.yaml", "--json").json["layers"]) == 4


def test_weights_too_large_for_float32_are_refused(cli):
    write_job(layers="[linear]")
    tensors = {"0.weight": np.full((3, 4), 1e300), "0.bias": np.zeros(3)}
    safetensors.numpy.save_file(tensors, "big.safetensors")
    assert "not finite" in cli("train", "net.yaml", "--weights", "big.safetensors", status=2).err
