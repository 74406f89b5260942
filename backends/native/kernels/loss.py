"""Each sample's loss, and the gradient that starts the backward pass."""

import math
from typing import Any

import numpy as np

from trainnet.backends.native.kernel import Parts, ScalarKernel
from trainnet.backends.native.kernels.feed import CURRENT, NEXT
from trainnet.backends.native.kernels.softmax import log_sum_exp
from trainnet.backends.native.scalar import Pointer, jitable, partition, zero
from trainnet.backends.ops import Control, Loss

LOSS_SCALE = int(Control.LOSS_SCALE)


def _cross_entropy(op: Loss) -> Any:
    """Return a function that gives one row's loss from its logits, and writes its dx."""
    classes = op.x.shape[2]
    smoothing = op.setting

    def row_loss(
        x: Pointer, targets: Pointer, quantiles: Pointer, row: int, dx: Pointer, scale: float
    ) -> float:
        maximum, log_sum = log_sum_exp(x, classes)
        label = targets[row]
        total = 0.0
        if label < 0:
            zero(classes, dx)
            return total
        for at in range(classes):
            log_probability = x[at] - maximum - log_sum
            target_probability = smoothing / classes + (1 - smoothing if at == label else 0)
            if target_probability > 0:
                total -= target_probability * log_probability
            dx[at] = (math.exp(log_probability) - target_probability) * scale
        return total

    return jitable(row_loss)


def _distance(op: Loss) -> Any:
    """Return a function that gives one row's regression loss, and writes its dx."""
    outputs = op.x.shape[2]
    delta = op.setting
    is_squared = op.kind == "mse"
    is_absolute = op.kind == "mae"
    is_pinball = op.kind == "quantile"
    per_target = op.quantiles.size if op.quantiles else 1

    def row_loss(
        x: Pointer, targets: Pointer, quantiles: Pointer, row: int, dx: Pointer, scale: float
    ) -> float:
        total = 0.0
        for at in range(outputs):
            target = targets[(row * outputs + at) // per_target]
            error = 0.0 if math.isnan(target) else x[at] - target
            if is_squared:
                value = error * error
                slope = 2 * error
            elif is_absolute:
                value = abs(error)
                slope = np.sign(error)
            elif is_pinball:
                level = quantiles[at % per_target]
                slope = np.sign(error) * (1 - level if error > 0 else level) / per_target
                value = error * slope
            elif abs(error) <= delta:
                value = error * error / 2
                slope = error
            else:
                value = delta * (abs(error) - delta / 2)
                slope = delta * np.sign(error)
            total += value
            dx[at] = slope * scale
        return total

    return jitable(row_loss)


def loss(op: Loss) -> Parts:
    """Compute each sample's summed loss and dx, for x [batch, steps, outputs].

    A worker takes a range of samples, and goes through each one's real steps. It zeroes dx past the
    length. Worker 0 also advances the clock.
    """
    batch, steps, outputs = op.x.shape
    row_loss = _cross_entropy(op) if op.kind == "cross_entropy" else _distance(op)

    def kernel(
        worker: int,
        workers: int,
        x: Pointer,
        targets: Pointer,
        quantiles: Pointer,
        lengths: Pointer,
        controls: Pointer,
        clock: Pointer,
        losses: Pointer,
        dx: Pointer,
    ) -> None:
        start, stop = partition(batch, 1, worker, workers)
        for sample in range(start, stop):
            length = min(lengths[sample], steps)
            total = 0.0
            for row in range(sample * steps, sample * steps + length):
                at = row * outputs
                total += row_loss(x + at, targets, quantiles, row, dx + at, controls[LOSS_SCALE])
            zero((steps - length) * outputs, dx + (sample * steps + length) * outputs)
            losses[clock[CURRENT] * batch + sample] = total
        if worker == 0:
            clock[NEXT] = clock[CURRENT] + 1

    yield ScalarKernel(kernel)
