"""Networks drawn from the whole layer registry, in blocks, that the config checker accepts."""

import random
from dataclasses import replace
from functools import cache

from tests.support.cases import (
    MODES,
    SOLVERS,
    Case,
    attention,
    block,
    conv,
    embedding,
    group_norm,
    linear,
    listed,
    parallel,
    pool,
    reshape,
    rnn,
    upsample,
)
from tests.support.trial import draft_of
from trainnet.common.errors import ConfigError
from trainnet.netcfg.layers import LAYERS
from trainnet.netcfg.resolving import resolve
from trainnet.netcfg.sections.data import DataFacts
from trainnet.netcfg.sections.loss import LOSSES

MAX_VALUES = 1500  # in a sample, so that the references stay quick
NUMBERS = 7  # that the inputs of an embedding may be
BLOCKS = ["sequential", "parallel"]
COMMON = ["convolution", "convolution", "pooling", "rnn", "batch_norm"]


def _layer(kind, chance, shape):
    pick, between = chance.choice, chance.randint
    rank = 1 if shape.is_vector_sequence else max(len(shape.dims) - 1, 1)
    weights = {
        "frozen": chance.random() < 0.15,
        "filler": pick(["default", "default", "glorot", "he"]),
    }

    divisors = [n for n in range(1, shape.channels + 1) if shape.channels % n == 0]

    def each_axis(low, high):
        return [between(low, high) for _ in range(rank)]

    match kind:
        case "convolution":
            strides = each_axis(1, 3)
            moved = {"padding": each_axis(0, 2), "stride": strides}
            extras = [between(0, stride - 1) for stride in strides]
            where = pick(
                [
                    {"padding": "same"},
                    moved,
                    {"padding": "causal", "stride": pick([1, 1, 2])},
                    {**moved, "transposed": True, "output_padding": extras},
                ]
            )
            groups = pick([1, pick(divisors), shape.channels])
            return conv(
                pick([shape.channels, groups * between(1, max(19 // groups, 2))]),
                each_axis(1, 4),
                dilation=each_axis(1, 2),
                groups=groups,
                bias=pick([True, False]),
                **where,
                **weights,
            )
        case "upsample":
            return upsample(each_axis(1, 3))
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
        case "layer_norm":
            return f"{{type: layer_norm, epsilon: 0.01, frozen: {weights['frozen']}}}"
        case "group_norm":
            return group_norm(pick(divisors), epsilon=0.01, frozen=weights["frozen"])
        case "attention":
            return attention(pick(divisors), causal=pick([True, False]), **weights)
        case "embedding":
            return embedding(between(1, 9), count=NUMBERS + between(0, 2), **weights)
        case "dropout":
            keys = f"probability: {pick([0.2, 0.5])}, spatial: {pick([True, False])}"
            return f"{{type: dropout, {keys}}}"
        case "reshape":
            return reshape(*pick([(-1,), (between(1, 5), -1), (-1, between(1, 3), between(1, 3))]))
    return kind


def _output(case, layers):
    """The shape that the layers give, or None when the config checker refuses them."""
    shape = f"{{shape: {list(case.shape)}, sequence: {case.sequence}}}"
    draft = draft_of(f"input: {shape}\nlayers: {listed(*layers or ['relu'])}\nloss: mse")
    try:
        output = resolve(draft, None).output
        facts = DataFacts(input_shape=case.shape, shortest=case.shortest, target_shape=output.axes)
        return resolve(draft, replace(facts, largest_input=case.numbers and NUMBERS - 1)).output
    except ConfigError:
        return None


class _Drawing:
    """Draws layers for one input. `before` is always the chain of layers that leads up to them."""

    def __init__(self, chance, case):
        self.chance, self.case = chance, case

    def fitting(self, before, make):
        """A list of the first result of `make` that may follow `before`, or an empty one."""
        for _ in range(6):
            layer = make()
            output = layer and _output(self.case, [*before, layer])
            if output and output.size <= MAX_VALUES:
                return [layer]
        return []

    def layer(self, before, kind):
        if kind in BLOCKS:
            return self.around(before, kind, self.chance.choice(COMMON))
        shape = _output(self.case, before)
        return self.fitting(before, lambda: _layer(kind, self.chance, shape))

    def around(self, before, kind, inner_kind):
        """A list of one block of `kind` with a layer of `inner_kind` inside, or an empty one."""
        return self.fitting(before, lambda: self.block(before, kind, inner_kind))

    def block(self, before, kind, inner_kind):
        pick = self.chance.choice
        inner = self.layer(before, inner_kind)
        if not inner:
            return None
        given, made = _output(self.case, before), _output(self.case, before + inner)
        keys = {"frozen": self.chance.random() < 0.15}
        # The other path is the input where that fits, and else a copy with weights of its own.
        merge = pick(["concat", "add", "multiply"]) if kind == "parallel" else "add"
        wanted = given.with_dims(made.channels, *given.dims[1:]) if merge == "concat" else given
        other = [] if wanted == made else [*inner, "tanh"]
        if kind == "sequential":
            if self.chance.random() < 0.2:
                return block(*inner, repeat=2, **keys)
            after = listed(*pick([[], ["relu"], ["tanh"]]))
            return block(*inner, residual=True, shortcut=listed(*other), after=after, **keys)
        branches = [inner, other]
        if merge != "concat" and self.chance.random() < 0.4:  # one number for each channel
            branches.append([pool("average"), linear(made.channels), "sigmoid"])
        self.chance.shuffle(branches)
        return parallel(merge, *branches, **keys)


def _input(chance, seed):
    between = chance.randint
    steps = [between(3, 11)] * (chance.random() < 0.67)
    rank = chance.choice([0, 0, 1, 2] if steps else [0, 1, 2, 2, 3])
    dims = [between(1, 5), *(between(3, 9) for _ in range(rank))]
    shortest = between(1, steps[0] - 1) if steps and chance.random() < 0.7 else None
    shape = (*steps, *dims)
    return Case(
        f"seed-{seed}", shape, "", batch=between(5, 9), sequence=bool(steps), shortest=shortest
    )


@cache
def draw(seed):
    """Two kinds follow from the seed, so that a few draws put the whole registry inside blocks."""
    chance = random.Random(seed)
    kinds = list(LAYERS)
    wanted = [kinds[(2 * seed + offset) % len(kinds)] for offset in (0, 1)]
    layers = None
    while layers is None:
        case = replace(_input(chance, seed), numbers=NUMBERS if "embedding" in wanted else None)
        layers = _layers_with(_Drawing(chance, case), chance.sample(wanted, 2))
    loss = chance.choice([name for name in LOSSES if name != "quantile"])
    layers += [linear(chance.randint(2, 5)), *["log_softmax"] * (loss == "nll")]
    solver = SOLVERS[seed % len(SOLVERS)].replace("learning_rate: 0.1", "learning_rate: 0.02")
    return replace(case, layers=listed(*layers), loss=loss, solver=solver)


def _layers_with(drawing, wanted):
    """A common layer, a block around each wanted kind, and any layer. None if one cannot fit."""
    chance = drawing.chance
    if "embedding" in wanted:  # it must come first
        wanted = sorted(wanted, key=lambda kind: kind != "embedding")
        layers = []
    else:
        layers = drawing.layer([], chance.choice(COMMON))
    for block_kind, kind in zip(chance.sample(BLOCKS, 2), wanted, strict=True):
        nested = drawing.around(layers, block_kind, kind)
        if not nested:
            return None
        layers += nested
    return layers + drawing.layer(layers, chance.choice([*LAYERS, *COMMON]))
