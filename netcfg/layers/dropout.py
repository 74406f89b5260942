"""The keys of `dropout`."""

from typing import Literal

from pydantic import Field

from trainnet.netcfg.fields import Fraction, Seed
from trainnet.netcfg.layers.base import LayerSpec


class DropoutSpec(LayerSpec):
    """In training, zeroes values at random and scales up the rest."""

    type: Literal["dropout"]
    probability: Fraction = Field(0.5, description="The chance that a value is dropped.")
    spatial: bool = Field(False, description="Drop whole channels (of each step, on a sequence).")
    seed: Seed | None = Field(None, description="Default: drawn from `train.seed`.")
