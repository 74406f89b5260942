"""The kernels that change training samples at random, by numbers that the host drew."""

import math

import numpy as np

from trainnet.backends.native.kernel import Parts, ScalarKernel
from trainnet.backends.native.kernels.feed import NEXT
from trainnet.backends.native.scalar import Pointer, partition, zero
from trainnet.backends.ops import Warp


def warp(op: Warp) -> Parts:
    """Resample each image of x [batch, steps, positions, channels].

    A worker takes a range of samples. An output pixel is the weighted sum of the four input pixels
    around the place that it is read from.
    """
    batch, steps, positions, channels = op.x.shape
    step_size = positions * channels
    width = op.width
    height = positions // width
    columns = op.draws.shape[2]
    one = np.float32(1)

    def kernel(
        worker: int,
        workers: int,
        clock: Pointer,
        draws: Pointer,
        center: Pointer,
        scale: Pointer,
        lengths: Pointer,
        x: Pointer,
        y: Pointer,
    ) -> None:
        start, stop = partition(batch, 1, worker, workers)
        for slot in range(start, stop):
            matrix = draws + (clock[NEXT] * batch + slot) * columns
            length = lengths[slot]
            for step in range(slot * steps, slot * steps + length):
                image = x + step * step_size
                for at in range(positions):
                    row, column = np.float32(at // width), np.float32(at % width)
                    row_from = matrix[0] * row + matrix[1] * column + matrix[2]
                    column_from = matrix[3] * row + matrix[4] * column + matrix[5]
                    top, left = math.floor(row_from), math.floor(column_from)
                    down, right = row_from - np.float32(top), column_from - np.float32(left)
                    for channel in range(channels):
                        outside = np.float32(-center[channel] * scale[channel])
                        total = np.float32(0)
                        for corner in range(4):
                            i, j = top + corner // 2, left + corner % 2
                            value = outside
                            if 0 <= i < height and 0 <= j < width:
                                value = image[(i * width + j) * channels + channel]
                            value *= down if corner // 2 else one - down
                            total += value * (right if corner % 2 else one - right)
                        y[step * step_size + at * channels + channel] = total
            zero((steps - length) * step_size, y + (slot * steps + length) * step_size)

    yield ScalarKernel(kernel)
