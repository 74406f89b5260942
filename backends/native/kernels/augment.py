"""The kernels that change training samples at random, by numbers that the host drew."""

import math

import numpy as np

from trainnet.backends.hashing import LAST_SHIFT, ROUNDS
from trainnet.backends.native.kernel import Parts, ScalarKernel
from trainnet.backends.native.kernels.feed import NEXT
from trainnet.backends.native.scalar import Pointer, jitable, partition, zero
from trainnet.backends.ops import Blend, Jitter, Recolor, Warp

_WORD = 0xFFFFFFFF
_BYTES_MEAN = 4 * 127.5  # of the sum of four random bytes
_BYTES_DEVIATION = math.sqrt(4 * (256**2 - 1) / 12)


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
    first = op.first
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
        for sample in range(start, stop):
            matrix = draws + (clock[NEXT] * batch + sample) * columns + first
            length = lengths[sample]
            for step in range(sample * steps, sample * steps + length):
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
            zero((steps - length) * step_size, y + (sample * steps + length) * step_size)

    yield ScalarKernel(kernel)


def recolor(op: Recolor) -> Parts:
    """Recolour each pixel of x [batch, steps, positions, channels].

    A worker takes a range of samples. A pixel is unscaled, changed and scaled again.
    """
    batch, steps, positions, channels = op.x.shape
    step_size = positions * channels
    columns = op.draws.shape[2]
    first = op.first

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
        middle = 0.0
        for channel in range(channels):
            middle += center[channel] / channels
        start, stop = partition(batch, 1, worker, workers)
        for sample in range(start, stop):
            factors = draws + (clock[NEXT] * batch + sample) * columns + first
            saturation, contrast, brightness = factors[0], factors[1], factors[2]
            end = (sample * steps + lengths[sample]) * step_size
            for at in range(sample * steps * step_size, end, channels):
                grey = 0.0
                for channel in range(channels):
                    grey += (x[at + channel] / scale[channel] + center[channel]) / channels
                for channel in range(channels):
                    value = x[at + channel] / scale[channel] + center[channel]
                    value = grey + saturation * (value - grey)
                    value = brightness * (middle + contrast * (value - middle))
                    y[at + channel] = (value - center[channel]) * scale[channel]
            zero((steps - lengths[sample]) * step_size, y + end)

    yield ScalarKernel(kernel)


@jitable
def mix(word: int) -> int:
    for shift, multiplier in ROUNDS:
        word = (word ^ (word >> shift)) * multiplier & _WORD
    return word ^ (word >> LAST_SHIFT)


@jitable
def noise_at(place: int, key: int) -> np.float32:
    """Return number `place` of the noise that `key` draws, times `_BYTES_DEVIATION`."""
    word = mix((mix(place) + key) & _WORD)
    total = (word & 255) + (word >> 8 & 255) + (word >> 16 & 255) + (word >> 24)
    return np.float32(total - _BYTES_MEAN)


def jitter(op: Jitter) -> Parts:
    """Scale, shift and add noise to each sample of x [batch, steps, ...].

    A worker takes a range of samples, and fills each real step of y from one step of x.
    """
    batch, steps, positions, channels = op.x.shape
    step_size = positions * channels
    columns = op.draws.shape[2]
    first = op.first

    def kernel(
        worker: int,
        workers: int,
        clock: Pointer,
        draws: Pointer,
        lengths: Pointer,
        x: Pointer,
        y: Pointer,
    ) -> None:
        start, stop = partition(batch, 1, worker, workers)
        for sample in range(start, stop):
            numbers = draws + (clock[NEXT] * batch + sample) * columns + first
            factor, shift, key = numbers[0], int(numbers[1]), int(numbers[3])
            unit = np.float32(numbers[2] / _BYTES_DEVIATION)
            length = lengths[sample]
            for step in range(length):
                source = x + (sample * steps + min(max(step - shift, 0), length - 1)) * step_size
                out = y + (sample * steps + step) * step_size
                for at in range(step_size):
                    out[at] = factor * source[at] + unit * noise_at(step * step_size + at, key)
            zero((steps - length) * step_size, y + (sample * steps + length) * step_size)

    yield ScalarKernel(kernel)


def blend(op: Blend) -> Parts:
    """Add a random blend of its step's channels to each value of x [batch, steps, 1, channels].

    A worker takes a range of samples. It draws each weight once, and applies it to every step.
    """
    batch, steps, _, channels = op.x.shape
    columns = op.draws.shape[2]
    first = op.first

    def kernel(
        worker: int,
        workers: int,
        clock: Pointer,
        draws: Pointer,
        lengths: Pointer,
        x: Pointer,
        y: Pointer,
    ) -> None:
        start, stop = partition(batch, 1, worker, workers)
        for sample in range(start, stop):
            numbers = draws + (clock[NEXT] * batch + sample) * columns + first
            unit = np.float32(numbers[0] / _BYTES_DEVIATION)
            source = x + sample * steps * channels
            out = y + sample * steps * channels
            size = lengths[sample] * channels
            for at in range(size):
                out[at] = source[at]
            zero(steps * channels - size, out + size)
            for place in range(channels * channels):
                weight = unit * noise_at(place, int(numbers[1]))
                taken, given = divmod(place, channels)
                for row in range(0, size, channels):
                    out[row + given] += weight * source[row + taken]

    yield ScalarKernel(kernel)
