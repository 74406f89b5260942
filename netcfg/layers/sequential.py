"""The keys of `sequential`, a block of layers."""

from typing import Any, Literal

from pydantic import Field

from trainnet.netcfg.fields import Count
from trainnet.netcfg.layers.base import LayerSpec


class SequentialSpec(LayerSpec):
    """A list of layers that acts as one."""

    type: Literal["sequential"]
    layers: tuple[Any, ...] = Field(description="The layers inside.")  # each checked on its own
    repeat: Count = Field(
        1,
        description="Independent copies of the list, numbered on. "
        "Copies of a named layer end in `_0`, `_1` and so on.",
    )
    residual: bool = Field(False, description="Add the input to the output, after the last copy.")
