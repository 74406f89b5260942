"""Pooling, a vector of channels at a time.

x is [samples, positions, channels]. A worker takes a range of samples. Within a sample the loops
are output positions (z, y, x), vectors of channels, then the window's taps.
"""

from collections.abc import Iterable, Iterator
from math import inf

from trainnet.backends.native.kernel import Kernel, Parts
from trainnet.backends.native.kernels.activation import (
    backward_epilogue,
    backward_epilogue_in_place,
    forward_epilogue,
)
from trainnet.backends.native.vectors import (
    Code,
    Cursor,
    Index,
    Lanes,
    Variable,
    vectors_of,
    where,
    zero,
)
from trainnet.backends.ops import Pooling, PoolingBackward
from trainnet.netcfg.geometry import Axis


class _Taps:
    """The part of one window that lies inside the input."""

    def __init__(self, op: Pooling | PoolingBackward, place: list[Index], length: Index) -> None:
        self.code = length.code
        self.axes = op.window.zyx
        self.channels = op.x.shape[2]
        self.starts = [at * a.stride - a.padding for at, a in zip(place, self.axes, strict=True)]
        self.bounds: list[tuple[Index, Index] | None] = []  # None: the whole filter
        count = self.code.index(1)
        for number, (axis, start) in enumerate(zip(self.axes, self.starts, strict=True)):
            is_ragged = bool(op.lengths) and number == 2
            size = length if is_ragged else self.code.index(axis.size)
            first = (start * -1).at_least(0)
            stop = (size - start).at_most(axis.filter)
            self.bounds.append((first, stop) if is_ragged or _overhangs(axis) else None)
            if op.mode == "average":
                count *= (stop - first).at_least(1)
            else:
                count *= (size + axis.padding_after - start).at_most(axis.filter).at_least(1)
        self.inverse_count: Lanes = 1 / self.code.lanes(count).to_float()

    def _along(self, number: int) -> Iterable[Index]:
        bounds = self.bounds[number]
        size = self.axes[number].filter
        if bounds is None and size <= 3:
            return map(self.code.index, range(size))
        return self.code.range(*(bounds or (0, size)))

    def __iter__(self) -> Iterator[tuple[Index, Index]]:
        """Yield each tap's number, and its offset in the sample."""
        _, y, x = self.axes
        front, top, left = self.starts
        for i in self._along(0):
            for j in self._along(1):
                for k in self._along(2):
                    position = ((front + i) * y.size + top + j) * x.size + left + k
                    yield (i * y.filter + j) * x.filter + k, position * self.channels


def _overhangs(axis: Axis) -> bool:
    return axis.padding > 0 or (axis.output - 1) * axis.stride + axis.filter > axis.size


def _windows(
    code: Code, op: Pooling | PoolingBackward, length: Index
) -> Iterator[tuple[_Taps, Index, Index | int, int]]:
    """Yield (taps, offset in y, channel, width) for each window and vector of one sample."""
    z, y, x = op.window.zyx
    channels = op.x.shape[2]
    for i in code.range(0, z.output):
        for j in code.range(0, y.output):
            for k in code.range(0, x.output):
                taps = _Taps(op, [i, j, k], length)
                for channel, width in vectors_of(code, channels):
                    yield taps, ((i * y.output + j) * x.output + k) * channels, channel, width


def _samples(
    op: Pooling | PoolingBackward, lengths: Cursor
) -> Iterator[tuple[Index, Index, Index]]:
    """Yield (offset in x, offset in y, length) for each of this worker's samples."""
    code = lengths.code
    samples, positions, channels = op.x.shape
    for sample in code.range(*code.partition(samples)):
        length = lengths.load_index(sample) if op.lengths else code.index(0)
        yield sample * positions * channels, sample * op.window.output_positions * channels, length


def _largest(taps: _Taps, inputs: Cursor) -> tuple[Lanes, Lanes]:
    """Return the maximum and its tap. Past a sequence's end there is none: they are 0 and -1."""
    code = inputs.code
    best = Variable(code.lanes(-inf))
    choice = Variable(code.lanes(code.index(-1)))
    for tap, offset in taps:
        value = inputs[offset]
        wins = (value > best.value) | value.is_nan() | (choice.value < 0)
        best.value = where(wins, value, best.value)
        choice.value = where(wins, tap, choice.value)
    return where(choice.value < 0, 0, best.value), choice.value


def pool_sample(op: Pooling, x: Cursor, y: Cursor, choices: Cursor, length: Index) -> None:
    """Reduce each window of one sample to its maximum or mean. `choices` gets the winning tap."""
    code = x.code
    for taps, at, channel, width in _windows(code, op, length):
        inputs = (x + channel).narrowed(width)
        if op.mode == "max":
            result, choice = _largest(taps, inputs)
            if choices:
                choices.narrowed(width)[at + channel] = choice
        else:
            total = Variable(code.lanes(0))
            for _, offset in taps:
                total.value += inputs[offset]
            result = total.value * taps.inverse_count
        y.narrowed(width)[at + channel] = forward_epilogue(op, result)


def forward(op: Pooling) -> Parts:
    def kernel(code: Code, x: Cursor, y: Cursor, choices: Cursor, lengths: Cursor) -> None:
        for x_start, y_start, length in _samples(op, lengths):
            pool_sample(op, x + x_start, y + y_start, choices + y_start, length)

    yield Kernel(kernel, max_workers=op.x.shape[0])


def unpool_sample(
    op: PoolingBackward, x: Cursor, dx: Cursor, dy: Cursor, choices: Cursor, length: Index
) -> None:
    """Scatter one sample's dy to dx: to each window's chosen tap, or evenly for a mean."""
    x_size = op.x.size // op.x.shape[0]
    # Windows that tile the input write each value once, so nothing needs zeroing or adding.
    is_tiled = not op.lengths and all(
        axis.stride == axis.filter and axis.output * axis.stride >= axis.size + axis.padding
        for axis in op.window.axes
    )
    if not is_tiled:
        zero(x_size, dx)
    for taps, at, channel, width in _windows(x.code, op, length):
        inputs, results = ((t + channel).narrowed(width) for t in (x, dx))
        gradient = dy.narrowed(width)[at + channel]
        choice = op.choices and choices.narrowed(width)[at + channel]
        for tap, offset in taps:
            if choice:
                part = where(choice.compare("==", tap), gradient, 0)
            else:
                part = gradient * taps.inverse_count
            if is_tiled:
                results[offset] = backward_epilogue(op, inputs + offset, part)
            else:
                results[offset] += part
    if not is_tiled:
        backward_epilogue_in_place(op, x_size, x, dx)


def backward(op: PoolingBackward) -> Parts:
    def kernel(
        code: Code, x: Cursor, dx: Cursor, dy: Cursor, choices: Cursor, lengths: Cursor
    ) -> None:
        for x_start, y_start, length in _samples(op, lengths):
            unpool_sample(op, x + x_start, dx + x_start, dy + y_start, choices + y_start, length)

    yield Kernel(kernel, max_workers=op.x.shape[0])
