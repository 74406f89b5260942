"""What several kinds of layer need of their input."""

from trainnet.common.wording import comma_list
from trainnet.netcfg.shapes import Shape, ShapeError

_LARGEST_SUGGESTED = 64


def require_vector_sequence(shape: Shape, kind: str) -> int:
    """Return the steps of a sequence of vectors, or refuse the input of a layer of this kind."""
    if shape.steps is None:
        if len(shape.dims) == 1:
            advice = (
                "if an `rnn` comes before it, give that one `output: sequence`; else write "
                f"`input: {{shape: [{shape.size}, 1], sequence: true}}`"
            )
        elif len(shape.dims) == 2:
            advice = "if its first axis is time, add `sequence: true` to `input`"
        else:
            rows = [shape.size // shape.dims[-1], shape.dims[-1]]
            advice = (
                f"to read an image row by row, start the network with the `{kind}` "
                f"and write `input: {{shape: {rows}, sequence: true}}`"
            )
        raise ShapeError(
            f"got {shape.described()}, but needs a sequence [steps, features]", help=advice
        )
    if len(shape.dims) > 1:
        raise ShapeError(
            f"got a sequence of images {shape}, but needs a sequence [steps, features]",
            help="put `{type: reshape, shape: [-1]}` or a `linear` before it",
        )
    return shape.steps


def divisors(channels: int) -> str:
    """List the small numbers that divide the channels."""
    fitting = (str(parts) for parts in range(1, _LARGEST_SUGGESTED + 1) if channels % parts == 0)
    return comma_list(fitting, None)
