"""From the same weights and batches, several steps end where PyTorch's do in float64."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

from tests.support.cases import BY_NAME, CASES, SOLVERS, Case, solver_case
from tests.support.trial import Trial

torch = pytest.importorskip("torch", reason="the comparisons with PyTorch need PyTorch")

from tests.support.torch_twin import Twin  # noqa: E402

torch.set_num_threads(1)
STEPS = range(5)
WORKLOADS = Path(__file__).parents[2] / "benchmarks" / "workloads"
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def compare(case, backend, scheduler_for=None):
    trial = Trial(case).bind(backend)
    twin = Twin(trial)
    close = {"rtol": 1e-4, "atol": 1e-4, "equal_nan": False}
    assert_allclose(trial.train(STEPS), twin.train(STEPS, scheduler_for), **close)
    ours = trial.state()
    theirs = twin.state()
    for name in theirs:
        assert_allclose(ours[name], theirs[name], err_msg=name, **close)
    assert max(np.abs(theirs[name] - trial.start[name]).max() for name in theirs) > 1e-5


@pytest.mark.parametrize("case", CASES, ids=str)
def test_layers(case, device):
    compare(case, device)


@pytest.mark.parametrize("solver", SOLVERS)
def test_solvers(solver, device):
    compare(solver_case(solver), device)


def test_the_cosine_schedule(device):
    case = solver_case("{type: sgd, learning_rate: 0.1, schedule: cosine}")
    compare(
        case, device, lambda optimizer: torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20)
    )


@pytest.mark.parametrize("name", ["seed-conv", "seed-bilstm"])
def test_workloads_at_their_real_size(name, device):
    given = yaml.safe_load((WORKLOADS / f"{name}.yaml").read_text())
    layers = yaml.safe_dump(given["layers"], default_flow_style=True, width=10**6).strip()
    case = Case(name, tuple(given["input"]["shape"]), layers, given["loss"], batch=10)
    compare(replace(case, sequence="sequence" in given["input"]), device)


def test_a_stacked_rnn_loads_into_one_pytorch_module(device):
    case = BY_NAME["rnn-lstm-bidirectional-linear_input-2"]
    trial = Trial(case).bind(device)
    network = torch.nn.Sequential(
        torch.nn.Linear(3, 5), torch.nn.LSTM(5, 5, 2, batch_first=True, bidirectional=True)
    )
    network.load_state_dict({name: torch.from_numpy(v) for name, v in trial.state().items()})
    outputs = trial.outputs()
    _, (h, _) = network(torch.from_numpy(trial.x[-1:]))
    assert_allclose(outputs[-1, 0], torch.cat((h[-2, 0], h[-1, 0])).detach(), atol=1e-5)
