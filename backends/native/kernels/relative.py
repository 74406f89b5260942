"""The kernels that measure a window's inputs and targets from its last row."""

from trainnet.backends.native.kernel import Parts, ScalarKernel
from trainnet.backends.native.scalar import Pointer, partition
from trainnet.backends.ops import Recenter, SubtractRow


def recenter(op: Recenter) -> Parts:
    """Subtract from each value of x [batch, values] its anchor. A worker takes a range of samples.

    An anchor in another channel is first converted to this channel's units.
    """
    batch = op.x.shape[0]
    size = op.anchors.size
    channels = op.scale.size

    def kernel(
        worker: int,
        workers: int,
        anchors: Pointer,
        center: Pointer,
        scale: Pointer,
        x: Pointer,
        y: Pointer,
    ) -> None:
        start, stop = partition(batch, 1, worker, workers)
        last = size - channels
        for first in range(start * size, stop * size, size):
            for position in range(0, size, channels):
                for channel in range(channels):
                    anchor = anchors[position + channel]
                    value = x[first + position + channel]
                    if anchor == last + channel:  # spares the usual layout the divisions
                        value -= x[first + anchor]
                    elif anchor >= 0:
                        other = anchor % channels
                        level = x[first + anchor] / scale[other] + (center[other] - center[channel])
                        value -= level * scale[channel]
                    y[first + position + channel] = value

    yield ScalarKernel(kernel)


def subtract_row(op: SubtractRow) -> Parts:
    """Subtract each sample's row from all its rows. A worker takes a range of samples."""
    batch, size = op.x.shape
    width = op.row.shape[1]

    def kernel(worker: int, workers: int, x: Pointer, row: Pointer, y: Pointer) -> None:
        start, stop = partition(batch, 1, worker, workers)
        for sample in range(start, stop):
            for first in range(sample * size, (sample + 1) * size, width):
                for at in range(width):
                    y[first + at] = x[first + at] - row[sample * width + at]

    yield ScalarKernel(kernel)
