"""Each layer's ONNX nodes, as it predicts, in a file named after the layer."""

from trainnet.backends.activations import ACTIVATIONS
from trainnet.models.onnx.graph import Translation
from trainnet.models.onnx.layers import (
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
from trainnet.netcfg.layers import COMPOSED

TRANSLATIONS: dict[str, Translation] = {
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
    **dict.fromkeys(["reshape", "flatten"], reshape.reshape),
    "sequential": sequential.sequential,
    "parallel": parallel.parallel,
}
