"""Sends small cases down the paths that the cuda backend keeps for large layers."""

from tests.support.cases import BOTH, BY_NAME, DROP, block, case, conv, linear, pool, ragged, rnn
from trainnet.backends.cuda import kernel
from trainnet.backends.cuda.kernels import batch_norm, half_product
from trainnet.backends.cuda.kernels import rnn as rnn_kernels

_NORMALIZED = conv(24, 3, padding=1, bias=False), "batch_norm", "relu"
# ruff: noqa: E501
# fmt: off
HALF_CASES = [
    case("halves-linear", [70], linear(264), "tanh", DROP, linear(141), "tanh", linear(3), batch=139),
    case("halves-strided", [3, 13, 11], conv(8, [3, 2], padding=[1, 0]), "tanh", conv(11, [4, 3], stride=[2, 3], padding=[1, 2], dilation=[1, 2]), conv(9, 1, stride=2), batch=3),
    case("halves-depthwise", [3, 6, 7], conv(8, 1), "batch_norm", "tanh", conv(8, 3, groups=8, stride=[1, 2], padding=1), "tanh", conv(5, 1), batch=4),
    case("halves-resnet", [3, 13, 12], *_NORMALIZED, pool("max", 3, stride=2, padding=1), block(*_NORMALIZED, residual=True), pool("average"), linear(2), batch=7),
    ragged("halves-grouped", [5, 3], rnn("lstm", 20, direction_mode=BOTH, output="sequence"), rnn("gru", 34), batch=11),
    ragged("halves-resident", [3, 2], rnn("lstm", 136, output="sequence"), rnn("gru", 144, direction_mode=BOTH), batch=67),
    *(BY_NAME[name] for name in ("conv-3d", "conv-tiled-pools", "along-time")),
]
# fmt: on


def count_every_layer_as_large(monkeypatch):
    for name in ("FEWEST_ROWS", "LEAST_FOR_BFLOAT16", "LEAST_FOR_FLOAT16", "MULTIPLIES_TO_COPY"):
        monkeypatch.setattr(half_product, name, 0)
    monkeypatch.setattr(half_product, "ZEROS_FOR_EACH_OUTPUT", 1000)
    monkeypatch.setattr(kernel, "LARGE_TENSOR", 0)
    monkeypatch.setattr(rnn_kernels, "LEAST_GROUPED_CELLS", 0)
    monkeypatch.setattr(batch_norm, "BLOCKS_EACH", 1)
    for way in ("_persistent", "_cooperative"):
        monkeypatch.setattr(rnn_kernels, way, lambda *_: [])
