"""The tiles of Winograd's method: where they lie in an image, and their way to points and back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from trainnet.backends.native.costs import WINOGRAD_TILE as SIDE
from trainnet.backends.native.kernel import Scratch
from trainnet.backends.native.kernels import convolution_winograd_maths as maths
from trainnet.backends.native.vectors import LANES, Cursor, Index, Lanes, vectors_of, zero
from trainnet.backends.ops import Convolution, ConvolutionBackward
from trainnet.common.arithmetic import ceil_div, round_up

POINTS = SIDE * SIDE

Epilogue = Callable[[Lanes, Index, Index | int, int], Lanes]  # value, offset, channel, width


@dataclass(frozen=True)
class Images:
    """A convolution's input or output, [samples, *sizes, channels], under a grid of tiles."""

    sizes: tuple[int, ...]
    channels: int
    grid: tuple[int, ...]
    steps: tuple[int, ...]  # from one tile to the next
    padding: tuple[int, ...] = (0, 0)

    @property
    def pitch(self) -> int:
        return round_up(self.channels, LANES)

    @property
    def tile_row_size(self) -> int:
        """Return the distance from a pixel to the same one in the tile below, for prefetching."""
        return self.steps[0] * self.sizes[1] * self.channels

    def pixel(self, tile: Index, i: Index | int, j: Index | int) -> tuple[Index, Index]:
        """Return the offset of a tile's pixel, and whether it lies outside the image."""
        height, width = self.sizes
        down, across = self.grid
        row = tile // across % down * self.steps[0] + i - self.padding[0]
        column = tile % across * self.steps[1] + j - self.padding[1]
        offset = ((tile // (across * down) * height + row) * width + column) * self.channels
        return offset, row.is_outside(height) | column.is_outside(width)


def tiled_images(
    filters: tuple[int, ...],
    padding: tuple[int, ...],
    in_images: tuple[tuple[int, ...], int],
    out_images: tuple[tuple[int, ...], int],
) -> tuple[Images, Images]:
    """Lay one grid of tiles over an input and an output, each given as (sizes, channels)."""
    steps = tuple(SIDE + 1 - size for size in filters)
    grid = tuple(map(ceil_div, out_images[0], steps))
    return Images(*in_images, grid, steps, padding), Images(*out_images, grid, steps)


def forward_images(op: Convolution | ConvolutionBackward) -> tuple[Images, Images]:
    axes = op.window.axes
    in_images = tuple(axis.size for axis in axes), op.x.shape[2]
    out_images = op.window.output, op.weight.shape[1]
    return tiled_images(
        op.window.filter, tuple(axis.padding for axis in axes), in_images, out_images
    )


class TileTransform:
    """Winograd's transform of one tile, down its columns and then along its rows.

    The scratch is [2 + 36, pitch]: a pixel of zeros to read outside the image, a pixel that takes
    the writes outside it, and the tile between the two passes.
    """

    def __init__(self, memory: Cursor, pitch: int) -> None:
        self.code = memory.code
        self.pitch = pitch
        self.zeros = memory
        self.discard = memory + pitch
        self.intermediate = memory + 2 * pitch
        zero(pitch, self.zeros)

    @staticmethod
    def scratch(name: str, pitch: int) -> Scratch:
        return Scratch(name, (POINTS + 2) * pitch, scope="thread")

    def _cell(self, i: Index | int, j: Index | int) -> Cursor:
        return self.intermediate + (i * SIDE + j) * self.pitch

    def to_points(
        self,
        images: Images,
        source: Cursor,
        tile: Index,
        matrices: Sequence[maths.Matrix],
        place: Callable[[Index, Index], Cursor],
        totals: Cursor | None = None,
    ) -> None:
        """Transform a tile into `place(point, channel)`, and add its pixels to `totals`."""
        code = self.code
        height, width = (len(matrix[0]) for matrix in matrices)
        for j in code.range(0, width):
            pixels = (images.pixel(tile, i, j) for i in range(height))
            column = [(source + at).unless(is_outside, self.zeros) for at, is_outside in pixels]
            for channel in code.range(0, images.channels, LANES):
                values = [pixel[channel] for pixel in column]
                for pixel in column[-images.steps[0] :]:
                    pixel.prefetch(channel + images.tile_row_size)
                for i, value in enumerate(maths.to_points(matrices[0], values)):
                    self._cell(i, j)[channel] = value
                if totals:
                    totals[channel] += sum(values[1:], values[0])
        for row in code.range(0, SIDE):
            for channel in code.range(0, images.channels, LANES):
                values = [self._cell(row, j)[channel] for j in range(width)]
                for k, value in enumerate(maths.to_points(matrices[1], values)):
                    place(row * SIDE + k, channel)[0] = value

    def from_points(
        self,
        images: Images,
        points: Cursor,
        stride: int,
        tile: Index,
        out: Cursor,
        epilogue: Epilogue,
    ) -> None:
        """Transform 36 points that lie `stride` apart into a tile of `out`, with the epilogue."""
        code = self.code
        down, across = map(maths.SIX.outputs, images.steps)
        for j in code.range(0, SIDE):
            for channel in code.range(0, images.channels, LANES):
                values = [points[(i * SIDE + j) * stride + channel] for i in range(SIDE)]
                for i, value in enumerate(maths.from_points(down, values)):
                    self._cell(i, j)[channel] = value
        for row in code.range(0, images.steps[0]):
            pixels = [images.pixel(tile, row, j) for j in range(images.steps[1])]
            targets = [(out + at).unless(is_outside, self.discard) for at, is_outside in pixels]
            offsets = [at.unless(is_outside, 0) for at, is_outside in pixels]
            for at, width in vectors_of(code, images.channels):
                values = maths.from_points(across, [self._cell(row, j)[at] for j in range(SIDE)])
                for value, target, offset in zip(values, targets, offsets, strict=True):
                    target.narrowed(width)[at] = epilogue(value, offset, at, width)
                    target.prefetch(at + images.tile_row_size)
