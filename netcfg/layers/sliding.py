"""The shape rules of the layers that slide a filter: convolution, pooling and upsample."""

from trainnet.common.wording import counted
from trainnet.netcfg.geometry import Window
from trainnet.netcfg.shapes import Shape, ShapeError


def filter_axes(shape: Shape) -> tuple[int, ...]:
    """Return the sizes that a filter slides along: time for a vector sequence, else the image's."""
    sizes = shape.axes[:1] if shape.is_vector_sequence else shape.dims[1:]
    if not sizes:
        raise ShapeError(
            f"got {shape.described()}, but needs channels and 1 to 3 axes, "
            "such as [channels, height, width]",
            help="move it before the `linear` or `flatten` that made the vector, "
            f"or put `{{type: reshape, shape: [1, {shape.size}]}}` before it",
        )
    if len(sizes) > 3:
        raise ShapeError(
            f"got {shape.described()}, but needs channels and at most 3 axes",
            help="shapes leave out the batch; if the first axis is time, set `input.sequence`",
        )
    return sizes


def per_axis(key: str, values: tuple[int, ...], shape: Shape) -> tuple[int, ...]:
    """Return a key's value for each axis that the filter slides along. One number serves all."""
    rank = len(filter_axes(shape))
    if len(values) not in (1, rank):
        along = "time" if shape.is_vector_sequence else str(list(shape.dims[1:]))
        raise ShapeError(
            f"has {len(values)} numbers in `{key}`, but its input {shape} has "
            f"{counted(rank, 'axis', 'axes')} to slide along: {along}",
            help="give one number for all axes, or one for each; the channel axis takes none",
            key=key,
        )
    return values * rank if len(values) == 1 else values


def window_output_shape(window: Window, shape: Shape, channels: int) -> Shape:
    """Return the output's shape, or raise ShapeError if the filter does not fit the input."""
    if min(window.output) < 1:
        raise ShapeError(
            f"needs an input of at least {_least_input(window)}, but got "
            f"{'x'.join(map(str, filter_axes(shape)))} from {shape}",
            help="remove a layer that shrinks the input, use a smaller filter, or add `padding`",
            key="filter_shape",
            too_small=True,
        )
    if not shape.is_vector_sequence:
        return shape.with_dims(channels, *window.output)
    (time,) = window.axes
    shortest = None if shape.shortest is None else time.output_for(shape.shortest)
    if shortest is not None and shortest < 1:
        raise ShapeError(
            f"needs sequences of at least {_least_input(window)} steps, "
            f"but the shortest has {shape.shortest} here",
            help="use a smaller filter, or add `padding`",
            key="filter_shape",
        )
    return Shape((channels,), time.output, shortest)


def transposed_output_shape(window: Window, shape: Shape, channels: int) -> Shape:
    """Return the output's shape for a window that slides over the output, and gives the input."""
    sizes = [axis.size for axis in window.axes]
    shortest = None
    if shape.is_vector_sequence and shape.shortest is not None:
        shortest = window.axes[0].size_for(shape.shortest)
    if min(sizes) < 1 or (shortest is not None and shortest < 1):
        what = f"its output from {shape}" if min(sizes) < 1 else "the shortest sequence"
        raise ShapeError(
            f"cuts away all of {what}",
            help="with `transposed`, `padding` is cut from each side of the output: lower it",
            key="padding",
        )
    if shape.is_vector_sequence:
        return Shape((channels,), sizes[0], shortest)
    return shape.with_dims(channels, *sizes)


def _least_input(window: Window) -> str:
    """Return the smallest input that the filter fits, as text such as "5x5"."""
    return "x".join(str(max(axis.reach - axis.padded + axis.size, 1)) for axis in window.axes)
