import gc
import json
import os
from dataclasses import dataclass

import pytest

from tests.support import backends
from trainnet.backends.cuda import backend as cuda_backend
from trainnet.cli.main import run


def pytest_addoption(parser):
    parser.addoption("--draws", type=int, default=16, help="random networks and files to test")
    parser.addoption("--bare-buffers", action="store_true", help="no guards, for compute-sanitizer")
    parser.addoption("--downloads", action="store_true", help="also test published weights")
    parser.addoption("--exhaustive", action="store_true", help="also run the slow variants")
    parser.addoption("--update-snapshots", action="store_true", help="rewrite expected messages")


def pytest_configure(config):
    if config.getoption("--bare-buffers"):
        backends.Guarded.is_bare = True
        cuda_backend.GRAPH_NODES = 1  # the sanitizer takes long over each node
    # Kernels are kept between test runs, but apart from the user's own.
    os.environ.setdefault("TRAINNET_HOME", str(config.rootpath / ".pytest_cache" / "trainnet"))
    os.environ.pop("TRAINNET_BACKEND", None)
    # As in the command: compiling makes many objects, and the workers have the cores already.
    gc.set_threshold(500_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("exhaustive") and not item.config.getoption("--exhaustive"):
        pytest.skip("a slow variant, which `--exhaustive` and `.ci/run` include")


def _guarded(request):
    chosen = backends.guarded(request.param)
    yield chosen
    chosen.check_guards()


# `backend` includes the CUDA emulator, which is slow; `device` is real hardware only.
backend = pytest.fixture(_guarded, params=backends.NAMES, name="backend")
device = pytest.fixture(_guarded, params=["native", "cuda"], name="device")


@pytest.fixture(params=["native", "cuda"])
def backend_name(request):
    """For tests that go through the command line."""
    backends.guarded(request.param)
    return request.param


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Runs trainnet in this process."""

    def invoke(*arguments, status=0):
        outcome = Outcome(run([str(item) for item in arguments]), *capsys.readouterr())
        assert status is None or outcome.status == status, outcome.err
        return outcome

    return invoke
