"""Each layer's ops, forward and backward, in a file named after the layer."""

from trainnet.backends.activations import ACTIVATIONS
from trainnet.netcfg.layers import COMPOSED
from trainnet.network.builder import Lowering
from trainnet.network.layers import (
    activation,
    batch_norm,
    composed,
    convolution,
    dropout,
    linear,
    parallel,
    pooling,
    reshape,
    rnn,
    sequential,
    softmax,
    upsample,
)

LOWERINGS: dict[str, Lowering] = {
    "convolution": convolution.convolution,
    "pooling": pooling.pooling,
    "upsample": upsample.upsample,
    "linear": linear.linear,
    "rnn": rnn.rnn,
    "batch_norm": batch_norm.batch_norm,
    "dropout": dropout.dropout,
    **dict.fromkeys(COMPOSED, composed.composed),
    **dict.fromkeys(ACTIVATIONS, activation.activation),
    **dict.fromkeys(["softmax", "log_softmax"], softmax.softmax),
    "reshape": reshape.reshape,
    "flatten": reshape.flatten,
    "sequential": sequential.sequential,
    "parallel": parallel.parallel,
}
