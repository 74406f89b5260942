"""Softmax and its logarithm, a row at a time."""

import math

import numpy as np

from trainnet.backends.native.kernel import Parts, ScalarKernel
from trainnet.backends.native.scalar import Pointer, jitable, share
from trainnet.backends.ops import Softmax, SoftmaxBackward


def _log_total(x: Pointer, count: int) -> tuple[float, np.float32]:
    """The largest value, and the log of the summed exponentials once it is taken off."""
    peak = x[0]
    for at in range(1, count):
        peak = max(peak, x[at])
    total = 0.0
    for at in range(count):
        total += math.exp(x[at] - peak)
    return peak, np.float32(math.log(total))


log_total = jitable(_log_total)


def forward(op: Softmax) -> Parts:
    (rows, channels), is_log = op.x.shape, op.log

    def kernel(worker: int, workers: int, x: Pointer, y: Pointer) -> None:
        start, stop = share(rows, 1, worker, workers)
        for first in range(start * channels, stop * channels, channels):
            peak, log_sum = log_total(x + first, channels)
            for at in range(first, first + channels):
                log_chance = x[at] - peak - log_sum
                y[at] = log_chance if is_log else math.exp(log_chance)

    yield ScalarKernel(kernel)


def backward(op: SoftmaxBackward) -> Parts:
    (rows, channels), is_log = op.y.shape, op.log

    def kernel(worker: int, workers: int, y: Pointer, dy: Pointer, dx: Pointer) -> None:
        start, stop = share(rows, 1, worker, workers)
        for first in range(start * channels, stop * channels, channels):
            total = 0.0
            for at in range(first, first + channels):
                total += dy[at] if is_log else dy[at] * y[at]
            for at in range(first, first + channels):
                dx[at] = dy[at] - math.exp(y[at]) * total if is_log else y[at] * (dy[at] - total)

    yield ScalarKernel(kernel)
