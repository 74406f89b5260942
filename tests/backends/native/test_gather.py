"""The native Gather reads each dtype and layout exactly."""

import numpy as np
import pytest

from tests.support.backends import guarded
from trainnet.backends import ops
from trainnet.data.raw_data import KERNEL_DTYPES


@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
@pytest.mark.parametrize(("channels", "positions"), [(1, 7), (19, 1), (3, 53)])
def test_samples_are_scaled_and_turned_channels_last(dtype, channels, positions):
    rng = np.random.default_rng(0)
    steps = 3
    source = rng.integers(-128, 128, (4, steps, channels, positions)).astype(dtype)
    wide = "float32" if dtype in ("uint8", "int16", "float32") else "float64"
    arrays = {
        "clock": np.zeros(len(ops.Clock), "int32"),
        "order": np.array([[3, -1, 0]], "int32"),
        "source": source,
        "source_lengths": np.array([2, 1, 1, 3], "int32"),
        "center": rng.normal(size=channels).astype(wide),
        "scale": rng.normal(size=channels).astype("float32"),
        "x": np.ones((3, steps, positions, channels), "float32"),
        "lengths": np.ones(3, "int32"),
    }
    backend = guarded("native")
    tensors = {name: ops.Tensor(name, a.shape, a.dtype.name) for name, a in arrays.items()}
    buffers = {name: backend.allocate(a.size, a.dtype.name) for name, a in arrays.items()}
    for name, array in arrays.items():
        backend.write(buffers[name], array)
    backend.compile([ops.Gather(source_stride=source[0].size, **tensors)], buffers).run(1)

    scaled = (source.swapaxes(2, 3) - arrays["center"]) * arrays["scale"]
    expected = np.zeros_like(arrays["x"])
    expected[0] = scaled[3]
    expected[2, :2] = scaled[0, :2]
    np.testing.assert_array_equal(backend.read(buffers["x"]).reshape(expected.shape), expected)
    assert backend.read(buffers["lengths"]).tolist() == [3, 0, 2]
    backend.check_guards()
