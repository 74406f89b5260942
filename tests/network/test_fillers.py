"""Each filler starts the weights with the spread that it promises."""

import numpy as np
import pytest

from tests.support.cases import case, conv
from tests.support.trial import Trial


def first_values(filler, seed=0):
    trial = Trial(case("filled", [20, 3, 3], conv(50, 3, filler=filler), "batch_norm"))
    return {parameter.name: parameter.initial(seed) for parameter in trial.plan.parameters}


@pytest.mark.parametrize(
    ("filler", "deviation", "bound"),
    [
        ("default", (3 * 180) ** -0.5, 180**-0.5),
        ("glorot", (2 / 630) ** 0.5, (6 / 630) ** 0.5),
        ("he", (2 / 180) ** 0.5, None),
    ],
)
def test_spread(filler, deviation, bound):
    values = first_values(filler)
    weight = values["0.weight"]
    assert weight.std() == pytest.approx(deviation, rel=0.02)
    assert weight.mean() == pytest.approx(0, abs=deviation / 30)
    if bound:
        assert np.abs(weight).max() == pytest.approx(bound, rel=0.01)
    else:
        assert np.abs(weight).max() > 3 * deviation
    assert values["0.bias"].any() == (filler == "default")
    assert not np.array_equal(weight, first_values(filler, seed=1)["0.weight"])


def test_constants_and_batch_norm():
    values = first_values("{type: constant, value: -0.5}")
    found = {name: np.unique(array).tolist() for name, array in values.items()}
    norm = {"1.weight": [1], "1.bias": [0], "1.running_mean": [0], "1.running_var": [1]}
    assert found == {"0.weight": [-0.5], "0.bias": [0], **norm}
