"""Layers that keep their input's shape."""

from typing import Literal

from pydantic import Field

from trainnet.netcfg.fields import Fraction, Number, Positive, Seed, Share
from trainnet.netcfg.layers.base import LayerSpec, WeightedSpec
from trainnet.netcfg.shapes import Shape


class ActivationSpec(LayerSpec):
    """Applies its function to each value. `gelu` is the exact form, with erf."""

    type: Literal["relu", "gelu", "sigmoid", "tanh"]


class LeakyReluSpec(LayerSpec):
    """A `relu` that lets a little of each negative value through."""

    type: Literal["leaky_relu"]
    slope: Number = Field(0.01, description="The factor on negative values.")


class SoftmaxSpec(LayerSpec):
    """Normalizes across channels. As the last layer it is folded into a class loss."""

    type: Literal["softmax", "log_softmax"]


class BatchNormSpec(WeightedSpec):
    """Normalizes each channel over the batch; when scoring or frozen, by running statistics."""

    type: Literal["batch_norm"]
    momentum: Share = Field(0.1, description="A batch's share in the running statistics.")
    epsilon: Positive = Field(1e-5, description="Added to the variance.")

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        return {"weight": (shape.channels,), "bias": (shape.channels,)}


class DropoutSpec(LayerSpec):
    """In training, zeroes values at random and scales up the rest."""

    type: Literal["dropout"]
    probability: Fraction = Field(0.5, description="The chance that a value is dropped.")
    spatial: bool = Field(False, description="Drop whole channels (of each step, on a sequence).")
    seed: Seed | None = Field(None, description="Default: drawn from `train.seed`.")
