"""A config's layers and solver in PyTorch, for the benchmarks and for the tests that compare."""

import torch
from torch import nn


def _axes(values, rank):
    return values * rank if len(values) == 1 else values


def _rank(layer):
    return 1 if layer.input.is_vector_sequence else len(layer.input.dims) - 1


def _convolution(layer):
    spec, rank = layer.spec, _rank(layer)
    channels = layer.input.channels, spec.num_output
    filters, stride, dilation = (
        _axes(values, rank) for values in (spec.filter_shape, spec.stride, spec.dilation)
    )
    options = {"dilation": dilation, "groups": spec.groups, "bias": spec.bias}
    if spec.padding != "causal":
        options["padding"] = spec.padding if spec.padding == "same" else _axes(spec.padding, rank)
    if spec.transposed:
        options["output_padding"] = _axes(spec.output_padding, rank)
    kind = getattr(nn, f"Conv{'Transpose' if spec.transposed else ''}{rank}d")
    module = kind(*channels, filters, stride, **options)
    if spec.padding == "causal":
        past = dilation[-1] * (filters[-1] - 1)
        module.register_forward_pre_hook(lambda _, inputs: nn.functional.pad(*inputs, (past, 0)))
    return module


def _pooling(layer):
    spec, rank = layer.spec, _rank(layer)
    if spec.is_global:
        return getattr(nn, f"Adaptive{'Max' if spec.mode == 'max' else 'Avg'}Pool{rank}d")(1)
    sizes = [
        _axes(v, rank) for v in (spec.filter_shape, spec.stride or spec.filter_shape, spec.padding)
    ]
    ceil_mode = spec.rounding == "ceil"
    if spec.mode == "max":
        return getattr(nn, f"MaxPool{rank}d")(*sizes, ceil_mode=ceil_mode)
    return getattr(nn, f"AvgPool{rank}d")(*sizes, ceil_mode, spec.mode != "average")


def recurrent(spec, inputs, num_layers, dropout=0.0):
    kind = {"lstm": nn.LSTM, "gru": nn.GRU}.get(spec.rnn_type, nn.RNN)
    return kind(
        inputs,
        spec.hidden_size,
        num_layers,
        batch_first=True,
        dropout=dropout,
        bidirectional=spec.direction_mode == "bidirectional",
        **({"nonlinearity": spec.rnn_type} if kind is nn.RNN else {}),
    )


class ChannelNorm(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class SelfAttention(nn.MultiheadAttention):
    def __init__(self, channels, spec):
        super().__init__(channels, spec.heads, batch_first=True)
        self.causal = spec.causal

    def forward(self, x):
        steps = x.shape[-2]
        later = x.new_ones(steps, steps, dtype=torch.bool).triu(1) if self.causal else None
        options = {"need_weights": False, "attn_mask": later, "is_causal": self.causal}
        return super().forward(x, x, x, **options)[0]


class Position(nn.Embedding):
    def forward(self, x):
        return x + self.weight[: x.shape[-2]]


class JoinedEmbedding(nn.Embedding):
    def forward(self, x):
        return super().forward(x.long()).flatten(-2)


def module_for(layer):
    """The module of a layer. It takes [rows, channels, *sizes].

    The layers that only know vectors take [..., channels].
    """
    spec, channels, dims = layer.spec, layer.input.channels, layer.output.dims
    match spec.type:
        case "convolution":
            return _convolution(layer)
        case "upsample":
            return nn.Upsample(scale_factor=_axes(spec.factor, _rank(layer)))
        case "pooling":
            return _pooling(layer)
        case "linear":
            return nn.Linear(layer.input.step_size, dims[0], spec.bias)
        case "rnn":
            return recurrent(spec, channels, spec.num_layers, spec.dropout_probability)
        case "batch_norm":
            kind = getattr(nn, f"BatchNorm{max(len(dims) - 1, 1)}d")
            return kind(channels, spec.epsilon, spec.momentum)
        case "layer_norm":
            return (ChannelNorm if len(dims) > 1 else nn.LayerNorm)(channels, spec.epsilon)
        case "group_norm":
            return nn.GroupNorm(spec.groups, channels, spec.epsilon)
        case "attention":
            return SelfAttention(channels, spec)
        case "position":
            return Position(spec.max_steps, channels)
        case "embedding":
            return JoinedEmbedding(spec.count, spec.output_size)
        case "dropout":
            is_spatial = spec.spatial and len(dims) > 1
            return getattr(nn, f"Dropout{len(dims) - 1}d" if is_spatial else "Dropout")(
                spec.probability
            )
        case "leaky_relu":
            return nn.LeakyReLU(spec.slope)
        case "softmax" | "log_softmax":
            return nn.Softmax(1) if spec.type == "softmax" else nn.LogSoftmax(1)
        case "reshape" | "flatten":
            return nn.Identity()
    kinds = nn.ReLU, nn.GELU, nn.SiLU, nn.Softplus, nn.Sigmoid, nn.Tanh
    return {kind.__name__.lower(): kind for kind in kinds}[spec.type]()


def final_states(state, directions):
    """[batch, directions * hidden] from what a recurrent module returns."""
    h = state[0] if isinstance(state, tuple) else state
    return h[-1] if directions == 1 else torch.cat((h[-2], h[-1]), 1)


def optimizer_for(solver, parameters, **options):
    options |= {"lr": solver.learning_rate, "weight_decay": solver.weight_decay}
    if solver.type in ("sgd", "nesterov"):
        is_nesterov = solver.type == "nesterov" and solver.momentum > 0
        return torch.optim.SGD(
            parameters, momentum=solver.momentum, nesterov=is_nesterov, **options
        )
    kind, keys = {
        "adagrad": (torch.optim.Adagrad, ()),
        "rmsprop": (torch.optim.RMSprop, ("alpha", "momentum")),
        "adadelta": (torch.optim.Adadelta, ("rho",)),
        "adam": (torch.optim.Adam, ("betas",)),
        "adamw": (torch.optim.AdamW, ("betas",)),
    }[solver.type]
    return kind(parameters, eps=solver.epsilon, **{k: getattr(solver, k) for k in keys}, **options)
