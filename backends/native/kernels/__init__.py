"""The native kernels of each op."""

from collections.abc import Callable
from typing import Any

from trainnet.backends import ops
from trainnet.backends.native import fusion
from trainnet.backends.native.kernel import Parts
from trainnet.backends.native.kernels import (
    activation,
    batch_norm,
    convolution,
    convolution_sparse,
    dropout,
    feed,
    layout,
    linear,
    loss,
    pooling,
    rnn,
    rnn_narrow,
    softmax,
    update,
)

BUILDERS: dict[type[ops.Op], Callable[[Any], Parts]] = {
    ops.Gather: feed.gather,
    ops.Collect: feed.collect,
    ops.Loss: loss.loss,
    ops.Update: update.update,
    ops.Accumulate: update.accumulate,
    ops.ClipFactor: update.clip_factor,
    ops.Linear: linear.forward,
    ops.LinearBackward: linear.backward,
    ops.Convolution: convolution.forward,
    ops.ConvolutionBackward: convolution.backward,
    ops.Pooling: pooling.forward,
    ops.PoolingBackward: pooling.backward,
    ops.BatchNorm: batch_norm.forward,
    ops.BatchNormBackward: batch_norm.backward,
    ops.Rnn: rnn.forward,
    ops.RnnBackward: rnn.backward,
    ops.Activate: activation.forward,
    ops.ActivateBackward: activation.backward,
    ops.Softmax: softmax.forward,
    ops.SoftmaxBackward: softmax.backward,
    ops.Dropout: dropout.dropout,
    ops.Transpose: layout.transpose,
    ops.Add: layout.add,
    ops.Mask: layout.mask,
    ops.SlideLengths: layout.slide_lengths,
}


FUSED_BUILDERS: dict[type[ops.Op], Callable[[Any], Parts]] = {
    fusion.PooledConvolution: convolution.pooled_forward,
    fusion.PooledConvolutionBackward: convolution.pooled_backward,
    fusion.SparseConvolutionBackward: convolution_sparse.backward,
    fusion.NarrowRnn: rnn_narrow.forward,
    fusion.NarrowRnnBackward: rnn_narrow.backward,
}


def build(op: ops.Op) -> Parts:
    return (BUILDERS | FUSED_BUILDERS)[type(op)](op)
