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
    dropout,
    feed,
    layout,
    linear,
    loss,
    narrow_recurrence,
    pooling,
    recurrence,
    softmax,
    sparse_gradients,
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
    ops.Recurrence: recurrence.forward,
    ops.RecurrenceBackward: recurrence.backward,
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
    fusion.SparseConvolutionBackward: sparse_gradients.backward,
    fusion.NarrowRecurrence: narrow_recurrence.forward,
    fusion.NarrowRecurrenceBackward: narrow_recurrence.backward,
}


def build(op: ops.Op) -> Parts:
    return (BUILDERS | FUSED_BUILDERS)[type(op)](op)
