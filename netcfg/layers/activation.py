"""The keys of the activation layers."""

from typing import Literal

from pydantic import Field

from trainnet.netcfg.fields import Number
from trainnet.netcfg.layers.base import LayerSpec


class ActivationSpec(LayerSpec):
    """Applies its function to each value. `gelu` is the exact form, with erf. `silu` is
    `x * sigmoid(x)`, and `softplus` is `log(1 + exp(x))`."""

    type: Literal["relu", "gelu", "silu", "softplus", "sigmoid", "tanh"]


class LeakyReluSpec(LayerSpec):
    """A `relu` that lets a little of each negative value through."""

    type: Literal["leaky_relu"]
    slope: Number = Field(0.01, description="The factor on negative values.")
