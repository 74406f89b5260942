"""A batch's way in from the data set, and its results' way out."""

import math

import numpy as np

from trainnet.backends.native.kernel import LINE, Kernel, Parts, ScalarKernel
from trainnet.backends.native.scalar import Pointer, jitable, share, zero
from trainnet.backends.native.vectors import Code, Cursor, copy
from trainnet.backends.ops import Clock, Collect, Control, Gather

NEXT, CURRENT, CONTROLS = int(Clock.NEXT), int(Clock.CURRENT), len(Control)


def _bilinear(image: Pointer, height: int, width: int, row: float, column: float) -> float:
    top, left = math.floor(row), math.floor(column)
    total = 0.0
    for y in range(max(top, 0), min(top + 2, height)):
        for x in range(max(left, 0), min(left + 2, width)):
            total += image[y * width + x] * (1 - abs(row - y)) * (1 - abs(column - x))
    return total


bilinear = jitable(_bilinear)


def gather(op: Gather) -> Parts:
    batch, steps, positions, channels = op.x.shape
    step_size, stride = positions * channels, op.source_stride
    target_size, target_stride = op.targets.shape[1] if op.targets else 0, op.target_stride
    is_ragged, is_warped, has_controls = bool(op.source_lengths), bool(op.warps), bool(op.controls)
    width = op.width or positions
    height = positions // width
    is_relative, last_row = bool(op.relative), steps * step_size - stride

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
        start, stop = share(batch, 1, worker, workers)
        for slot in range(start, stop):
            sample, length = order[feed_row * batch + slot], 0
            if sample >= 0:
                length = int(source_lengths[sample]) if is_ragged else steps
            lengths[slot] = length
            for step in range(length):
                out = x + (slot * steps + step) * step_size
                for channel in range(channels):
                    image = source + (sample * stride + step * step_size + channel * positions)
                    middle, factor = center[channel], scale[channel]
                    for at in range(positions):
                        if is_relative:
                            place = (step * step_size + channel * positions + at) % stride
                            last = source[sample * stride + last_row + place]
                            middle = last if relative[place] else center[channel]
                        if is_warped:
                            warp = warps + (feed_row * batch + slot) * 6
                            row, column = np.float32(at // width), np.float32(at % width)
                            y_from = warp[0] * row + warp[1] * column + warp[2]
                            x_from = warp[3] * row + warp[4] * column + warp[5]
                            warped = bilinear(image, height, width, y_from, x_from)
                            out[at * channels + channel] = (warped - middle) * factor
                        else:
                            out[at * channels + channel] = (image[at] - middle) * factor
            zero((steps - length) * step_size, x + (slot * steps + length) * step_size)
            first = max(sample, 0) * target_stride
            for at in range(target_size):
                targets[slot * target_size + at] = source_targets[first + at]
                if is_relative:
                    targets[slot * target_size + at] -= source_anchors[first + at % target_stride]

    yield ScalarKernel(kernel)


def collect(op: Collect) -> Parts:
    size = op.x.size

    def kernel(code: Code, x: Cursor, clock: Cursor, results: Cursor) -> None:
        start, stop = code.share(size, LINE)
        copy(stop - start, x + start, results + (clock.number(CURRENT) * size + start))
        with code.when(code.worker.equals(0)):
            clock.set_number(NEXT, clock.number(CURRENT) + 1)

    yield Kernel(kernel)
