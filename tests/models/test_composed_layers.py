"""The sizes of `embedding` and `position` follow the data, and a trained model keeps them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import trainnet

CONFIG = """
data: {source: arrays, path: words.npz}
layers:
  - {type: embedding, output_size: 8}
  - position
  - {type: attention, heads: 2}
  - {type: pooling, mode: average, global: true}
  - linear
solver: {type: adam, learning_rate: 0.02}
train: {epochs: 12}
"""


@pytest.fixture
def words(cli):
    """Sequences of up to 6 numbers, whose class says whether the first number is odd."""
    random = np.random.default_rng(0)
    x = random.integers(10, size=(400, 6))
    arrays = {"x": x, "y": x[:, 0] % 2, "lengths": random.integers(2, 7, 400)}
    np.savez("words.npz", **arrays)
    Path("net.yaml").write_text(CONFIG)
    return arrays


def test_a_model_of_words(cli, words):
    assert cli("train", "net.yaml", "--out", "run", "--json").json["test"]["accuracy"] > 0.95
    assert cli("resume", "run", "--epochs", 13, "--json").json["epochs"] == 13
    saved = Path("run/config.yaml").read_text()
    assert "count: 10" in saved
    assert "max_steps: 6" in saved
    model = trainnet.load("run")
    short = model.predict(np.array([[3, 4, 0]]))
    assert_allclose(short, model.predict(np.array([[3, 4, 0, 99, 99, 99]]), [3]), atol=1e-5)
    for wrong, expected in (
        ([3, 10, 0], "numbers 0 to 9, but got 10"),
        ([3, -1, 0], "needs samples of whole numbers"),
        ([3, 0.5, 0], "needs samples of whole numbers"),
        ([1] * 7, "has vectors for 6 steps"),
    ):
        with pytest.raises(trainnet.DataError, match=expected):
            model.predict(np.array([wrong]))


def test_an_embedding_refuses_measurements(cli, words):
    np.savez("words.npz", **words | {"x": words["x"] / 3})
    outcome = cli("validate", "net.yaml", status=None)
    assert outcome.status
    assert "needs samples of whole numbers" in outcome.err
    assert "net.yaml:4:" in outcome.err
