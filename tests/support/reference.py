"""Every layer and loss in plain float64 NumPy, in PyTorch's layouts, a sample at a time.

A batch is a list of arrays [steps, *dims], each with its real steps only (one, without a
sequence), so padding cannot reach a result. Nothing here uses trainnet's geometry or ops.
"""

import itertools
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def log_softmax(x):
    shifted = x - x.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


POINTWISE = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "silu": lambda x: x * sigmoid(x),
    "softplus": lambda x: np.logaddexp(0, x),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "softmax": lambda x: np.exp(log_softmax(x)),
    "log_softmax": log_softmax,
}


def _each_axis(values, rank):
    return values * rank if len(values) == 1 else values


def convolve(x, spec, weight):
    """x is [rows, channels, *sizes]."""
    rank, filters = x.ndim - 2, weight.shape[2:]
    strides, dilations = _each_axis(spec.stride, rank), _each_axis(spec.dilation, rank)
    reaches = [gap * (size - 1) for gap, size in zip(dilations, filters, strict=True)]
    if spec.padding == "same":
        pads = [(reach // 2, reach - reach // 2) for reach in reaches]
    elif spec.padding == "causal":
        pads = [(reaches[0], 0)]
    else:
        pads = [(pad, pad) for pad in _each_axis(spec.padding, rank)]
    if any(map(any, pads)):
        x = np.pad(x, [(0, 0), (0, 0), *pads])
    # [rows, channels, *places, *taps]
    windows = sliding_window_view(x, [reach + 1 for reach in reaches], tuple(range(2, x.ndim)))
    windows = windows[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]
    summed = range(1, weight.ndim), (1, *range(-rank, 0))
    return np.tensordot(weight, windows, summed).swapaxes(0, 1)


def convolve_transposed(x, spec, weight):
    """Each input adds a copy of its filters to the output, from which the padding is then cut."""
    rank, filters = x.ndim - 2, weight.shape[2:]
    strides, dilations, pads, extras = (
        _each_axis(values, rank)
        for values in (spec.stride, spec.dilation, spec.padding, spec.output_padding)
    )
    spans = (np.array(x.shape[2:]) - 1) * strides + 1
    y = np.zeros((len(x), weight.shape[1], *(spans + (np.array(filters) - 1) * dilations + extras)))
    for tap in itertools.product(*map(range, filters)):
        starts = np.array(tap) * dilations
        part = np.moveaxis(np.tensordot(weight[(..., *tap)], x, (0, 1)), 0, 1)
        y[(..., *map(slice, starts, starts + spans, strides))] += part
    return y[(..., *(slice(pad, -pad or None) for pad in pads))]


def convolve_groups(x, spec, weight, bias):
    each = convolve_transposed if spec.transposed else convolve
    parts = x.reshape(len(x), spec.groups, -1, *x.shape[2:]).swapaxes(0, 1)
    groups = zip(parts, weight.reshape(spec.groups, -1, *weight.shape[1:]), strict=True)
    y = np.concatenate([each(part, spec, filters) for part, filters in groups], 1)
    return y + np.reshape(bias, (-1, *[1] * (x.ndim - 2)))


def upsample(x, spec):
    for axis, factor in enumerate(_each_axis(spec.factor, x.ndim - 2), 2):
        x = x.repeat(factor, axis)
    return x


def merged(spec, outputs, concatenate):
    """Merge one sample's branches. One with a value for each channel gains the missing axes."""
    merge = getattr(spec, "merge", "add")
    if merge == "concat":
        return concatenate(outputs, 1)
    rank = max(y.ndim if math.prod(y.shape[2:]) > 1 else 0 for y in outputs)
    rank = rank or max(y.ndim for y in outputs)
    terms = [y.reshape(*(*y.shape, 1, 1, 1)[:rank]) for y in outputs]
    return sum(terms) if merge == "add" else math.prod(terms)


def _pooling_starts(size, width, stride, pad, rounding):
    starts = list(range(-pad, size + pad - width + 1, stride))
    following = starts[-1] + stride if starts else -pad
    leaves_a_rest = not starts or starts[-1] + width < size + pad
    return (
        [*starts, following]
        if rounding == "ceil" and leaves_a_rest and following < size
        else starts
    )


def pool(x, spec):
    sizes, rank = x.shape[2:], x.ndim - 2
    widths = sizes if spec.is_global else _each_axis(spec.filter_shape, rank)
    strides, pads = _each_axis(spec.stride or widths, rank), _each_axis(spec.padding, rank)
    axes = list(zip(sizes, widths, strides, pads, strict=True))
    starts = [_pooling_starts(*axis, spec.rounding) for axis in axes]
    y = np.empty((*x.shape[:2], *map(len, starts)))
    for place in np.ndindex(y.shape[2:]):
        corner = [(along[at], *axis) for along, at, axis in zip(starts, place, axes, strict=True)]
        window = x[(..., *(slice(max(a, 0), a + width) for a, _, width, _, _ in corner))]
        window = window.reshape(*x.shape[:2], -1)
        padded = math.prod(min(a + width, size + pad) - a for a, size, width, _, pad in corner)
        divisor = window.shape[2] if spec.mode == "average" else padded
        y[(..., *place)] = window.max(2) if spec.mode == "max" else window.sum(2) / divisor
    return y


def run_cell(kind, inputs, weight, bias):
    """`inputs` is the input's share of the gates at each step. Returns each step's state."""
    h = c = np.zeros(weight.shape[1])
    states = []
    for given in inputs:
        recalled = weight @ h + bias
        if kind == "lstm":
            i, f, g, o = (given + recalled).reshape(4, -1)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
        elif kind == "gru":
            (xr, xz, xn), (hr, hz, hn) = given.reshape(3, -1), recalled.reshape(3, -1)
            z = sigmoid(xz + hz)
            h = (1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn) + z * h
        else:
            h = POINTWISE[kind](given + recalled)
        states.append(h)
    return np.array(states)


def normalized(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def normalize(x, layer, weight, bias):
    spec = layer.spec
    if spec.type == "layer_norm":
        y = normalized(x, 1, spec.epsilon)
    else:
        axes = (0, 2) if layer.input.is_vector_sequence else 2
        y = normalized(x.reshape(len(x), spec.groups, -1), axes, spec.epsilon).reshape(x.shape)
    return np.moveaxis(np.moveaxis(y, 1, -1) * weight + bias, -1, 1)


def attend(x, spec, in_weight, in_bias, out_weight, out_bias):
    parts = (np.split(part, spec.heads, 1) for part in np.split(x @ in_weight.T + in_bias, 3, 1))
    heads = []
    for query, key, value in zip(*parts, strict=True):
        shares = np.exp(log_softmax(query @ key.T / math.sqrt(key.shape[1])))
        shares = np.tril(shares) if spec.causal else shares
        heads.append(shares / shares.sum(1, keepdims=True) @ value)
    return np.hstack(heads) @ out_weight.T + out_bias


class Reference:
    """`masks(name, slot)` gives a dropout's factors for a sample; None means scoring."""

    def __init__(self, state, masks=None):
        self.state = {name: np.array(values, np.float64) for name, values in state.items()}
        self.masks = masks

    def run(self, layers, batch):
        for layer in layers:
            if layer.branches:
                batch = self.block(layer, batch)
            elif layer.spec.type == "batch_norm":
                batch = self.batch_norm(layer, batch)
            else:
                batch = [self.apply(layer, x, slot) for slot, x in enumerate(batch)]
        return batch

    def apply(self, layer, x, slot):
        spec, name, kind = layer.spec, layer.name, layer.spec.type
        weight, bias = self.state.get(f"{name}.weight"), self.state.get(f"{name}.bias", 0)
        if kind in ("convolution", "pooling", "upsample"):
            in_time = x.ndim == 2
            x = x.T[None] if in_time else x
            if kind == "convolution":
                y = convolve_groups(x, spec, weight, bias)
            else:
                y = pool(x, spec) if kind == "pooling" else upsample(x, spec)
            return y[0].T if in_time else y
        if kind == "linear":
            return x.reshape(len(x), -1) @ weight.T + bias
        if kind in ("layer_norm", "group_norm"):
            return normalize(x, layer, weight, bias)
        if kind == "attention":
            return attend(
                x, spec, *(self.state[f"{name}.{part}"] for part in layer.parameter_shapes)
            )
        if kind == "position":
            return x + weight[: len(x)]
        if kind == "embedding":
            return weight[x.astype(int)].reshape(len(x), -1)
        if kind == "rnn":
            return self.rnn(layer, x, slot)
        if kind == "dropout":
            return self.dropped(x, spec.probability, name, slot)
        if kind == "leaky_relu":
            return np.where(x > 0, x, x * spec.slope)
        if kind == "reshape":
            return x.reshape(len(x), *spec.shape)
        return x.reshape(1, -1) if kind == "flatten" else POINTWISE[kind](x)

    def dropped(self, x, probability, name, slot):
        return x * self.masks(name, slot)[: len(x)] if self.masks and probability else x

    def rnn(self, layer, x, slot):
        spec = layer.spec
        for depth in range(spec.num_layers):
            if depth:
                x = self.dropped(x, spec.dropout_probability, f"{layer.name}.{depth}", slot)
            outputs, finals = [], []
            directions = [("", 1), ("_reverse", -1)][: 1 + (spec.direction_mode == "bidirectional")]
            for suffix, way in directions:
                w_ih, w_hh, b_ih, b_hh = (
                    self.state.get(f"{layer.name}.{part}_l{depth}{suffix}")
                    for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
                )
                shares = np.tile(x, len(b_ih) // x.shape[1]) if w_ih is None else x @ w_ih.T
                states = run_cell(spec.rnn_type, (shares + b_ih)[::way], w_hh, b_hh)
                outputs.append(states[::way])
                finals.append(states[-1:])
            x = np.hstack(outputs)
        return x if spec.output == "sequence" else np.hstack(finals)

    def block(self, layer, batch):
        samples = zip(*(self.run(branch, batch) for branch in layer.branches), strict=True)
        return self.run(layer.after, [merged(layer.spec, ys, np.concatenate) for ys in samples])

    def batch_norm(self, layer, batch):
        spec = layer.spec
        weight, bias, mean, variance = (
            self.state[f"{layer.name}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        if self.masks and not spec.frozen:
            values = np.concatenate([np.moveaxis(x, 1, -1).reshape(-1, len(mean)) for x in batch])
            mean += spec.momentum * (values.mean(0) - mean)
            variance += spec.momentum * (values.var(0, ddof=1) - variance)
            mean, variance = values.mean(0), values.var(0)
        scale = weight / np.sqrt(variance + spec.epsilon)
        return [np.moveaxis((np.moveaxis(x, 1, -1) - mean) * scale + bias, -1, 1) for x in batch]


def mean_loss(config, outputs, targets):
    """`outputs` are those of every layer, a final softmax included."""
    x = np.concatenate([y.reshape(len(y), -1) for y in outputs])
    truth = np.concatenate([t[: len(y)] for t, y in zip(targets, outputs, strict=True)])
    loss = config.loss
    final = config.layers[-1].spec.type
    weights = np.array(getattr(loss, "class_weights", None) or np.ones(x.shape[1]))
    if loss.type in ("cross_entropy", "nll"):
        logs = np.log(x) if final == "softmax" else x if final == "log_softmax" else log_softmax(x)
        smoothing = getattr(loss, "label_smoothing", 0)
        wanted = np.eye(x.shape[1])[truth.ravel()] * (1 - smoothing) + smoothing / x.shape[1]
        return -(weights * wanted * logs).sum() / weights[truth.ravel()].sum()
    if loss.type == "binary_cross_entropy":
        stated, truth = x if final == "sigmoid" else sigmoid(x), truth.reshape(x.shape)
        return -(weights * truth * np.log(stated) + (1 - truth) * np.log(1 - stated)).mean()
    if loss.type == "poisson":
        rates, counts = x if final == "softplus" else np.exp(x), truth.reshape(x.shape)
        return (rates - counts + counts * np.log(np.maximum(counts, 1) / rates)).mean()
    if loss.type == "quantile":
        under = truth.reshape(-1, 1) - x.reshape(-1, len(loss.quantiles))
        return np.maximum(under * loss.quantiles, under * (np.array(loss.quantiles) - 1)).mean()
    miss = np.abs(x - truth.reshape(x.shape))
    if loss.type == "huber":
        return np.where(miss < loss.delta, miss**2 / 2, loss.delta * (miss - loss.delta / 2)).mean()
    return (miss if loss.type == "mae" else miss**2).mean()
