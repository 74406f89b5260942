"""Layers that slide a filter: convolution and pooling."""

from trainnet.common.wording import counted
from trainnet.netcfg.geometry import Window
from trainnet.netcfg.shapes import Shape, ShapeError


def filter_axes(shape: Shape) -> tuple[int, ...]:
    """The axes that a filter slides along: time on a sequence of vectors, else the image's."""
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


def slid_shape(window: Window, shape: Shape, channels: int) -> Shape:
    if min(window.output) < 1:
        raise ShapeError(
            f"needs an input of at least {least_input(window)}, but got "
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
            f"needs sequences of at least {least_input(window)} steps, "
            f"but the shortest has {shape.shortest} here",
            help="use a smaller filter, or add `padding`",
            key="filter_shape",
        )
    return Shape((channels,), time.output, shortest)


def least_input(window: Window) -> str:
    return "x".join(str(max(axis.reach - axis.padded + axis.size, 1)) for axis in window.axes)
