"""The kernels that read a batch from the data set, and that store its results."""

import math

import numpy as np

from trainnet.backends.native.kernel import LINE, Kernel, Parts, ScalarKernel
from trainnet.backends.native.scalar import Pointer, jitable, partition, zero
from trainnet.backends.native.vectors import Code, Cursor, copy
from trainnet.backends.ops import Clock, Collect, Control, Gather

NEXT = int(Clock.NEXT)
CURRENT = int(Clock.CURRENT)
CONTROLS = len(Control)


def _bilinear(image: Pointer, height: int, width: int, row: float, column: float) -> float:
    top, left = math.floor(row), math.floor(column)
    total = 0.0
    for y in range(max(top, 0), min(top + 2, height)):
        for x in range(max(left, 0), min(left + 2, width)):
            total += image[y * width + x] * (1 - abs(row - y)) * (1 - abs(column - x))
    return total


bilinear = jitable(_bilinear)


def gather(op: Gather) -> Parts:
    """Copy a batch's samples into x, scaled and turned channels last.

    A worker takes a range of the batch's slots. A source sample is [steps, channels, positions] and
    x is [batch, steps, positions, channels]. The loops follow the source, so its reads are
    sequential unless it is warped. Worker 0 also sets the clock and the controls.
    """
    batch, steps, positions, channels = op.x.shape
    step_size = positions * channels
    stride = op.source_stride
    target_size = op.targets.shape[1] if op.targets else 0
    target_stride = op.target_stride
    is_ragged = bool(op.source_lengths)
    is_warped = bool(op.warps)
    has_controls = bool(op.controls)
    width = op.width or positions
    height = positions // width
    is_relative = bool(op.relative)
    last_row = steps * step_size - stride

    def kernel(
        worker: int,
        workers: int,
        clock: Pointer,
        order: Pointer,
        source: Pointer,
        source_lengths: Pointer,
        center: Pointer,
        scale: Pointer,
        x: Pointer,
        lengths: Pointer,
        schedule: Pointer,
        controls: Pointer,
        source_targets: Pointer,
        targets: Pointer,
        warps: Pointer,
        relative: Pointer,
        source_anchors: Pointer,
    ) -> None:
        feed_row = clock[NEXT]
        if worker == 0:
            clock[CURRENT] = feed_row
            if has_controls:
                for at in range(CONTROLS):
                    controls[at] = schedule[feed_row * CONTROLS + at]
        start, stop = partition(batch, 1, worker, workers)
        for slot in range(start, stop):
            sample = order[feed_row * batch + slot]
            length = 0
            if sample >= 0:
                length = int(source_lengths[sample]) if is_ragged else steps
            lengths[slot] = length
            for step in range(length):
                out = x + (slot * steps + step) * step_size
                for channel in range(channels):
                    image = source + (sample * stride + step * step_size + channel * positions)
                    offset = center[channel]
                    factor = scale[channel]
                    for at in range(positions):
                        if is_relative:
                            place = (step * step_size + channel * positions + at) % stride
                            last = source[sample * stride + last_row + place]
                            offset = last if relative[place] else center[channel]
                        if is_warped:
                            warp = warps + (feed_row * batch + slot) * 6
                            row, column = np.float32(at // width), np.float32(at % width)
                            y_from = warp[0] * row + warp[1] * column + warp[2]
                            x_from = warp[3] * row + warp[4] * column + warp[5]
                            warped = bilinear(image, height, width, y_from, x_from)
                            out[at * channels + channel] = (warped - offset) * factor
                        else:
                            out[at * channels + channel] = (image[at] - offset) * factor
            zero((steps - length) * step_size, x + (slot * steps + length) * step_size)
            first = max(sample, 0) * target_stride
            for at in range(target_size):
                targets[slot * target_size + at] = source_targets[first + at]
                if is_relative:
                    targets[slot * target_size + at] -= source_anchors[first + at % target_stride]

    yield ScalarKernel(kernel)


def collect(op: Collect) -> Parts:
    """Copy x to the current row of `results`. A worker takes a range of its cache lines."""
    size = op.x.size

    def kernel(code: Code, x: Cursor, clock: Cursor, results: Cursor) -> None:
        start, stop = code.partition(size, LINE)
        copy(stop - start, x + start, results + (clock.load_index(CURRENT) * size + start))
        with code.when(code.worker.equals(0)):
            clock.store_index(NEXT, clock.load_index(CURRENT) + 1)

    yield Kernel(kernel)
