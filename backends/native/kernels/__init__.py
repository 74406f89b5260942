"""The native kernels of each op."""

from collections.abc import Callable
from typing import Any

from trainnet.backends import ops
from trainnet.backends.native import fusion
from trainnet.backends.native.kernel import Parts
from trainnet.backends.native.kernels import (
    activation,
    augment,
    batch_norm,
    convolution,
    convolution_sparse,
    dropout,
    feed,
    layout,
    linear,
    loss,
    pooling,
    relative,
    rnn,
    rnn_narrow,
    softmax,
    update,
)

BUILDERS: dict[type[ops.Op], Callable[[Any], Parts]] = {
    ops.OpenBatch: feed.open_batch,
    ops.Gather: feed.gather,
    ops.GatherRows: feed.gather_rows,
    ops.Recenter: relative.recenter,
    ops.SubtractRow: relative.subtract_row,
    ops.Warp: augment.warp,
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
    fusion.GatherBatch: feed.gather_batch,
    fusion.PooledConvolution: convolution.pooled_forward,
    fusion.PooledConvolutionBackward: convolution.pooled_backward,
    fusion.SparseConvolutionBackward: convolution_sparse.backward,
    fusion.NarrowRnn: rnn_narrow.forward,
    fusion.NarrowRnnBackward: rnn_narrow.backward,
}


def build(op: ops.Op) -> Parts:
    return (BUILDERS | FUSED_BUILDERS)[type(op)](op)
