"""The keys and tensors of `batch_norm`."""

from typing import Literal

from pydantic import Field

from trainnet.netcfg.fields import Positive, Proportion
from trainnet.netcfg.layers.base import WeightedSpec
from trainnet.netcfg.shapes import Shape


class BatchNormSpec(WeightedSpec):
    """Normalizes each channel over the batch; when scoring or frozen, by running statistics."""

    type: Literal["batch_norm"]
    momentum: Proportion = Field(0.1, description="A batch's weight in the running statistics.")
    epsilon: Positive = Field(1e-5, description="Added to the variance.")

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        return {"weight": (shape.channels,), "bias": (shape.channels,)}
