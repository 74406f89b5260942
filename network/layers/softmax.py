"""The ops of `softmax` and `log_softmax`."""

from trainnet.backends import expressions as ex
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.softmax import SoftmaxSpec
from trainnet.network.builder import Builder, Value
from trainnet.network.composing import Composer


def softmax(builder: Builder, layer: Layer, spec: SoftmaxSpec, value: Value) -> Value:
    composer = Composer(builder)
    function = ex.log_softmax if spec.type == "log_softmax" else ex.softmax
    return composer.write(function(composer.read(value), -1), layer.output, value.lengths)
