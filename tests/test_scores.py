"""What the scores of each epoch keep, or take in wider batches, changes none of them."""

import pytest

from trainnet.backends.native.backend import NativeBackend
from trainnet.training.job import read_job
from trainnet.training.listener import Listener
from trainnet.training.loop import Trainer
from trainnet.training.testing import scorer_for

CONFIG = """
data: {source: mackey_glass, window: 10, length: 2000}
layers: [{type: rnn, rnn_type: gru, hidden_size: 4}, {type: linear, output_size: 1}]
solver: {type: adam, learning_rate: 0.001}
train: {epochs: 3, batch_size: 10}
"""


def test_validation_in_wide_batches_matches_a_fresh_scorer(tmp_path):
    (tmp_path / "net.yaml").write_text(CONFIG)
    job, backend = read_job(tmp_path / "net.yaml", []), NativeBackend()
    trainer = Trainer(job, backend, Listener())
    result, wide = trainer.run(tmp_path / "run"), trainer.scorers["validation"]
    assert (wide.forward.plan.batch, result.best_epoch) == (64, 3)
    fresh = scorer_for(trainer.best.model, backend, job.config, wide.samples)
    assert result.validation == pytest.approx(fresh.score(), rel=1e-4)
