"""Each sample's loss, and the gradient that starts the backward pass."""

import math
from typing import Any

import numpy as np

from trainnet.backends.native.kernel import Parts, ScalarKernel
from trainnet.backends.native.kernels.feed import CURRENT, NEXT
from trainnet.backends.native.kernels.softmax import log_total
from trainnet.backends.native.scalar import Pointer, jitable, share, zero
from trainnet.backends.ops import Control, Loss

LOSS_SCALE = int(Control.LOSS_SCALE)


def _cross_entropy(op: Loss) -> Any:
    classes, smoothing = op.x.shape[2], op.setting

    def row_loss(
        x: Pointer, targets: Pointer, quantiles: Pointer, row: int, dx: Pointer, scale: float
    ) -> float:
        peak, log_sum = log_total(x, classes)
        label, total = targets[row], 0.0
        if label < 0:
            zero(classes, dx)
            return total
        for at in range(classes):
            log_chance = x[at] - peak - log_sum
            wanted = smoothing / classes + (1 - smoothing if at == label else 0)
            if wanted > 0:
                total -= wanted * log_chance
            dx[at] = (math.exp(log_chance) - wanted) * scale
        return total

    return jitable(row_loss)


def _distance(op: Loss) -> Any:
    outputs, delta = op.x.shape[2], op.setting
    is_squared, is_absolute = op.kind == "mse", op.kind == "mae"
    is_pinball, each = op.kind == "quantile", op.quantiles.size if op.quantiles else 1

    def row_loss(
        x: Pointer, targets: Pointer, quantiles: Pointer, row: int, dx: Pointer, scale: float
    ) -> float:
        total = 0.0
        for at in range(outputs):
            target = targets[(row * outputs + at) // each]
            miss = 0.0 if math.isnan(target) else x[at] - target
            if is_squared:
                value, slope = miss * miss, 2 * miss
            elif is_absolute:
                value, slope = abs(miss), np.sign(miss)
            elif is_pinball:
                share = quantiles[at % each]
                slope = np.sign(miss) * (1 - share if miss > 0 else share) / each
                value = miss * slope
            elif abs(miss) <= delta:
                value, slope = miss * miss / 2, miss
            else:
                value, slope = delta * (abs(miss) - delta / 2), delta * np.sign(miss)
            total += value
            dx[at] = slope * scale
        return total

    return jitable(row_loss)


def loss(op: Loss) -> Parts:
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
        start, stop = share(batch, 1, worker, workers)
        for sample in range(start, stop):
            length, total = min(lengths[sample], steps), 0.0
            for row in range(sample * steps, sample * steps + length):
                at = row * outputs
                total += row_loss(x + at, targets, quantiles, row, dx + at, controls[LOSS_SCALE])
            zero((steps - length) * outputs, dx + (sample * steps + length) * outputs)
            losses[clock[CURRENT] * batch + sample] = total
        if worker == 0:
            clock[NEXT] = clock[CURRENT] + 1

    yield ScalarKernel(kernel)
