"""Recurrent layers, in the first of three ways that suits their width and the device."""

from dataclasses import replace

from trainnet.backends.cuda.kernel import (
    THREADS,
    WARP,
    Kernel,
    Kernels,
    Pointers,
    Rows,
    Target,
    activation_constants,
    ceil_div,
    flags,
    sweep,
    vector_width,
)
from trainnet.backends.cuda.kernels import linear
from trainnet.backends.ops import Activation, Linear, LinearBackward, Rnn, RnnBackward, Tensor
from trainnet.netcfg.geometry import Cell

_Either = Rnn | RnnBackward
_MOST_KEPT = 192  # weights in a thread's registers, of which there are 255
_MOST_SPREAD = 128  # the same beside the fragments of tensor cores
_LONG_STEPS = 20
_CHUNK_FLOATS = 4096  # that are copied ahead at a time
_ITEMS = ((8, 8), (16, 8), (8, 16), (16, 16), (8, 32))  # units and samples, the quickest first


def forward(op: Rnn, target: Target) -> Kernels:
    reads = {"lengths": op.lengths, "weight": op.weight, "bias": op.bias}
    writes = {"gates": op.gates, "previous": op.previous, "memory": op.memory, "y": op.y}
    return _kernels(op, op.y, reads, writes, target)


def backward(op: RnnBackward, target: Target) -> Kernels:
    names = ("lengths", "weight", "gates", "previous", "memory", "dy")
    reads = {name: getattr(op, name) for name in names}
    return _kernels(op, op.dy, reads, {"dgates": op.dgates, "dhidden": op.dhidden}, target)


def _kernels(op: _Either, y: Tensor, reads: Pointers, writes: Pointers, target: Target) -> Kernels:
    (batch, steps, _), directions = op.gates.shape, y.shape[2]
    plain = Activation(op.cell) if op.cell == "tanh" or op.cell == "relu" else None
    common = Kernel(
        file="rnn",
        function=_named("run_sequences", op),
        constants={
            "BATCH": batch,
            "STEPS": steps,
            "HIDDEN": op.weight.shape[0],
            "GATES": op.gate_count,
            "DIRECTIONS": directions,
            "DIRECTION": op.direction,
            "IS_LAST": op.last,
            **flags(op.cell, Cell),
            **activation_constants(plain),
        },
        reads=reads,
        writes=writes,
        blocks=target.blocks_for(batch, 1),
        # Two directions had better run side by side than in one chain.
        owns=Rows(batch) if directions == 1 else None,
        parted="y",
        part=op.direction,
    )
    yield from (
        _by_samples(op, common, target)
        or _spread(op, common, target)
        or _stepwise(op, common, target)
    )


def _named(function: str, op: _Either) -> str:
    return f"{function}_backward" if isinstance(op, RnnBackward) else function


def _by_samples(op: _Either, common: Kernel, target: Target) -> list[Kernel]:
    (hidden, wide), steps = op.weight.shape, op.gates.shape[1]
    lanes = 1 if hidden <= 8 else 2 if hidden <= 16 else 4
    while lanes > 1 and lanes * hidden > THREADS:
        lanes //= 2
    rows, depth, slices, record = op.gate_count, hidden, lanes, wide
    if isinstance(op, RnnBackward):
        rows, depth, slices = 4, wide, 4 * lanes
        record += hidden * (1 + bool(op.memory) + (op.cell == "gru"))
    packs = ceil_div(depth, 4 * slices)
    kept = min(packs, _MOST_KEPT // (4 * rows))
    chunk = min(steps, max(_CHUNK_FLOATS // record, 2))
    shared_floats = (packs - kept) * rows * 4 * THREADS + 2 * (4 * slices * packs + chunk * record)
    if hidden > THREADS or 4 * shared_floats > target.shared_bytes:
        return []
    sizes = {"LANES": lanes, "KEPT": kept, "CHUNK": chunk, "VECTOR": vector_width(hidden)}
    return [
        replace(
            common,
            constants={**common.constants, **sizes},
            shared_floats=shared_floats,
            is_long=steps > _LONG_STEPS and 2 * common.blocks <= target.multiprocessors,
            is_heavy=4 * rows * kept > _MOST_KEPT // 3,
        )
    ]


def _spread(op: _Either, common: Kernel, target: Target) -> list[Kernel]:
    batch, hidden, warps = op.gates.shape[0], op.weight.shape[0], THREADS // WARP
    for units, samples in _ITEMS:
        strips, groups = ceil_div(hidden, units), ceil_div(batch, samples)
        columns = 16 * ceil_div(op.gate_count * units, 16)
        weights = ceil_div(hidden, 16 * warps) * columns // 2
        if (
            target.use_tf32
            and strips * groups <= target.multiprocessors
            and weights <= _MOST_SPREAD
        ):
            break
    else:
        return []
    senders = strips if isinstance(op, RnnBackward) else 1
    trade = Tensor("trade", (2, groups, senders, strips * units * samples))
    return [
        sweep("rnn_spread", "clear_trade", trade.size, target, {}, {"trade": trade}),
        replace(
            common,
            file="rnn_spread",
            function=_named("run_spread", op),
            constants={**common.constants, "UNITS": units, "SAMPLES": samples},
            writes={
                **common.writes,
                "trade": trade,
                "kept": Tensor("kept", (strips * groups, THREADS, 2)),
            },
            blocks=strips * groups,
            shared_floats=4 * THREADS + warps * samples * (columns + 4),
            is_heavy=True,
            is_cooperative=True,
            owns=None,
        ),
    ]


def _stepwise(op: _Either, common: Kernel, target: Target) -> list[Kernel]:
    (batch, steps, wide), hidden = op.gates.shape, op.weight.shape[0]
    if isinstance(op, Rnn):
        state, sums = Tensor("state", (batch, hidden)), Tensor("sums", (batch, wide))
        product = linear.output_product(Linear(x=state, y=sums, weight=op.weight, bias=None))
    else:
        state, sums = Tensor("state", (batch, wide)), Tensor("sums", (batch, hidden))
        product = linear.input_gradient_product(
            LinearBackward(x=sums, dy=state, dx=sums, weight=op.weight, dweight=None, dbias=None)
        )
    partials, multiplying = product.partials(target), product.multiplying(target, stores=False)
    scratch = {"state": state, "carried": Tensor("carried", (batch, hidden)), "partials": partials}
    cells = replace(
        common,
        file="rnn_stepwise",
        function=_named("run_step", op),
        constants={**common.constants, "SPLITS": partials.shape[0]},
        writes={**common.writes, **scratch},
        blocks=target.blocks_for(batch * hidden),
        owns=None,
    )
    ticks = (replace(cells, numbers={"tick": tick}) for tick in range(steps))
    return [kernel for tick in ticks for kernel in (multiplying, tick)][1:]
