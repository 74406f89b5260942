"""Data that a GPU has no room for streams from the host, and gives the same bits."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import backends
from tests.support.files import write_job
from trainnet.backends.native.backend import NativeBackend
from trainnet.models import streaming
from trainnet.training.job import read_job
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Trainer
from trainnet.workflows.timing import StepTimer

RANDOM = np.random.default_rng(0)


def ragged_sequences():
    x = RANDOM.standard_normal((150, 3, 2), np.float32)
    layers = "[{type: pooling, mode: average, global: true}, linear]"
    write_job(x, np.arange(150) % 3, layers=layers, lengths=RANDOM.integers(1, 4, 150))


def overlapping_windows():
    np.savetxt("s.csv", RANDOM.standard_normal((160, 2)), "%.3f", ",", header="a,b", comments="")
    Path("net.yaml").write_text(
        "data: {source: series, path: s.csv, target: a, window: 3, horizon: 2, relative: true}\n"
        "layers: [flatten, linear]\ntrain: {epochs: 2, batch_size: 4}"
    )


def targets_by_column():
    """This is the order of `DataFrame.to_numpy()`."""
    x, y = RANDOM.standard_normal((2, 150, 2), np.float32)
    write_job(x, np.asfortranarray(y), layers="[linear]")


class Notes(TrainingListener):
    def __init__(self):
        super().__init__()
        self.messages = []

    def warned(self, diagnostic):
        self.messages.append(diagnostic.message)


@pytest.mark.parametrize(
    ("name", "write", "piece_bytes"),
    [
        ("emulated", overlapping_windows, 420),  # three batches
        ("cuda", overlapping_windows, 420),
        ("cuda", ragged_sequences, 1),
        ("emulated", ragged_sequences, 1),
        ("emulated", targets_by_column, 420),
    ],
)
def test_streaming_gives_the_same_bits(name, write, piece_bytes, cli, monkeypatch):
    backend = backends.guarded(name)
    write()
    job = read_job(Path("net.yaml"))

    def trained(out):
        listener = Notes()
        trainer = Trainer(job, backend, listener)
        result = trainer.run(Path(out))
        assert any("streams" in message for message in listener.messages) == (out == "streamed")
        return trainer.best.model.state, (result.validation, result.test)

    weights, scores = trained("resident")
    monkeypatch.setattr(streaming, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr(streaming, "_PART_BYTES", 100)
    monkeypatch.setattr(streaming, "SPARE_BYTES", 1 << 50)
    streamed_weights, streamed_scores = trained("streamed")
    assert streamed_scores == scores
    for key, values in weights.items():
        assert_array_equal(streamed_weights[key], values)
    if name == "cuda":
        assert StepTimer(job, backend).layers(1e-4)[0].name == "data"
    backend.check_guards()


def test_only_large_data_that_would_crowd_the_gpu_streams(cli, monkeypatch):
    backend = backends.guarded("cuda" if backends.has_gpu() else "emulated")
    plan = read_job(Path(write_job())).plan
    large = np.empty(1 << 28, np.uint8)
    assert not streaming.must_stream(backend, plan, [large])
    monkeypatch.setattr(backend, "free_memory", lambda: large.nbytes + 1000)
    assert streaming.must_stream(backend, plan, [large])
    assert not streaming.must_stream(backend, plan, [large[:1000]])
    monkeypatch.setattr(NativeBackend, "free_memory", lambda _: 1000)
    assert not streaming.must_stream(NativeBackend(1), plan, [large])  # it reads them in place
