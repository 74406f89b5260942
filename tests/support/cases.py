"""The case table. Every case runs on each backend, against NumPy, finite differences and PyTorch.

Sizes are odd, and each axis and field of a window has a number of its own, so that nothing can
be swapped unnoticed. A layer under test follows one that learns, so its input gradient counts.
"""

from dataclasses import dataclass
from itertools import product


@dataclass(frozen=True)
class Case:
    name: str
    shape: tuple
    layers: str
    loss: str = "mse"
    batch: int = 5
    sequence: bool = False
    shortest: int | None = None
    numbers: int | None = None  # the inputs are whole numbers below this
    solver: str = "{type: sgd, learning_rate: 0.05, momentum: 0.5}"

    def __str__(self):
        return self.name


def _flow(kind, **keys):
    spelled = (f"{key.rstrip('_')}: {value}" for key, value in keys.items())
    return "{" + ", ".join([f"type: {kind}", *spelled]) + "}"


def conv(outputs, size, **keys):
    return _flow("convolution", num_output=outputs, filter_shape=size, **keys)


def pool(mode, size=None, **keys):
    return _flow(
        "pooling", mode=mode, **({"filter_shape": size} if size else {"global_": True}), **keys
    )


def linear(outputs, **keys):
    return _flow("linear", output_size=outputs, **keys)


def rnn(cell, hidden, **keys):
    return _flow("rnn", rnn_type=cell, hidden_size=hidden, **keys)


def attention(heads, **keys):
    return _flow("attention", heads=heads, **keys)


def embedding(size, **keys):
    return _flow("embedding", output_size=size, **keys)


def group_norm(groups, **keys):
    return _flow("group_norm", groups=groups, **keys)


def reshape(*shape):
    return _flow("reshape", shape=list(shape))


def listed(*layers):
    return f"[{', '.join(layers)}]"


def block(*layers, **keys):
    return _flow("sequential", layers=listed(*layers), **keys)


def parallel(merge, *branches, **keys):
    """Each branch is a list of layers."""
    lists = listed(*(listed(*branch) for branch in branches))
    return _flow("parallel", merge=merge, branches=lists, **keys)


def upsample(factor):
    return _flow("upsample", factor=factor)


def case(name, shape, *layers, **options):
    return Case(name, tuple(shape), f"[{', '.join(layers)}]", **options)


def ragged(name, shape, *layers, shortest=1, **options):
    return case(name, shape, *layers, sequence=True, shortest=shortest, **options)


MODES = ("max", "average", "average_include_padding")
CLASSES = "cross_entropy"
BOTH = "bidirectional"
DROP = "{type: dropout, probability: 0.3}"
# fmt: off
CASES = [
    case("linear", [7], linear(13), linear(3, bias=False)),
    case("linear-wide-few-rows", [9], linear(301), "tanh", linear(133), linear(3), loss=CLASSES),
    case("linear-many-rows", [6], linear(140), "relu", linear(70), batch=75),
    case("linear-deep-sum", [1201], linear(30), "tanh", linear(2), batch=3, solver="{type: adam, epsilon: 1e-3}"),
    case("linear-streamed", [3], linear(131), "relu", linear(71), "tanh", linear(67, frozen=True), batch=11),
    case("linear-after-pooling", [1, 22, 20], conv(7, 3), "tanh", pool("max", 2), linear(140), "tanh", linear(36, bias=False), linear(2), batch=13, solver="{type: adam, epsilon: 1e-3}"),
    case("linear-blocked", [3], linear(301), "tanh", linear(263), batch=27),
    case("linear-long-batch", [3], linear(140), "relu", linear(9), batch=301),
    case("conv-winograd", [2, 11, 14], conv(29, 1), "tanh", conv(37, 3, padding=[1, 2]), "sigmoid"),
    case("conv-winograd-uneven", [1, 12, 13], conv(43, 1), conv(31, [5, 4], padding=[5, 0], bias=False), conv(59, [2, 3]), batch=3),
    case("conv-pooled", [2, 9, 13], conv(13, 1), "tanh", conv(11, [2, 3], stride=[1, 2], padding=[1, 2]), "sigmoid", pool("max", [3, 4], stride=[2, 3], padding=[1, 2], rounding="ceil")),
    case("conv-pooled-3d", [2, 5, 6, 9], conv(14, 1), conv(9, [2, 3, 2], dilation=[1, 1, 2]), "relu", pool("max", [2, 4, 3]), batch=3),
    case("conv-pooled-wide", [2, 5, 7], conv(70, [3, 2], padding=[1, 2]), "tanh", pool("average", [2, 3], stride=[1, 2]), batch=7),
    case("conv-tiled-pools", [2, 13, 25], conv(6, 2), "tanh", pool("max", [2, 4]), conv(10, 3, padding=1), pool("max", [3, 2]), "sigmoid", linear(37), "tanh", reshape(1, 37), conv(3, 2), pool("max", 2), linear(2), batch=3),
    case("conv-patches", [2, 19, 27], conv(16, 1), "tanh", conv(24, [3, 4], padding=[3, 1], dilation=[2, 1]), conv(8, [4, 3], padding=[1, 2]), pool("max", [4, 2]), conv(40, [2, 5], stride=[1, 2], padding=[0, 2]), batch=3),
    case("conv-patches-3d", [1, 5, 7, 9], conv(8, 1), conv(16, [2, 3, 4], padding=[2, 1, 2]), batch=3),
    case("conv-pooled-deep", [301, 3, 5], conv(5, 2), pool("max", 2), conv(3, 1, stride=2), batch=2, solver="{type: sgd, learning_rate: 0.001}"),
    case("conv-1d", [3, 29], conv(5, 2), conv(7, 4, stride=3, padding=1, dilation=2)),
    case("conv-2d", [2, 17, 23], conv(3, 1), conv(11, [4, 5], stride=[2, 3], padding=[1, 6], dilation=[3, 1])),
    case("conv-3d", [2, 9, 12, 14], conv(3, 1), conv(2, [2, 3, 4], stride=[3, 1, 2], padding=[0, 2, 1], dilation=[1, 3, 2]), batch=3),
    case("conv-same", [4, 6, 7], conv(36, [2, 3], padding="same", bias=False), "relu", conv(8, [4, 1], padding="same", dilation=[1, 2])),
    case("conv-depthwise", [2, 7, 11], conv(76, 1), "tanh", conv(76, [3, 4], groups=76, stride=[1, 2], padding=[1, 2], dilation=[2, 1]), "sigmoid", batch=3),
    case("conv-groups", [3, 4, 5, 6], conv(6, [2, 1, 3], groups=3, stride=[1, 3, 2], padding=[2, 0, 1]), conv(4, 2, groups=2, bias=False), batch=3),
    case("conv-transposed", [2, 4, 5], conv(6, 1), conv(9, [3, 4], transposed=True, groups=3, stride=[2, 3], padding=[1, 0], output_padding=[0, 2], dilation=[1, 2]), "tanh", upsample([3, 2]), batch=3),
    case("conv-one-position", [2, 3, 3], conv(3, 1), conv(70, 3), batch=21),
    case("conv-one-channel", [1, 8, 9], conv(1, 3), conv(1, 2, dilation=2, stride=[1, 2])),
    case("conv-pool-linear", [1, 14, 12], conv(20, 5), pool("max", 2), "relu", linear(9), "sigmoid", linear(4), "log_softmax", loss="nll"),
    *(
        case(f"pool-2d-{mode}-{rounding}", [3, 14, 19], conv(10, 1), pool(mode, [4, 7], stride=[3, 5], padding=[1, 2], rounding=rounding))
        for mode, rounding in product(MODES, ("floor", "ceil"))
    ),
    *(
        case(f"pool-3d-{mode}", [2, 6, 9, 11], conv(3, 1), pool(mode, [2, 5, 4], stride=[4, 3, 2], padding=[0, 2, 1], rounding="ceil"), batch=3)
        for mode in MODES
    ),
    case("pool-1d", [2, 23], conv(4, 1), "tanh", pool("max", 2, stride=3), pool("average", 2, rounding="ceil"), pool("average_include_padding", 3, padding=1)),
    case("pool-global", [2, 5, 6], conv(4, 2), pool("average"), loss=CLASSES),
    case("activations", [11], linear(11), "gelu", "sigmoid", "{type: leaky_relu, slope: -0.3}", "tanh", "leaky_relu", "relu"),
    ragged("counts", [4, 3], linear(9), "silu", linear(3), "softplus", loss="poisson"),
    ragged("labels", [4, 3], linear(3), "sigmoid", loss="{type: binary_cross_entropy, class_weights: [0.5, 2, 3]}"),
    ragged("weighted-classes", [4, 3], linear(3), loss="{type: cross_entropy, class_weights: [0.5, 2, 3], label_smoothing: 0.1}"),
    case("softmaxes", [2, 3, 5], conv(37, 1), "softmax", "log_softmax"),
    case("softmax-folded", [6], linear(40), "softmax", loss="{type: cross_entropy, label_smoothing: 0.2}"),
    case("reshapes", [24], linear(24), reshape(2, 3, 4), conv(3, 2), reshape(2, -1), conv(2, 3), "flatten", linear(2), loss="mae"),
    case("batch-norm", [3, 4, 5], conv(10, 2), "{type: batch_norm, momentum: 0.3}", "relu", linear(5), "{type: batch_norm, epsilon: 0.01}", loss="{type: huber, delta: 0.7}", batch=7),
    ragged("quantiles", [4, 3], linear(39), loss="{type: quantile, quantiles: [0.2, 0.5, 0.7]}"),
    case("frozen", [2, 5], conv(3, 1), conv(4, 2, frozen=True), "{type: batch_norm, frozen: true}", linear(3, frozen=True)),
    case("dropout", [2, 4, 3], conv(6, 1), "{type: dropout, spatial: true, seed: 4}", "flatten", DROP, linear(3)),
    case("residual", [4, 5], block(block(conv(4, 3, padding=1), "tanh", residual=True), repeat=2), linear(2)),
    case("residual-pooled", [3, 4, 4], block(conv(3, 3, padding=3), "relu", pool("max", 2), residual=True), linear(2)),
    ragged("shortcut", [9, 3], linear(4), block(conv(5, 3, stride=2, padding=1), "batch_norm", residual=True, shortcut=listed(block(conv(5, 1, stride=2), "batch_norm", frozen=True)), after=listed("relu")), pool("average")),
    case("parallel-images", [2, 4, 5], conv(3, 1), parallel("concat", [], [conv(5, 3, padding=1)], ["tanh"]), parallel("multiply", [pool("average"), linear(11), "sigmoid"], []), batch=3),
    ragged("parallel-along-time", [9, 2], conv(4, 3, padding="causal", dilation=2), parallel("add", [conv(4, 3, padding=1, groups=4)], [], [pool("max")]), conv(3, 4, transposed=True, stride=2, padding=1), upsample(3), conv(2, 2, padding="same"), shortest=2),
    ragged("transformer", [7, 2], embedding(3, count=11), "{type: position, max_steps: 9}", block("layer_norm", attention(2), residual=True), group_norm(3), attention(1, causal=True), numbers=11),
    ragged("normalized-images", [3, 2, 3, 5], conv(6, 1), group_norm(2, epsilon=0.01), "layer_norm", batch=3),
    case("steps-of-images", [3, 2, 5, 4], conv(3, 2), pool("max", 2), "flatten", linear(3), sequence=True),
    ragged("ragged-images", [4, 2, 5, 4], conv(3, 2), "batch_norm", reshape(-1), rnn("lstm", 6, output="sequence"), DROP, linear(3), loss=CLASSES),
    ragged("along-time", [21, 3], linear(4), conv(5, 3, stride=2, padding=1), "batch_norm", pool("max", 3, stride=2, rounding="ceil"), pool("average"), shortest=6),
    ragged("along-time-padded", [9, 2], conv(4, 2, padding="same"), pool("average_include_padding", 3, stride=2, padding=1, rounding="ceil"), pool("max")),
    *(
        ragged(f"rnn-{cell}-{way}-{mode}-{depth}", [6, 3], linear(5), rnn(cell, 5, direction_mode=way, input_mode=mode, num_layers=depth, dropout_probability=0.3 * (depth - 1)))
        for cell, way, mode, depth in product(("lstm", "gru", "tanh", "relu"), ("unidirectional", BOTH), ("linear_input", "skip_input"), (1, 2))
    ),
    *(
        ragged(f"rnn-narrow-{cell}-{output}", [6, 2], rnn(cell, 3, direction_mode=BOTH, output=output), batch=37)
        for cell, output in (("lstm", "last"), ("gru", "sequence"), ("tanh", "sequence"))
    ),
    case("rnn-every-step", [7, 3], rnn("gru", 19, direction_mode=BOTH, output="sequence"), sequence=True, batch=53),
    ragged("rnn-frozen", [6, 3], linear(5), rnn("lstm", 5, frozen=True)),
    ragged("rnn-wide-lstm", [4, 3], rnn("lstm", 100, direction_mode=BOTH), batch=3),
    ragged("rnn-wide-gru", [3, 2], rnn("gru", 131, output="sequence"), linear(2), batch=3),
    ragged("rnn-spread-lstm", [5, 2], rnn("lstm", 154, direction_mode=BOTH), batch=11),
    ragged("rnn-long", [45, 2], rnn("lstm", 36, output="sequence"), rnn("gru", 12), linear(2), batch=3),
    ragged("rnn-divided-gru", [3, 2], rnn("gru", 297), batch=35),
    ragged("rnn-wide-tanh", [3, 2], rnn("tanh", 200), batch=3),
]
# fmt: on
BY_NAME = {item.name: item for item in CASES}
# The emulator is slow, so without `--exhaustive` it runs only these. They reach every CUDA kernel
# that the whole table does.
ALWAYS_EMULATED = [
    BY_NAME[name]
    for name in (
        "linear",
        "linear-wide-few-rows",
        "linear-after-pooling",
        "conv-pooled-3d",
        "conv-2d",
        "conv-transposed",
        "conv-pool-linear",
        "batch-norm",
        "normalized-images",
        "steps-of-images",
        "along-time-padded",
        "rnn-long",
    )
]

# At the default epsilon, rounding noise in a gradient near zero becomes a full-size step.
SOLVERS = [
    "{type: sgd, learning_rate: 0.1}",
    "{type: sgd, learning_rate: 0.1, momentum: 0.9, weight_decay: 0.1, l1: 0.01}",
    "{type: nesterov, learning_rate: 0.1, clip_norm: 0.05}",
    "{type: adagrad, epsilon: 1e-3}",
    "{type: rmsprop, epsilon: 1e-3, alpha: 0.8, momentum: 0.5}",
    "{type: adadelta, epsilon: 1e-3, rho: 0.7}",
    "{type: adam, epsilon: 1e-3, learning_rate: 0.01, betas: [0.7, 0.95]}",
    "{type: adamw, epsilon: 1e-3, learning_rate: 0.01, weight_decay: 0.5}",
]


def solver_case(solver, batch=5):
    """The first weight is large enough for its update to be fused, and the others are not."""
    return case("solver", [301], linear(133), "tanh", linear(3), solver=solver, batch=batch)
