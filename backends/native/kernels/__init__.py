"""The native kernels of each op."""

from collections.abc import Callable
from typing import Any

from trainnet.backends import generic_ops, ops
from trainnet.backends.native import fusion
from trainnet.backends.native.kernel import Parts
from trainnet.backends.native.kernels import (
    augment,
    batch_norm,
    batched_product,
    convolution,
    convolution_depthwise,
    convolution_sparse,
    dropout,
    feed,
    lengths,
    linear,
    maps,
    pooling,
    relative,
    rnn,
    rnn_narrow,
    take,
    update,
)

BUILDERS: dict[type[ops.Op], Callable[[Any], Parts]] = {
    ops.OpenBatch: feed.open_batch,
    ops.Gather: feed.gather,
    ops.GatherRows: feed.gather_rows,
    ops.Recenter: relative.recenter,
    ops.SubtractRow: relative.subtract_row,
    ops.Warp: augment.warp,
    ops.Recolor: augment.recolor,
    ops.Jitter: augment.jitter,
    ops.Blend: augment.blend,
    ops.Collect: feed.collect,
    ops.Update: update.update,
    ops.Accumulate: update.accumulate,
    ops.ClipFactor: update.clip_factor,
    ops.Linear: linear.forward,
    ops.LinearBackward: linear.backward,
    ops.Convolution: convolution.forward,
    ops.ConvolutionBackward: convolution.backward,
    ops.DepthwiseConvolution: convolution_depthwise.forward,
    ops.DepthwiseConvolutionBackward: convolution_depthwise.backward,
    ops.Pooling: pooling.forward,
    ops.PoolingBackward: pooling.backward,
    ops.BatchNorm: batch_norm.forward,
    ops.BatchNormBackward: batch_norm.backward,
    ops.Rnn: rnn.forward,
    ops.RnnBackward: rnn.backward,
    ops.Dropout: dropout.dropout,
    ops.SlideLengths: lengths.slide_lengths,
    generic_ops.Map: maps.map_views,
    generic_ops.Loss: maps.map_views,
    generic_ops.BatchedProduct: batched_product.batched_product,
    generic_ops.Take: take.take,
    generic_ops.ScatterAdd: take.scatter_add,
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
