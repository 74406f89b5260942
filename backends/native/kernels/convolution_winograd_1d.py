"""Convolution along one axis by Winograd's method, in about a third of the multiplies.

Tiles of nine inputs go to nine points. A long filter is cut into segments of five taps, and a tile
then gives five outputs. So segment s of tile t reads the inputs of tile t + s, and each point is
one matrix product over the segments and the channels. A worker takes a few spans of tiles through
all three stages in its own cache.

The input's gradient is the same convolution with the filter flipped. The weight's is the product
of both sides' points. Spans that lie wholly past a sequence's end are skipped.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from trainnet.backends.native import costs
from trainnet.backends.native.costs import WINOGRAD_1D_TILE as POINTS
from trainnet.backends.native.kernel import LINE, Kernel, Parts, Scratch, even_block, odd_lines
from trainnet.backends.native.kernels.activation import backward_epilogue, forward_epilogue
from trainnet.backends.native.kernels.convolution_winograd_maths import (
    NINE,
    Matrix,
    from_points,
    to_points,
)
from trainnet.backends.native.kernels.partials import sum_partials
from trainnet.backends.native.product import Axes, Product
from trainnet.backends.native.vectors import (
    LANES,
    LONG,
    Code,
    Cursor,
    Index,
    Lanes,
    along,
    vectors_of,
    where,
    zero,
)
from trainnet.backends.ops import Convolution, ConvolutionBackward
from trainnet.common.arithmetic import ceil_div, round_up

_BLOCK = 48  # tiles at a time
_GRADIENT_BLOCK = 96  # they are the depth of the weight's product, which wants more

_Op = Convolution | ConvolutionBackward


@dataclass(frozen=True)
class _Side:
    """A convolution's input or output, [samples, size, channels]."""

    size: int
    channels: int
    padding: int = 0

    @property
    def pitch(self) -> int:
        return round_up(self.channels, LANES)


@dataclass(frozen=True)
class _Spans:
    """The tiles of a batch, in spans of one length that are numbered as [sample, phase, span].

    A phase is the positions with one remainder under the dilation. Among them there is no dilation.
    """

    op: _Op
    inputs: _Side
    outputs: _Side
    block: int  # about how many tiles a worker takes at a time

    @cached_property
    def segments(self) -> costs.Segments:
        return costs.segments_of(self.op.window.taps)

    @property
    def dilation(self) -> int:
        return self.op.window.axes[0].dilation

    @property
    def _tiles_in_phase(self) -> int:
        return ceil_div(self.outputs.size, self.dilation * self.segments.outputs)

    @property
    def tiles(self) -> int:
        """Return the number of the output's tiles in a span."""
        return even_block(self._tiles_in_phase, self.block)

    @property
    def input_tiles(self) -> int:
        return self.tiles + self.segments.count - 1

    @property
    def _in_phase(self) -> int:
        return ceil_div(self._tiles_in_phase, self.tiles)

    @property
    def count(self) -> int:
        return self.op.x.shape[0] * self.dilation * self._in_phase

    @property
    def group(self) -> int:
        """Return the number of spans that a worker takes at a time."""
        return min(ceil_div(self.block, self.tiles), self.count)

    def windows(self, pitch: int) -> tuple[Axes, Axes]:
        """Return where the windows start in one point of a group's inputs, and a window's axes."""
        starts = (self.group, self.input_tiles * pitch), (self.tiles, pitch)
        return starts, ((self.segments.count, pitch), (self.inputs.channels, 1))

    def is_needed(self, y_lengths: Cursor, first: Index, count: Index, beyond: int) -> Index:
        """Tell whether any of these spans starts before its sample's length plus `beyond`."""
        code = first.code
        most = code.stack(1, LONG)
        most.store_index(0, code.index(0))
        for span in code.range(first, first + count):
            length = y_lengths.load_index(span // (self.dilation * self._in_phase))
            start = span % self._in_phase * (self.tiles * self.segments.outputs * self.dilation)
            most.store_index(0, most.load_index(0).at_least(length + beyond - start))
        return most.load_index(0) > 0

    def each_tile(
        self, side: _Side, first: Index, count: Index, tiles: int, length: int
    ) -> Iterator[tuple[Index, list[tuple[Index, Index]]]]:
        """Yield each tile's number in a group, and (offset, is outside) for `length` positions."""
        code = first.code
        for span in code.range(first, first + count):
            sample = span // (self.dilation * self._in_phase)
            phase = span // self._in_phase % self.dilation
            for tile in code.range(0, tiles):
                start = (span % self._in_phase * self.tiles + tile) * self.segments.outputs
                places = [(start + i) * self.dilation + phase - side.padding for i in range(length)]
                yield (
                    (span - first) * tiles + tile,
                    [
                        ((sample * side.size + at) * side.channels, at.is_outside(side.size))
                        for at in places
                    ],
                )


def _forward_spans(op: _Op, block: int) -> _Spans:
    (axis,) = op.window.axes
    inputs = _Side(axis.size, op.x.shape[2], axis.padding)
    return _Spans(op, inputs, _Side(axis.output, op.weight.shape[1]), block)


def _groups(
    code: Code, spans: _Spans, y_lengths: Cursor, beyond: int = 0, cleared: Cursor | None = None
) -> Iterator[tuple[Index, Index]]:
    """Yield the (first, count) of this worker's groups of spans, but for those of padding alone.

    The outputs of those are set to zero in `cleared`.
    """
    for first, count in code.blocks(*code.partition(spans.count), spans.group):
        if not spans.op.y_lengths:
            yield first, count
            continue
        is_needed = spans.is_needed(y_lengths, first, count, beyond)
        with code.when(is_needed):
            yield first, count
        if cleared:
            with code.when(~is_needed):
                outputs = spans.outputs
                tiles = spans.each_tile(outputs, first, count, spans.tiles, spans.segments.outputs)
                for at, is_outside in (place for _, places in tiles for place in places):
                    with code.when(~is_outside):
                        zero(outputs.channels, cleared + at)


def _vectors(
    source: Cursor, side: _Side, places: list[tuple[Index, Index]], zeros: Cursor
) -> Iterator[tuple[Index, list[Lanes]]]:
    """Yield each vector of channels, with its values at a tile's places."""
    rows = [(source + at).unless(is_outside, zeros) for at, is_outside in places]
    for channel in source.code.range(0, side.channels, LANES):
        yield channel, [row[channel] for row in rows]


def _store_points(matrix: Matrix, values: list[Lanes], target: Cursor, stride: int) -> None:
    for point, value in enumerate(to_points(matrix, values)):
        target[point * stride] = value


def _transform_inputs(
    spans: _Spans,
    source: Cursor,
    group: tuple[Index, Index],
    zeros: Cursor,
    points: Cursor,
    strides: tuple[int, int],
) -> None:
    """Fill `points` [9, spans, input tiles, channels]. `strides` are a point's and a tile's."""
    stride, pitch = strides
    for tile, places in spans.each_tile(spans.inputs, *group, spans.input_tiles, POINTS):
        for channel, values in _vectors(source, spans.inputs, places, zeros):
            _store_points(NINE.inputs(), values, points + (tile * pitch + channel), stride)


def _convolution(
    spans: _Spans, epilogue: Callable[[Lanes, Cursor, Index, Index | int], Lanes], **bind: str
) -> Parts:
    """Convolve in three kernels: pack the weight, transform the filters, then do the tiles.

    `epilogue(value, epilogue_input, position's offset, channel)` is applied to each output vector.
    """
    inputs = spans.inputs
    outputs = spans.outputs
    segments = spans.segments
    taps = spans.op.window.taps
    is_flipped = isinstance(spans.op, ConvolutionBackward)
    beyond = spans.op.window.axes[0].reach if is_flipped else 0  # dx reaches past dy's end
    starts, window = spans.windows(inputs.pitch)
    product = Product(a_rows=starts, a_depth=window, columns=outputs.pitch)
    tap_panels = replace(product.panels, depth=inputs.channels, columns=outputs.channels)
    part_size = inputs.channels * tap_panels.width  # of one panel, for one tap or segment
    pitch = max(inputs.pitch, outputs.pitch)
    stride = odd_lines(spans.group * spans.input_tiles * pitch)
    filter_stride = odd_lines(product.panels.size)

    def transform_filters(code: Code, packed: Cursor, filters: Cursor) -> None:
        """Transform `packed` [taps, panels, part] into `filters` [9, panels, segments, part]."""
        for item in code.range(*code.partition(tap_panels.count * segments.count)):
            panel = packed + item // segments.count * part_size
            numbers = [item % segments.count * segments.taps + k for k in range(segments.taps)]
            stored = [tap.at_most(taps - 1) for tap in numbers]
            parts = [panel + (taps - 1 - k if is_flipped else k) * tap_panels.size for k in stored]
            for at in code.range(0, part_size, LANES):
                values = [
                    where(code.lanes(tap) < taps, part[at], 0)
                    for tap, part in zip(numbers, parts, strict=True)
                ]
                target = filters + (item * part_size + at)
                _store_points(NINE.taps(segments.taps), values, target, filter_stride)

    def convolve(
        code: Code,
        source: Cursor,
        target: Cursor,
        epilogue_input: Cursor,
        filters: Cursor,
        points: Cursor,
        outside: Cursor,
        y_lengths: Cursor,
    ) -> None:
        """Convolve a range of spans. `outside` has zeros to read, and then a place for writes."""
        zero(pitch, outside)
        for first, count in _groups(code, spans, y_lengths, beyond, cleared=target):
            strides = stride, inputs.pitch
            _transform_inputs(spans, source, (first, count), outside, points + stride, strides)
            # Each point's product overwrites the inputs of the point before.
            for point in code.range(0, POINTS):
                c = points + point * stride
                product(c + stride, filters + point * filter_stride, c, rows=count * spans.tiles)
            for tile, places in spans.each_tile(
                outputs, first, count, spans.tiles, segments.outputs
            ):
                rows = [(target + at).unless(is_out, outside + pitch) for at, is_out in places]
                offsets = [at.unless(is_out, 0) for at, is_out in places]
                for channel, width in vectors_of(code, outputs.channels):
                    own = points + (tile * outputs.pitch + channel)
                    sums = [own[point * stride] for point in range(POINTS)]
                    values = from_points(NINE.outputs(segments.outputs), sums)
                    for value, row, at in zip(values, rows, offsets, strict=True):
                        result = epilogue(value, epilogue_input.narrowed(width), at, channel)
                        row.narrowed(width)[channel] = result

    yield Scratch("packed", taps * tap_panels.size + LINE)
    yield Scratch("filters", POINTS * filter_stride)
    yield Scratch("points", (POINTS + 1) * stride, scope="thread")
    yield Scratch("outside", 2 * pitch, scope="thread")
    yield tap_panels.packer("weight", "packed", transposes=is_flipped, matrices=taps)
    yield Kernel(transform_filters)
    yield Kernel(convolve, bind, max_workers=spans.count // spans.group)


def forward(op: Convolution) -> Parts:
    def epilogue(y: Lanes, bias: Cursor, _: Index, channel: Index | int) -> Lanes:
        return forward_epilogue(op, y + bias[channel] if op.bias else y)

    spans = _forward_spans(op, _BLOCK)
    return _convolution(spans, epilogue, source="x", target="y", epilogue_input="bias")


def backward(op: ConvolutionBackward) -> Parts:
    def epilogue(dx: Lanes, x: Cursor, at: Index, channel: Index | int) -> Lanes:
        return backward_epilogue(op, x + (at + channel), dx)

    spans = _forward_spans(op, _GRADIENT_BLOCK)
    if op.dweight:
        yield from _weight_gradient(op, spans)
    if op.dx:
        (axis,) = op.window.axes
        dy = replace(spans.outputs, padding=axis.reach - 1 - axis.padding)
        flipped = _Spans(op, dy, replace(spans.inputs, padding=0), _BLOCK)
        yield from _convolution(flipped, epilogue, source="dy", target="dx", epilogue_input="x")


def _weight_gradient(op: ConvolutionBackward, spans: _Spans) -> Parts:
    """Sum windows^T @ dy at each point, and transform the sums.

    Each worker has its own `sums` [9, segments, inputs, pitch], with a last row for dbias.
    """
    inputs = spans.inputs
    outputs = spans.outputs
    segments = spans.segments
    x_pitch = odd_lines(inputs.pitch)
    starts, window = spans.windows(x_pitch)
    product = Product(a_rows=window, a_depth=starts, columns=outputs.pitch)
    x_stride = odd_lines(spans.group * spans.input_tiles * x_pitch)
    dy_stride = odd_lines(product.panels.size)
    sums_stride = odd_lines(product.rows * outputs.pitch)
    bias_row = POINTS * sums_stride
    size = bias_row + outputs.pitch
    pitch = max(inputs.pitch, outputs.pitch)

    def multiply(
        code: Code,
        x: Cursor,
        dy: Cursor,
        sums: Cursor,
        x_points: Cursor,
        dy_points: Cursor,
        zeros: Cursor,
        y_lengths: Cursor,
    ) -> None:
        """Take a range of spans, a group at a time. Its dy goes to packed panels for each point."""
        zero(size, sums)
        zero(pitch, zeros)
        for first, count in _groups(code, spans, y_lengths):
            _transform_inputs(spans, x, (first, count), zeros, x_points, (x_stride, x_pitch))
            for tile, places in spans.each_tile(
                outputs, first, count, spans.tiles, segments.outputs
            ):
                for channel, values in _vectors(dy, outputs, places, zeros):
                    own = product.panels.vector(dy_points + tile * product.panels.width, channel)
                    _store_points(NINE.outputs(segments.outputs), values, own, dy_stride)
                    if op.dbias:
                        sums[bias_row + channel] += sum(values[1:], values[0])
            for point in code.range(0, POINTS):
                a = x_points + point * x_stride
                b = dy_points + point * dy_stride
                product(a, b, sums + point * sums_stride, adds=True, depth=count * spans.tiles)

    def reduce(code: Code, sums: Cursor, dweight: Cursor, dbias: Cursor) -> None:
        """Add up the workers' sums, and transform them into dweight [taps, inputs, outputs].

        A worker takes a range of (segment, input channel). Worker 0 also takes dbias.
        """
        tap_size = inputs.channels * outputs.channels
        for row in code.range(*code.partition(product.rows)):
            first_tap = row // inputs.channels * segments.taps
            first = dweight + (first_tap * tap_size + row % inputs.channels * outputs.channels)
            for own, out in along(outputs.channels, sums + row * outputs.pitch, first):
                totals = [sum_partials(own + point * sums_stride, size) for point in range(POINTS)]
                for k, value in enumerate(from_points(NINE.taps(segments.taps), totals)):
                    with code.when(first_tap + k < op.window.taps):
                        out[k * tap_size] = value
        if op.dbias:
            with code.when(code.worker.equals(0)):
                for own, out in along(outputs.channels, sums + bias_row, dbias):
                    out[0] = sum_partials(own, size)

    yield Scratch("sums", size, scope="worker")
    yield Scratch("x_points", POINTS * x_stride, scope="thread")
    yield Scratch("dy_points", POINTS * dy_stride, scope="thread")
    yield Scratch("zeros", pitch, scope="thread")
    yield Kernel(multiply)
    yield Kernel(reduce)
