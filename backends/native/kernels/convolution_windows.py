"""Where a convolution's windows lie in a few padded samples."""

from dataclasses import dataclass

from trainnet.backends.native.kernel import Scratch
from trainnet.backends.native.product import Axes, merged, offset_of
from trainnet.backends.native.vectors import LANES, Cursor, Index, copy, zero
from trainnet.backends.ops import Convolution, ConvolutionBackward


@dataclass(frozen=True)
class Windows:
    """The im2col matrix of a group of samples, as strides into [group, z, y, x, channels]."""

    op: Convolution | ConvolutionBackward
    group: int  # samples at a time

    @property
    def channels(self) -> int:
        return self.op.x.shape[2]

    @property
    def strides(self) -> tuple[int, int, int]:
        _, y, x = self.op.window.zyx
        return y.padded * x.padded * self.channels, x.padded * self.channels, self.channels

    @property
    def x_size(self) -> int:
        return self.op.window.input_positions * self.channels

    @property
    def padded_size(self) -> int:
        return self.op.window.zyx[0].padded * self.strides[0]

    @property
    def is_padded(self) -> bool:
        return self.padded_size > self.x_size

    @property
    def scratch(self) -> Scratch:
        return Scratch("padded", self.group * self.padded_size + LANES, scope="thread")

    @property
    def positions(self) -> Axes:
        """Return the matrix's rows: the axes along which windows start, (sample, z, y, x)."""
        pairs = zip(self.op.window.zyx, self.strides, strict=True)
        positions = ((axis.output, axis.stride * stride) for axis, stride in pairs)
        return ((self.group, self.padded_size), *positions)

    @property
    def taps(self) -> Axes:
        """Return the matrix's columns: the axes within a window, (z, y, x, channel)."""
        pairs = zip(self.op.window.zyx, self.strides, strict=True)
        taps = ((axis.filter, axis.dilation * stride) for axis, stride in pairs)
        return (*taps, (self.channels, 1))

    @property
    def runs(self) -> tuple[Axes, int]:
        """Return a window's contiguous runs: the axes along which they start, and their length."""
        taps = merged(self.taps)
        *outer, (length, stride) = taps
        return (tuple(outer), length) if stride == 1 else (taps, 1)

    def clear_padding(self, padded: Cursor) -> None:
        if self.is_padded:
            zero(self.group * self.padded_size, padded)

    def with_padding(self, dense: Cursor, padded: Cursor, samples: Index) -> Cursor:
        """Return the samples with their padding. Samples that need none are not copied."""
        if not self.is_padded:
            return dense
        self.copy_interior(dense, padded, samples, inward=True)
        return padded

    def copy_interior(self, dense: Cursor, padded: Cursor, samples: Index, *, inward: bool) -> None:
        """Copy dense samples into the interior of the padded ones, or back out of it."""
        z, y, x = self.op.window.zyx
        plane, line, _ = self.strides
        corner = z.padding * plane + y.padding * line + x.padding * self.channels
        rows = ((self.group, self.padded_size), (z.size, plane), (y.size, line))
        run = x.size * self.channels
        for row in dense.code.range(0, samples * z.size * y.size):
            ends = dense + row * run, padded + (offset_of(row, rows) + corner)
            source, target = ends if inward else reversed(ends)
            copy(run, source, target)
