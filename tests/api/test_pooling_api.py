"""`trainnet.Pooling`, against a loop over the windows."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trainnet
from tests.support import backends
from tests.support.cases import MODES
from trainnet._pooling import BoundPooling

GEOMETRY = {"filter_shape": (3, 4), "stride": (2, 3), "padding": (1, 2)}
CLOSE = {"rtol": 1e-5, "atol": 1e-5, "equal_nan": False}
X = np.random.default_rng(0).standard_normal((2, 3, 7, 9), np.float32) - 2
DY = np.random.default_rng(1).standard_normal((2, 3, 4, 4), np.float32)


def reference(mode):
    y, dx = np.zeros(DY.shape), np.zeros(X.shape)
    for sample, channel, row, column in product(*map(range, DY.shape)):
        rows = slice(max(2 * row - 1, 0), 2 * row + 2)
        place = sample, channel, rows, slice(max(3 * column - 2, 0), 3 * column + 2)
        seen = X[place]
        shares = (
            seen == seen.max() if mode == "max" else 1 / (seen.size if mode == "average" else 12)
        )
        y[sample, channel, row, column] = (seen * shares).sum()
        dx[place] += DY[sample, channel, row, column] * shares
    return y, dx


@pytest.fixture
def library(backend_name):
    return np if backend_name == "native" else pytest.importorskip("cupy")


def on_host(array):
    return array if isinstance(array, np.ndarray) else array.get()


@pytest.mark.parametrize("mode", MODES)
def test_alpha_and_beta_in_both_directions(mode, library):
    pooling, x, dy = trainnet.Pooling(mode=mode, **GEOMETRY), library.array(X), library.array(DY)
    calls = ((pooling.forward, [x]), (pooling.backward, [x, dy]))
    for (call, arrays), expected in zip(calls, reference(mode), strict=True):
        first = call(*arrays)
        assert (type(first), first.dtype) == (library.ndarray, np.float32)
        out = library.full(expected.shape, np.nan, np.float32)
        assert call(*arrays, alpha=2, beta=0, out=out) is out
        assert_allclose(on_host(out), 2 * expected, **CLOSE)
        call(*arrays, 0.5, -3, out)
        assert_allclose(on_host(out), -5.5 * expected, **CLOSE)
        assert_allclose(on_host(first), expected, **CLOSE)
    assert_array_equal(on_host(x), X)
    assert_array_equal(on_host(dy), DY)


def test_views_and_other_number_types(library):
    pooling = trainnet.Pooling(**GEOMETRY)
    x = library.array(X.T.copy(), np.float64).T
    wider = library.zeros((2, 3, 4, 8))
    pooling.forward(x, out=wider[..., 1::2])
    assert_allclose(on_host(wider)[..., 1::2], reference("max")[0], **CLOSE)
    assert not wider[..., ::2].any()


@pytest.mark.parametrize("mode", MODES)
def test_the_emulated_gpu_kernels(mode):
    backend, window = backends.guarded("emulated"), trainnet.Pooling(**GEOMETRY)._window(X.shape)
    for arrays, expected in zip(({"x": X}, {"x": X, "dy": DY}), reference(mode), strict=True):
        bound = BoundPooling(backend, np, window, mode, 6, "dy" in arrays)
        assert_allclose(bound.run(arrays), expected.ravel(), **CLOSE)


def test_cuda_follows_the_callers_stream_and_refuses_a_mix():
    backends.guarded("cuda")
    import cupy

    pooling = trainnet.Pooling(**GEOMETRY)
    with cupy.cuda.Stream(non_blocking=True):
        for scale in (1, 2, 3):
            y = pooling.forward(cupy.asarray(X) * scale)
            assert_allclose(y.get(), scale * reference("max")[0], **CLOSE)
    with pytest.raises(trainnet.DeviceError, match=r"`x` is on GPU 0.*`out` is on the CPU"):
        pooling.forward(cupy.asarray(X), out=DY.copy())


def test_arrays_from_two_devices_are_both_named():
    class OnGpu:
        shape, __cuda_array_interface__ = DY.shape, None

    with pytest.raises(trainnet.DeviceError, match=r"`x` is on the CPU.*`dy` is on GPU 0"):
        trainnet.Pooling(**GEOMETRY).backward(X, OnGpu())


@pytest.mark.parametrize(
    ("keys", "shape", "expected"),
    [
        ({"filter_shape": 3, "stride": 2, "padding": 1}, (1, 1, 64, 64), (1, 1, 32, 32)),
        (
            {"filter_shape": [3], "stride": 2, "padding": 1, "rounding": "ceil"},
            [4, 2, 64],
            (4, 2, 33),
        ),
        ({"filter_shape": np.array([2, 3]), "mode": "Average"}, (5, 8, 9), (5, 4, 3)),
        ({"filter_shape": 2}, (1, 2, 4, 6, 8), (1, 2, 2, 3, 4)),
    ],
)
def test_output_shapes(keys, shape, expected):
    assert trainnet.Pooling(**keys).output_shape(shape) == expected


def test_mistakes():
    with pytest.raises(trainnet.ConfigError, match=r"(?s)`stride` must be at least 1.*swapped"):
        trainnet.Pooling(filter_shape=[4], stride=[0], padding=[2])
    pooling = trainnet.Pooling(**GEOMETRY)
    for call, expected in (
        (lambda: pooling.forward(X, beta=1), "give `out`"),
        (lambda: pooling.forward(X, DY), "must be numbers"),
        (lambda: pooling.forward(X, out=X.copy()), r"must be \[2, 3, 4, 4\]"),
        (lambda: pooling.forward(X, out=DY.astype(int)), "array of floats"),
        (lambda: pooling.forward(X[:0]), "at least 1"),
        (lambda: pooling.forward(X[None]), "2 axes"),
        (lambda: pooling.backward(X, X), r"`dy` is \[2, 3, 7, 9\]"),
        (lambda: trainnet.Pooling(filter_shape=8).forward(X), "at least 8x8"),
    ):
        with pytest.raises(trainnet.InputError, match=expected):
            call()
