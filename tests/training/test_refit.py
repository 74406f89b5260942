"""`train.refit`: which model each command uses, and that the second training can be resumed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trainnet
from tests.support.files import blobs, write_job
from tests.support.media import write_shades
from trainnet.cli.progress import TrainingProgress
from trainnet.models.model_file import load_model

REFIT = {"train.refit": True}
EVERY_ROW = {"data.split": {"validation": 0, "test": 0}}


@pytest.mark.parametrize("members", [1, 2])
def test_predictions_use_every_row_and_scores_do_not(members, cli):
    config, x = write_job(), blobs(5, seed=1)[0]
    trainnet.train(config, out="start", epochs=1)
    options = {"members": members, "weights": "start", "learning_rate": 0.5}
    plain = trainnet.train(config, out="plain", **options)
    result = trainnet.train(config, out="run", set=REFIT, **options)
    assert result.test == plain.test
    assert cli("test", "run", "--json").json == cli("test", "plain", "--json").json
    assert trainnet.load("run").test() == trainnet.load("plain").test()
    assert trainnet.compare("run").runs[0].test == trainnet.compare("plain").runs[0].test

    best = [member.best_epoch for member in result.get("members", [result])]
    assert min(best) < result.epochs
    alone = []
    for seed, epochs in enumerate(best):
        own = options | {"members": 1, "seed": seed, "epochs": epochs}
        alone.append(trainnet.load(trainnet.train(config, set=EVERY_ROW, **own).run).predict(x))
    assert_allclose(trainnet.load("run").predict(x), np.mean(alone, 0), atol=1e-5)


@pytest.mark.parametrize("when", ["epoch_ended", "refitting"])
def test_a_stopped_run_goes_on_to_the_same_bits(when, cli, monkeypatch):
    trainnet.train(write_job(), out="start", epochs=1)
    options = ["net.yaml", "--set", "train.refit=true", "--weights", "start"]
    assert "training again, on all 200 samples" in cli("train", *options, "--out", "whole").err
    told = getattr(TrainingProgress, when)

    def stop(progress, *arguments):
        told(progress, *arguments)
        progress.wants_stop = True

    with monkeypatch.context() as patch:
        patch.setattr(TrainingProgress, when, stop)
        assert "trainnet resume run\n" in cli("train", *options, "--out", "run", status=130).err
    assert "its first model is used" in cli("predict", "run", "data.npz").err
    for _ in range(2):
        cli("resume", "run")
        ours, theirs = (load_model(Path(run)).tensors() for run in ("run", "whole"))
        assert ours.keys() == theirs.keys()
        for name, values in theirs.items():
            assert_array_equal(ours[name], values)
    assert "first model" not in cli("predict", "run", "data.npz").err
    longer = cli("resume", "run", "--epochs", 12, "--json").json
    assert load_model(Path("run")).config.train.epochs == longer["best_epoch"] > 8


def test_a_refit_learns_new_words_and_keeps_a_short_run_short(cli):
    table = pd.DataFrame({"word": ["u", "v"] * 45 + ["new"] * 10, "y": np.arange(100.0)})
    data = {"source": "table", "target": "y", "split": {"shuffle": False}}
    train = {"refit": True, "batch_size": 5, "max_steps": 7}
    trainnet.train({"data": data, "layers": ["linear"], "train": train}, data=table, out="run")
    model = load_model(Path("run"))
    assert [len(own.columns.inputs) for own in (model.scored, model)] == [2, 3]
    assert model.config.train.max_steps == 10  # half an epoch, as before


def test_a_refit_trains_on_the_pictures_own_validation_set(cli):
    parts = ["train"] * 6 + ["valid"] * 4 + ["test"] * 2
    write_shades(f"d/{part}/{'ab'[n % 2]}/{n}.png" for n, part in enumerate(parts))
    config = "data: {source: images, path: d}\nlayers: [linear]\ntrain: {epochs: 2, refit: true}"
    Path("net.yaml").write_text(config, encoding="utf-8")
    assert "training again, on all 10 samples" in cli("train", "net.yaml", "--out", "run").err
    cli("resume", "run")
