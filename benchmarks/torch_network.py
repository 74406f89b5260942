"""A config's layers as one PyTorch module, with no more copies than hand-written code would make.

A sequence of vectors is [batch, steps, channels], and the layers that want channels first get a
transposed view of it. Anything else is [rows, channels, *sizes]. Each part keeps plain values only,
so that torch.compile has nothing of trainnet's to trace.
"""

from dataclasses import replace
from functools import reduce

import torch
from torch import nn

from tests.support.torch_layers import final_states, module_for
from trainnet.netcfg.shapes import Shape

_CHANNELS_FIRST = ("convolution", "pooling", "upsample", "batch_norm", "group_norm")
_CHANNELS_FIRST += ("softmax", "log_softmax")


def _held_as(shape):
    """Return the sizes of a sample's tensor, without the batch."""
    return shape.axes if shape.is_vector_sequence else shape.dims


def _as_one_row(layer):
    """Return a layer along time as one on images of height 1, which can be channels last."""
    heights = {"filter_shape": 1, "stride": 1, "dilation": 1, "factor": 1}
    heights |= {"padding": 0, "output_padding": 0}
    keys = {
        key: (height, *getattr(layer.spec, key))
        for key, height in heights.items()
        if isinstance(getattr(layer.spec, key, None), tuple)
    }
    image, output = (Shape((s.channels, 1, s.steps or 1)) for s in (layer.input, layer.output))
    return replace(layer, spec=layer.spec.model_copy(update=keys), input=image, output=output)


class Part(nn.Module):
    def __init__(self, layer, channels_last):
        super().__init__()
        self.kind = layer.spec.type
        self.is_along_time = layer.input.is_vector_sequence and self.kind in _CHANNELS_FIRST
        self.is_one_row = self.is_along_time and channels_last
        self.module = module_for(_as_one_row(layer) if self.is_one_row else layer)
        self.is_flattened = self.kind == "linear" and len(layer.input.dims) > 1
        self.ends_sequence = layer.input.is_sequence and not layer.output.is_sequence
        self.sizes = _held_as(layer.output)
        if getattr(layer.spec, "frozen", False):
            self.module.eval().requires_grad_(False)

    def forward(self, x):
        if self.is_one_row:
            y = self.module(x.transpose(1, 2)[:, :, None])[:, :, 0].transpose(1, 2)
        elif self.is_along_time:
            y = self.module(x.transpose(1, 2)).transpose(1, 2)
        elif self.kind == "rnn":
            y, state = self.module(x)
            y = final_states(state, 1 + self.module.bidirectional) if self.ends_sequence else y
        else:
            y = self.module(x.flatten(1) if self.is_flattened else x)
        return y if y.shape[1:] == self.sizes else y.reshape(-1, *self.sizes)


class Block(nn.Module):
    def __init__(self, layer, channels_last):
        super().__init__()
        self.branches = nn.ModuleList(_chain(branch, channels_last) for branch in layer.branches)
        self.after = _chain(layer.after, channels_last)
        self.merge = getattr(layer.spec, "merge", "add")
        self.is_along_time = layer.output.is_vector_sequence

    def forward(self, x):
        outputs = [branch(x) for branch in self.branches]
        if self.merge == "concat" and self.is_along_time:
            return torch.cat([y.transpose(1, 2) for y in outputs], 1).transpose(1, 2)
        if self.merge == "concat":
            return torch.cat(outputs, 1)
        return self.after(reduce(torch.add if self.merge == "add" else torch.mul, outputs))


def _chain(layers, channels_last):
    return nn.Sequential(
        *((Block if layer.branches else Part)(layer, channels_last) for layer in layers)
    )


class Network(nn.Module):
    """For sequences of one length. Returns [rows, outputs], before a class loss's softmax."""

    def __init__(self, config, channels_last=False):
        super().__init__()
        self.layers = _chain(config.layers_before_loss, channels_last)
        self.sizes = _held_as(config.input)
        self.outputs = config.output.step_size

    def forward(self, x):
        return self.layers(x.reshape(-1, *self.sizes)).reshape(-1, self.outputs)
