"""Where a convolution's windows lie in a few padded samples."""

from dataclasses import dataclass

from trainnet.backends.native.kernel import Scratch
from trainnet.backends.native.product import Axes, merged, offset_of
from trainnet.backends.native.vectors import LANES, Cursor, Index, copy, zero
from trainnet.backends.ops import Convolution, ConvolutionBackward


@dataclass(frozen=True)
class Windows:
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
        return Scratch("padded", self.group * self.padded_size + LANES, each="thread")

    @property
    def places(self) -> Axes:
        pairs = zip(self.op.window.zyx, self.strides, strict=True)
        places = ((axis.output, axis.stride * stride) for axis, stride in pairs)
        return ((self.group, self.padded_size), *places)

    @property
    def taps(self) -> Axes:
        pairs = zip(self.op.window.zyx, self.strides, strict=True)
        places = ((axis.filter, axis.dilation * stride) for axis, stride in pairs)
        return (*places, (self.channels, 1))

    @property
    def runs(self) -> tuple[Axes, int]:
        """A window as unbroken runs of values: where each starts, and their length."""
        *outer, (length, stride) = taps = merged(self.taps)
        return (tuple(outer), length) if stride == 1 else (taps, 1)

    def clear_padding(self, padded: Cursor) -> None:
        if self.is_padded:
            zero(self.group * self.padded_size, padded)

    def with_padding(self, dense: Cursor, padded: Cursor, samples: Index) -> Cursor:
        """The samples with their padding; without any, they stay where they are."""
        if not self.is_padded:
            return dense
        self.move(dense, padded, samples, inward=True)
        return padded

    def move(self, dense: Cursor, padded: Cursor, samples: Index, *, inward: bool) -> None:
        """Copies into the padded samples' middle, or out of it."""
        (z, y, x), (plane, line, _) = self.op.window.zyx, self.strides
        corner = z.padding * plane + y.padding * line + x.padding * self.channels
        rows = ((self.group, self.padded_size), (z.size, plane), (y.size, line))
        run = x.size * self.channels
        for row in dense.code.range(0, samples * z.size * y.size):
            ends = dense + row * run, padded + (offset_of(row, rows) + corner)
            copy(run, *(ends if inward else ends[::-1]))
