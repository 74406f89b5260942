"""The keys and tensors of `layer_norm`."""

from typing import Literal

from pydantic import Field

from trainnet.netcfg.fields import Positive
from trainnet.netcfg.layers.base import ComposedSpec
from trainnet.netcfg.shapes import Shape, ShapeError


class LayerNormSpec(ComposedSpec):
    """Normalizes the channels of each step or position, and then scales and shifts each channel."""

    type: Literal["layer_norm"]
    epsilon: Positive = Field(1e-5, description="Added to the variance.")

    def output_shape(self, shape: Shape) -> Shape:
        if shape.channels == 1:
            raise ShapeError(
                f"got {shape.described()}, whose one channel it would always turn into 0",
                help="put it after a layer with more channels, or use `batch_norm`",
            )
        return shape

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        return {"weight": (shape.channels,), "bias": (shape.channels,)}
