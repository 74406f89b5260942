"""The ops of `upsample`."""

from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.upsample import UpsampleSpec
from trainnet.network.builder import Builder, Value
from trainnet.network.composing import Composer
from trainnet.network.layers.sliding import window_lengths


def upsample(builder: Builder, layer: Layer, spec: UpsampleSpec, value: Value) -> Value:
    """Broadcast x [images, height, 1, width, 1, channels] along its axes of size 1."""
    window = spec.window(layer.input)
    lengths = window_lengths(builder, layer, window, value, transposed=True)
    channels = layer.input.channels
    once = [size for axis in window.axes for size in (axis.output, 1)]
    repeated = [size for axis in window.axes for size in (axis.output, axis.filter)]
    composer = Composer(builder)
    x = composer.read(value).reshape(-1, *once, channels)
    return composer.write(x.expand(x.shape[0], *repeated, channels), layer.output, lengths)
