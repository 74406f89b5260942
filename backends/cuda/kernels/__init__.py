"""The CUDA kernels of each op: their sizes in `<op>.py`, and their code in `<op>.cu`."""

from collections.abc import Callable

from trainnet.backends import ops
from trainnet.backends.cuda.kernel import Kernels
from trainnet.backends.cuda.kernels import (
    activation,
    augment,
    batch_norm,
    convolution,
    dropout,
    feed,
    layout,
    linear,
    loss,
    pooling,
    relative,
    rnn,
    softmax,
    update,
)

BUILDERS: dict[type[ops.Op], Callable[..., Kernels]] = {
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
