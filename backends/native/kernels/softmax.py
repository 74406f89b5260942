"""Softmax and its logarithm, a row at a time."""

import math

import numpy as np

from trainnet.backends.native.kernel import Parts, ScalarKernel
from trainnet.backends.native.scalar import Pointer, jitable, partition
from trainnet.backends.ops import Softmax, SoftmaxBackward


def _log_sum_exp(x: Pointer, count: int) -> tuple[float, np.float32]:
    """Return the row's maximum, and log(sum(exp(x - maximum)))."""
    maximum = x[0]
    for at in range(1, count):
        maximum = max(maximum, x[at])
    total = 0.0
    for at in range(count):
        total += math.exp(x[at] - maximum)
    return maximum, np.float32(math.log(total))


log_sum_exp = jitable(_log_sum_exp)


def forward(op: Softmax) -> Parts:
    """Normalize each row of x [rows, channels]. A worker takes a range of rows."""
    rows, channels = op.x.shape
    is_log = op.log

    def kernel(worker: int, workers: int, x: Pointer, y: Pointer) -> None:
        start, stop = partition(rows, 1, worker, workers)
        for first in range(start * channels, stop * channels, channels):
            maximum, log_sum = log_sum_exp(x + first, channels)
            for at in range(first, first + channels):
                log_probability = x[at] - maximum - log_sum
                y[at] = log_probability if is_log else math.exp(log_probability)

    yield ScalarKernel(kernel)


def backward(op: SoftmaxBackward) -> Parts:
    """Compute dx = y * (dy - sum(dy * y)), or dy - exp(y) * sum(dy) for the logarithm.

    The tensors are [rows, channels], and a worker takes a range of rows.
    """
    rows, channels = op.y.shape
    is_log = op.log

    def kernel(worker: int, workers: int, y: Pointer, dy: Pointer, dx: Pointer) -> None:
        start, stop = partition(rows, 1, worker, workers)
        for first in range(start * channels, stop * channels, channels):
            total = 0.0
            for at in range(first, first + channels):
                total += dy[at] if is_log else dy[at] * y[at]
            for at in range(first, first + channels):
                dx[at] = dy[at] - math.exp(y[at]) * total if is_log else y[at] * (dy[at] - total)

    yield ScalarKernel(kernel)
