"""The keys of `softmax` and `log_softmax`."""

from typing import Literal

from trainnet.netcfg.layers.base import LayerSpec


class SoftmaxSpec(LayerSpec):
    """Normalizes across channels. As the last layer it is folded into a class loss."""

    type: Literal["softmax", "log_softmax"]
