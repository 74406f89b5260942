"""Networks drawn from the whole layer registry. Whatever the config checker accepts is kept."""

import random
from dataclasses import replace

from tests.support.cases import MODES, SOLVERS, Case, block, conv, linear, pool, reshape, rnn
from tests.support.trial import draft_of
from trainnet.common.errors import ConfigError
from trainnet.netcfg.config import resolve
from trainnet.netcfg.layers import LAYERS
from trainnet.netcfg.sections.data import DataFacts

MAX_VALUES = 1500  # in a sample, so that the references stay quick


def _layer(kind, chance, shape):
    pick, between = chance.choice, chance.randint
    rank = 1 if shape.is_vector_sequence else max(len(shape.dims) - 1, 1)
    weights = {
        "frozen": chance.random() < 0.15,
        "filler": pick(["default", "default", "glorot", "he"]),
    }

    def each_axis(low, high):
        return [between(low, high) for _ in range(rank)]

    match kind:
        case "convolution":
            where = pick(
                [{"padding": "same"}, {"padding": each_axis(0, 2), "stride": each_axis(1, 3)}]
            )
            outputs = pick([shape.channels, between(1, 19)])
            return conv(
                outputs,
                each_axis(1, 4),
                dilation=each_axis(1, 2),
                bias=pick([True, False]),
                **where,
                **weights,
            )
        case "pooling":
            window = {
                "stride": each_axis(1, 3),
                "padding": each_axis(0, 1),
                "rounding": pick(["floor", "ceil"]),
            }
            return (
                pool(pick(MODES))
                if chance.random() < 0.15
                else pool(pick(MODES), each_axis(2, 3), **window)
            )
        case "linear":
            return linear(
                pick([shape.channels, between(1, 41)]), bias=pick([True, False]), **weights
            )
        case "rnn":
            mode = pick(["linear_input", "skip_input"])
            return rnn(
                pick(["lstm", "gru", "tanh", "relu"]),
                shape.channels if mode == "skip_input" else between(1, 21),
                input_mode=mode,
                direction_mode=pick(["unidirectional", "bidirectional"]),
                num_layers=between(1, 2),
                dropout_probability=pick([0, 0.25]),
                output=pick(["last", "sequence", "sequence"]),
                frozen=weights["frozen"],
            )
        case "batch_norm":
            # A larger epsilon keeps a channel that hardly varies from magnifying rounding errors.
            keys = f"momentum: {pick([0.1, 0.6])}, frozen: {weights['frozen']}"
            return f"{{type: batch_norm, epsilon: 0.01, {keys}}}"
        case "dropout":
            keys = f"probability: {pick([0.2, 0.5])}, spatial: {pick([True, False])}"
            return f"{{type: dropout, {keys}}}"
        case "reshape":
            return reshape(*pick([(-1,), (between(1, 5), -1), (-1, between(1, 3), between(1, 3))]))
        case "sequential":
            inner = [_layer(pick(list(LAYERS)), chance, shape) for _ in range(between(1, 2))]
            return block(*inner, repeat=between(1, 2), residual=pick([True, False]))
    return kind


def _output(case, layers):
    """The shape that the layers give, or None when the config checker refuses them."""
    shape = f"{{shape: {list(case.shape)}, sequence: {case.sequence}}}"
    draft = draft_of(f"input: {shape}\nlayers: [{', '.join(layers)}]\nloss: mse")
    try:
        output = resolve(draft, None).output
        facts = DataFacts(input_shape=case.shape, shortest=case.shortest, target_shape=output.axes)
        return resolve(draft, facts).output
    except ConfigError:
        return None


def draw(seed):
    chance = random.Random(seed)
    between, kinds = chance.randint, list(LAYERS)
    steps = [between(3, 11)] * (seed % 3 > 0)
    dims = [
        between(1, 5),
        *(between(3, 9) for _ in range(chance.choice([0, 0, 1, 2] if steps else [0, 1, 2, 2, 3]))),
    ]
    shortest = between(1, steps[0] - 1) if steps and chance.random() < 0.7 else None
    case = Case(
        f"seed-{seed}",
        (*steps, *dims),
        "",
        batch=between(5, 9),
        sequence=bool(steps),
        shortest=shortest,
    )
    layers = []
    shape = _output(case, ["relu"])
    # Two kinds follow from the seed, so that a few draws reach the whole registry.
    wanted = [kinds[(2 * seed + offset) % len(kinds)] for offset in (0, 1)]
    common = ["convolution", "pooling", "rnn", "batch_norm", "sequential"]
    for kind in [*chance.choices(common, k=2), *wanted, *chance.choices(kinds + common, k=2)]:
        for _ in range(5):
            layer = _layer(kind, chance, shape)
            if (output := _output(case, [*layers, layer])) and output.size <= MAX_VALUES:
                layers, shape = [*layers, layer], output
                break
    loss = chance.choice(["cross_entropy", "nll", "mse", "mae", "huber"])
    layers += [linear(between(2, 5)), *["log_softmax"] * (loss == "nll")]
    solver = SOLVERS[seed % len(SOLVERS)].replace("learning_rate: 0.1", "learning_rate: 0.02")
    return replace(case, layers=f"[{', '.join(layers)}]", loss=loss, solver=solver)
