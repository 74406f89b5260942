"""Validation scores do not depend on when they are taken, or on the width of their batches."""

from itertools import zip_longest
from pathlib import Path
from unittest.mock import Mock

import pytest

from trainnet.backends.native.backend import NativeBackend
from trainnet.models.model_file import MODEL_FILE
from trainnet.models.test import scorer_for
from trainnet.training import loop
from trainnet.training.job import read_job
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Trainer
from trainnet.training.validation import Validation

CONFIG = """
data: {source: mackey_glass, window: 10, length: 2000}
layers: [{type: rnn, rnn_type: gru, hidden_size: 4}, {type: linear, output_size: 1}]
solver: {type: adam, learning_rate: 0.001}
train: {epochs: 3, batch_size: 10}
"""


def test_validation_in_wide_batches_matches_a_fresh_scorer(tmp_path):
    (tmp_path / "net.yaml").write_text(CONFIG)
    job, backend = read_job(tmp_path / "net.yaml", []), NativeBackend()
    trainer = Trainer(job, backend, TrainingListener())
    result, wide = trainer.run(tmp_path / "run"), trainer.validation.scorer
    assert (wide.forward.plan.batch, result.best_epoch) == (64, 3)
    fresh = scorer_for(trainer.best.model, backend, job.config, wide.samples)
    assert result.validation == pytest.approx(fresh.score(), rel=1e-4)


@pytest.mark.parametrize("solver", ["learning_rate: 0.1", "learning_rate: 0.1, average: 0.9"])
def test_epochs_scored_beside_the_next_are_those_scored_in_turn(
    solver, device, tmp_path, monkeypatch
):
    config = CONFIG.replace("learning_rate: 0.001", solver)
    (tmp_path / "net.yaml").write_text(config.replace("epochs: 3", "epochs: 60, patience: 3"))
    job, runs = read_job(tmp_path / "net.yaml", []), []
    monkeypatch.setattr(loop, "_CHUNK_SECONDS", 1000)
    for is_deferred in (True, False):
        trainer = Trainer(job, device, TrainingListener())
        trainer.stepper.overlaps = is_deferred
        if not is_deferred:  # on the weights themselves
            scorer, tensors = trainer.validation.scorer, trainer.validation.tensors
            trainer.validation = Validation(
                trainer.stepper, scorer.scalers, scorer.samples, tensors
            )
        score_now = Mock(wraps=trainer.validation.score_now)
        trainer.validation.score_now = score_now
        trainer.progress.train_seconds = 1000  # so that scoring is quick beside it
        result = trainer.run(tmp_path / str(is_deferred))
        assert (0 < score_now.call_count < result.epochs) == is_deferred
        assert result.epochs == result.best_epoch + 3
        rows = [row | {"seconds": 0} for row in trainer.progress.history]
        runs.append((rows, result.test, (Path(result.run) / MODEL_FILE).read_bytes()))
    assert runs[0] == runs[1]


def test_trainers_that_take_turns_end_with_the_bits_of_one_alone(tmp_path):
    (tmp_path / "net.yaml").write_text(CONFIG)
    job, backend = read_job(tmp_path / "net.yaml", []), NativeBackend()
    alone = Trainer(job, backend, TrainingListener()).run(tmp_path / "alone")
    trainers = {name: Trainer(job, backend, TrainingListener()) for name in ("a", "b")}
    for name in trainers:
        (tmp_path / name).mkdir()
    chunks = [trainer.train_by_chunks(tmp_path / name) for name, trainer in trainers.items()]
    turns = list(zip_longest(*chunks))
    assert turns[0] == (1, 1)
    expected = (tmp_path / "alone" / MODEL_FILE).read_bytes()
    for name, trainer in trainers.items():
        assert trainer.result().test == alone.test
        assert (tmp_path / name / MODEL_FILE).read_bytes() == expected
