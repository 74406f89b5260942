"""`train.members`: each member is a lone run, and their mean works wherever a model does."""

import itertools
import json
import signal
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trainnet
from tests.support.files import blobs, write_job
from tests.support.jobs import write_pictures, write_sales
from tests.support.kills import assert_same_run
from tests.support.ranks import finished, mpiexec, rank_of, started
from tests.support.scores import approx_scores
from trainnet.cli.progress import TrainingProgress
from trainnet.common.errors import Source
from trainnet.models.model_file import load_model
from trainnet.netcfg.draft import parse_draft
from trainnet.training.ensembles.checkpoint import load_any_checkpoint
from trainnet.training.ensembles.members import member_values
from trainnet.training.ensembles.recorder import EnsembleRecorder

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def predicted(cli, run, *arguments):
    cli("predict", run, *arguments, "--output", "numbers.npy")
    return np.load("numbers.npy")


def exported(cli, run, **inputs):
    cli("export", run, "--output", "model.onnx")
    return onnxruntime.InferenceSession("model.onnx").run(None, inputs)[0]


def assert_same_weights(ours, theirs):
    assert ours.state.keys() == theirs.state.keys()
    for name, values in ours.state.items():
        assert_allclose(values, theirs.state[name], err_msg=name, **CLOSE)


def test_members_are_lone_runs_and_their_mean_is_a_model(cli, backend_name):
    x, _ = write_pictures()
    options = "net.yaml", "--backend", backend_name, "--threads", 2, "--json"
    options += ("--set", "train.monitor=accuracy")
    result = cli("train", *options, "--seed", 5, "--members", 3, "--out", "run").json
    members = load_model(Path("run")).members
    for number, fields in enumerate(result["members"]):
        alone = cli("train", *options, "--seed", 5 + number, "--out", number).json
        assert_same_weights(members[number], load_model(Path(str(number))))
        assert (fields["seed"], fields["best_epoch"]) == (5 + number, alone["best_epoch"])
        assert fields["test"]["loss"] == pytest.approx(alone["test"]["loss"], abs=1e-4)
    assert len({fields["best_epoch"] for fields in result["members"]}) > 1

    mean = np.mean([predicted(cli, number, "data.npz") for number in range(3)], 0)
    assert_allclose(predicted(cli, "run/model.safetensors", "data.npz"), mean, **CLOSE)
    assert_allclose(exported(cli, "run", x=x.astype(np.float32)), mean, **CLOSE)
    model = trainnet.load("run", backend_name)
    assert_allclose(model.predict(x[:1]), mean[:1], **CLOSE)
    loss = -np.log(mean[np.arange(100), np.arange(100) % 3]).mean()
    assert model.test("data.npz")["loss"] == pytest.approx(loss, abs=1e-4)
    assert cli("test", "run", *options[1:-2]).json == {"ok": True} | approx_scores(result["test"])
    cli("report", "run")
    assert "the mean of 3 members" in Path("run/report.html").read_text(encoding="utf-8")
    assert len(pd.read_csv("run/metrics.csv")) == result["epochs"]
    seconds = trainnet.compare("run").runs[0].train_seconds
    assert seconds == pytest.approx(result["train_seconds"], abs=1e-5)


def test_members_may_differ_in_window_scaling_and_layers(cli):
    write_sales()
    sweep = "sweep={data.window: [7, 4], data.relative: [false, true]}"
    result = cli("train", "net.yaml", "--set", sweep, "--members", 3, "--out", "run", "--json").json
    runs = []
    for number, fields in enumerate(result["members"]):
        settings = [f"--set={key}={json.dumps(value)}" for key, value in fields["params"].items()]
        runs.append(f"alone-{number}")
        cli("train", "net.yaml", *settings, "--seed", number, "--out", runs[-1])
        assert_same_weights(load_model(Path("run")).members[number], load_model(Path(runs[-1])))
    assert len({str(fields["params"]) for fields in result["members"]}) == 3

    mean = np.mean([predicted(cli, run, "sales.csv") for run in runs], 0)
    assert_allclose(predicted(cli, "run", "sales.csv"), mean, **CLOSE)
    assert cli("test", "run", "--json").json["loss"] == pytest.approx(result["test"]["loss"])
    cli("predict", "run", "sales.csv", "--all", "--output", "all.csv")
    table = pd.read_csv("all.csv")
    rmse = np.sqrt(((table["units"] - table["units_true"]) ** 2).mean())
    assert cli("test", "run", "--data", "sales.csv", "--json").json["rmse"] == pytest.approx(rmse)
    model = trainnet.load("run")
    x = np.random.default_rng(0).uniform(0, 1, (2, 7, len(model.inputs))).astype(np.float32)
    x[..., model.inputs.index("units")] += 30
    for name in ("north", "new"):
        from_onnx = exported(cli, "run", x=x, series=np.array([name], object))
        assert_allclose(from_onnx, model.predict(x, series=name), rtol=1e-3, atol=1e-3)

    assert "the run is finished" in cli("resume", "run").err
    cli("train", "run/config.yaml", "--out", "again")
    assert_same_run("run", "again")


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_resumed_ensemble_has_the_same_bits(ending, cli, monkeypatch, backend_name):
    write_pictures()
    device = "--backend", backend_name, "--threads", 2
    options = "net.yaml", *device, "--members", 4, "--epochs", 4
    options += ("--set", "train.checkpoint_seconds=1e-6")
    cli("train", *options, "--out", "whole")
    record = EnsembleRecorder.record

    def end_early(recorder, outcomes, is_last):
        record(recorder, outcomes, is_last)
        if ending == "kill" and any(outcome.has_ended for outcome in outcomes):
            raise KeyboardInterrupt

    def stop(progress, steps, *_):
        progress.wants_stop = ending == "stop" and steps >= 24  # of the members' 64

    with monkeypatch.context() as patch:
        patch.setattr(EnsembleRecorder, "record", end_early)
        patch.setattr(TrainingProgress, "progressed", stop)
        assert "trainnet resume run" in cli("train", *options, "--out", "run", status=130).err
    cli("test", "run")
    cli("resume", "run", *device)
    assert_same_run("run", "whole")
    assert len({file.read_bytes() for file in Path().glob("*/model.safetensors")}) == 1
    longer = cli("resume", "run", "--epochs", 5, "--set", "train.patience=null", "--json").json
    assert {fields["epochs"] for fields in longer["members"]} == {5}


def test_a_member_that_diverges_is_named_and_left_out(cli):
    config = write_job(rest="sweep: {solver.learning_rate: [0.03, 1e30]}")
    outcome = cli("train", config, "--members", 3, "--out", "run")
    assert "member 1 is left out, as its training diverged at step" in outcome.err
    assert "the mean of 2; left out, as they diverged: 1" in outcome.out
    assert "%; each alone " in outcome.out
    assert [member.config.train.seed for member in load_model(Path("run")).members] == [0, 2]
    assert cli("resume", "run", "--json").json["members"][1]["error"]
    failed = cli("train", write_job(), "--members", 2, "-l", 1e30, "--out", "none", status=1)
    assert "all 2 members diverged" in failed.err
    assert not Path("none").exists()


def test_a_resume_that_diverges_loses_no_member(cli):
    options = write_job(blobs()[0], np.arange(200) % 7 % 3), "--members", 3, "--threads", 1
    cli("train", *options, "--out", "whole")
    cli("train", *options, "--epochs", 4, "--out", "run")
    longer = "resume", "run", "--epochs", 8, "--threads", 1
    assert "all 3 members diverged" in cli(*longer, "-l", 1e30, status=1).err
    saved = load_any_checkpoint(Path("run/checkpoint.safetensors"))
    assert [member.progress.epochs for member in saved.begun] == [4, 4, 4]
    cli(*longer, "-l", 0.03)
    assert_same_run("run", "whole")


def test_an_ensemble_s_weights_start_each_member(cli):
    trainnet.train(write_job(), members=2, out="run")
    old = load_model(Path("run")).members
    still = "net.yaml", "--weights", "run", "-l", 1e-12, "--epochs", 1
    cli("train", *still, "--members", 3, "--out", "more")
    for number, member in enumerate(load_model(Path("more")).members):
        assert_same_weights(member, old[number % 2])
    cli("train", *still, "--out", "one")
    assert_same_weights(load_model(Path("one")), old[0])


@pytest.mark.parametrize(
    ("sweep", "said"),
    [
        ("data.split.test: [10, 20]", "members cannot differ in `data.split.test`"),
        ("layers.out.output_size: [3, 2]", "member 1 (layers.out.output_size=2): "),
        ("train.members: [2, 3]", "cannot be swept"),
    ],
)
def test_members_that_have_no_mean_are_refused(sweep, said, cli):
    config = write_job(rest=f"sweep: {{{sweep}}}")
    assert said in cli("train", config, "--members", 2, status=2).err
    assert said in cli("validate", config, "--set", "train.members=2", status=2).err
    assert not Path("runs").exists()


def test_members_take_every_combination_and_spread_over_ranges():
    text = """
    layers: [{type: linear, output_size: 1}]
    sweep:
      train.batch_size: [2, 4]
      train.patience: [1, 2, 3, 4]
      train.seed: [0, 10]
      train.epochs: {low: 1, high: 4}
      solver.learning_rate: {low: 1e-4, high: 1, log: true}
    """
    dimensions = parse_draft(Source("net.yaml", text)).sweep
    rows = [[node.value for node in member_values(dimensions, n).values()] for n in range(16)]
    assert {tuple(row[:3]) for row in rows} == set(itertools.product([2, 4], [1, 2, 3, 4], [0, 10]))
    assert [len({row[key] for row in rows[:4]}) for key in range(3)] == [2, 4, 2]
    assert {row[3] for row in rows} == {1, 2, 3, 4}
    assert {int(np.floor(np.log10(row[4]))) for row in rows} == {-4, -3, -2, -1}


def test_ranks_share_out_the_members_and_save_them_when_told_to_stop(cli):
    options = write_job(*blobs()), "--members", 3, "--threads", 1, "--epochs", 300
    cli("train", *options, "--out", "whole")
    with started(mpiexec(2, "train", *options, "--out", "run")) as job:
        for line in job.stderr:
            if line.startswith("training"):
                assert "3 networks, 2 at a time" in line
                rank_of(job, 1).send_signal(signal.SIGTERM)
                break
        assert "the run is saved in run" in job.communicate(timeout=100)[1]
    _, err = finished(mpiexec(2, "resume", "run", "--threads", 1))
    assert err.count("member 1 ") == 1
    assert_same_run("run", "whole")
