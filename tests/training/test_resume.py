"""`resume`: the same bits as an unbroken run, whatever broke it."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose

from tests.support.files import blobs, write_job
from tests.support.jobs import write_pictures, write_sales
from tests.support.kills import assert_same_run
from trainnet.backends.native.loader import Loader
from trainnet.cli.progress import TrainingProgress
from trainnet.models.model_file import load_model
from trainnet.training import checkpoint
from trainnet.training.stepper import Stepper


@pytest.fixture
def stopped(cli, monkeypatch):
    """Runs a command, with Ctrl-C pressed during this step."""

    def run(step, *arguments):
        def up_to_the_step(self, first, steps, run=Stepper.run):
            return run(self, first, min(steps, step - first))

        def press(self, done, *_):
            self.wants_stop = done == step

        with monkeypatch.context() as patch:
            patch.setattr(Stepper, "run", up_to_the_step)
            patch.setattr(TrainingProgress, "stepped", press)
            return cli(*arguments, status=130)

    return run


def train(cli, out, *options):
    return cli("train", "net.yaml", "--json", "--out", out, *options).json


def outcome(result):
    return {key: value for key, value in result.items() if key not in ("run", "train_seconds")}


def test_a_stop_at_any_step_changes_no_bit(cli, stopped, backend_name):
    write_pictures()
    on = "--backend", backend_name
    whole = train(cli, "whole", *on)
    assert 3 <= whole["epochs"] < 30  # it stops early
    stopped(1, "train", "net.yaml", "--out", "run", *on)
    for step in range(2, whole["steps"]):
        stopped(step, "resume", "run", *on)
    assert outcome(cli("resume", "run", "--json", *on).json) == outcome(whole)
    assert_same_run("run", "whole")
    assert "has stopped early" in cli("resume", "run", "--epochs", 40, *on).err
    assert cli("resume", "run", "--set", "train.patience=null", "--json", *on).json["epochs"] == 40


@pytest.mark.parametrize("split", ["", "split: {validation: 0}"])
@pytest.mark.parametrize("steps", [4, 9, 22])
def test_a_finished_run_grows_into_the_longer_one(steps, split, cli, backend_name):
    write_job(data=split)
    on = "--backend", backend_name
    whole = train(cli, "whole", "--epochs", 5, *on)
    short = train(cli, "run", "--set", f"train.max_steps={steps}", *on)
    shutil.copytree("run", "short")
    again = cli("resume", "run", "--json", *on)
    assert ("the run is finished" in again.err, again.json) == (True, short)
    assert_same_run("run", "short")
    assert outcome(cli("resume", "run", "--epochs", 5, "--json", *on).json) == outcome(whole)
    assert_same_run("run", "whole")
    assert Path("run/config.yaml").read_text() == Path("whole/config.yaml").read_text()


def test_the_remaining_steps_follow_the_new_schedule(cli, stopped):
    write_job()
    cosine = "--set", "solver.schedule=cosine"
    train(cli, "long", "--epochs", 12, *cosine)
    stopped(20, "train", "net.yaml", "--out", "run", *cosine)
    assert "give 3 or more" in cli("resume", "run", "--epochs", 2, status=2).err
    stopped(30, "resume", "run", "--epochs", 12)
    cli("resume", "run")  # it remembers the new total
    ours, theirs = (
        [
            row["learning_rate"]
            for row in csv.DictReader(Path(run, "metrics.csv").read_text().split())
        ]
        for run in ("run", "long")
    )
    assert ours[2:] == theirs[2:]
    assert ours[1] != theirs[1]


def test_resuming_compiles_nothing(cli, stopped, monkeypatch):
    """It compares the kernels that are asked for, as a warm cache would hide a new one."""
    keys, get = [], Loader.get
    monkeypatch.setattr(Loader, "get", lambda own, op: keys.append(own.key(op)) or get(own, op))
    write_job(layers="[linear]", rest="loss: cross_entropy")
    stopped(13, "train", "net.yaml", "--out", "run")
    trained = set(keys)
    keys.clear()
    cli("resume", "run")
    assert keys
    assert set(keys) <= trained


def test_a_run_resumes_on_the_other_backend(cli, stopped, backend_name):
    write_job()
    exact = "--precision", "float32", "--epochs", 3
    train(cli, "whole", *exact)
    for number, (first, second) in enumerate([(backend_name, "native"), ("native", backend_name)]):
        stopped(13, "train", "net.yaml", "--out", number, "--backend", first, *exact)
        assert cli("resume", number, "--backend", second, "--json").json["backend"] == second
        for name, values in load_model(Path(str(number))).state.items():
            assert_allclose(values, load_model(Path("whole")).state[name], rtol=1e-3, atol=1e-3)


def test_a_moved_run_finds_its_moved_data(cli, stopped):
    Path("old").mkdir()
    os.chdir("old")
    write_job(data="test_path: more.npz")
    shutil.copy("data.npz", "more.npz")
    train(cli, "../whole")
    message = stopped(13, "train", "net.yaml", "--out", "my run", "--threads", 1).err
    assert message.replace('"', "'").endswith("trainnet resume 'my run' --threads 1\n")
    os.chdir("..")
    Path("old").rename("né #1")
    assert "`--data PATH`" in cli("resume", "né #1/my run", status=2).err
    cli("resume", "né #1/my run", "--data", "né #1/data.npz")
    assert_same_run("né #1/my run", "whole")
    assert "warning" not in cli("test", "né #1/my run").err


def test_a_recurrent_network_on_many_series_resumes(cli, stopped, backend_name):
    write_sales()
    on = "--backend", backend_name
    whole = train(cli, "whole", *on)
    stopped(whole["steps"] // 2 + 1, "train", "net.yaml", "--out", "run", *on)
    assert outcome(cli("resume", "run", "--json", *on).json) == outcome(whole)
    assert_same_run("run", "whole")


BRANCHES = """
data: {source: arrays, path: data.npz}
layers:
  - type: parallel
    name: both
    branches:
      - []
      - [{type: convolution, num_output: 2, groups: 2, filter_shape: 3, padding: causal}, tanh]
  - {type: sequential, frozen: true, layers: [{type: linear, output_size: 4}, batch_norm]}
  - {type: convolution, transposed: true, num_output: 2, filter_shape: 2, stride: 2}
  - {type: pooling, mode: average, global: true}
  - linear
train: {epochs: 3, batch_size: 8}
"""


def test_a_network_with_branches_resumes_and_is_timed(cli, stopped):
    x = np.random.RandomState(0).randn(40, 6, 2)
    np.savez("data.npz", x=x, y=np.arange(40) % 3, lengths=2 + np.arange(40) % 5)
    Path("net.yaml").write_text(BRANCHES)
    whole = train(cli, "whole")
    stopped(whole["steps"] // 2 + 1, "train", "net.yaml", "--out", "run")
    assert outcome(cli("resume", "run", "--json").json) == outcome(whole)
    assert_same_run("run", "whole")
    timed = [layer["name"] for layer in cli("time", "net.yaml", "--json").json["layers"]]
    assert timed[1:6] == ["both.0", "both.1", "both", "1.0", "1.1"]


def test_changed_data_is_named_and_nothing_is_touched(cli, stopped):
    write_job()
    stopped(13, "train", "net.yaml", "--out", "run")
    before = {file: file.read_bytes() for file in Path("run").iterdir()}
    x, y = blobs()
    for arrays, words in (
        (blobs(201), "it had 200 rows, and has 201"),
        (blobs(seed=1), "its values differ"),
        ((x[:, :3], y), "its values differ"),
    ):
        write_job(*arrays)
        assert f"data.npz has changed since training: {words}" in cli("resume", "run", status=2).err
    assert {file: file.read_bytes() for file in Path("run").iterdir()} == before


def test_rows_after_the_checkpoint_are_not_doubled(cli, stopped):
    write_job()
    train(cli, "whole")
    stopped(13, "train", "net.yaml", "--out", "run")
    Path("run/metrics.csv").write_bytes(Path("whole/metrics.csv").read_bytes()[:-20])
    Path("run/model.safetensors").write_bytes(b"")
    Path("run/.checkpoint.safetensors.1.partial").write_bytes(b"half")
    cli("resume", "run/checkpoint.safetensors")
    assert_same_run("run", "whole")


def test_a_checkpoint_need_not_list_every_epoch(cli, stopped, monkeypatch):
    write_job()
    train(cli, "whole")
    monkeypatch.setattr(checkpoint, "_KEPT_ROWS", 2)
    stopped(50, "train", "net.yaml", "--out", "run")
    assert cli("resume", "run", "--json").json["epochs"] == 8
    assert_same_run("run", "whole")
    assert len(checkpoint.load_checkpoint(Path("run/checkpoint.safetensors")).progress.history) == 2


def test_a_run_that_never_saved_starts_again_from_its_own_weights(cli, monkeypatch):
    write_job(layers="[linear]")
    tensors = {"0.weight": np.ones((3, 4), np.float32), "0.bias": np.zeros(3, np.float32)}
    safetensors.numpy.save_file(tensors, "start.safetensors")

    def second_ctrl_c(*_):
        raise KeyboardInterrupt

    for name, options in {"seeded": (), "given": ("--weights", "start.safetensors")}.items():
        train(cli, f"{name}-whole", *options)
        with monkeypatch.context() as patch:
            patch.setattr(TrainingProgress, "stepped", second_ctrl_c)
            error = cli("train", "net.yaml", "--out", name, *options, status=130).err
        assert f"without saving. To go on: trainnet resume {name}" in error
        cli("resume", name)
        assert_same_run(name, f"{name}-whole")


def test_what_cannot_be_resumed_says_why(cli):
    write_job()
    train(cli, "run")
    shutil.copy("net.yaml", "config.yaml")
    for arguments, words in (
        (["nowhere"], "there is no folder"),
        (["net.yaml"], "is a file, not a run"),
        (["."], "holds no run"),
        (["run", "--epochs", "many"], "`epochs`"),
        (["run", "--set", "train.batch_size=4"], "cannot change within a run"),
    ):
        assert words in cli("resume", *arguments, status=2).err
    config, saved = Path("run/config.yaml"), Path("run/checkpoint.safetensors")
    config.write_text(config.read_text().replace("epochs: 8", "epochs: 9"))
    assert "differs from the checkpoint's config" in cli("resume", "run").err
    saved.write_bytes(saved.read_bytes()[:-1])
    assert "--weights run" in cli("resume", "run", status=2).err
    shutil.copy("run/model.safetensors", saved)
    assert "is no checkpoint" in cli("resume", "run", status=2).err
    saved.unlink()
    assert "has a model, but no checkpoint" in cli("resume", "run", status=2).err


def test_tensorboard_reads_each_epoch_once(cli, stopped):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    write_job()
    stopped(22, "train", "net.yaml", "--out", "run", "--tensorboard")
    cli("resume", "run")
    events = EventAccumulator("run").Reload()
    tags = {"learning_rate", "loss/train", "loss/validation", "accuracy/validation"}
    assert set(events.Tags()["scalars"]) == tags
    rows = list(csv.DictReader(Path("run/metrics.csv").read_text().split()))
    assert [(event.step, event.value) for event in events.Scalars("loss/train")] == [
        (int(row["step"]), np.float32(row["train_loss"])) for row in rows
    ]
