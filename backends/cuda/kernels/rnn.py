"""Recurrent layers, in the first of five ways that suits their width and the device."""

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
    flags,
    grid_stride,
    vector_width,
)
from trainnet.backends.cuda.kernels import linear, rnn_resident, rnn_stepwise
from trainnet.backends.cuda.kernels.rnn_cells import ACTIVATIONS, RnnPass, named
from trainnet.backends.ops import Activation, Linear, Rnn, RnnBackward, Tensor
from trainnet.common.arithmetic import ceil_div
from trainnet.netcfg.geometry import Cell

_MOST_KEPT = 192  # weights in a thread's registers, of which there are 255
_MOST_FRAGMENTS = 128  # registers of a thread that hold weights for tensor cores
_MOST_EXCHANGED = 12_288  # values that a block receives at a step; more take longer than a barrier
_LONG_STEPS = 20
_GROUP_SAMPLES = 8
LEAST_GROUPED_CELLS = 128  # for each multiprocessor
_PREFETCH_FLOATS = 4096  # that are copied ahead at a time
_ITEMS = ((8, 8), (16, 8), (8, 16), (16, 16), (8, 32))  # units and samples, the quickest first


def forward(op: Rnn, target: Target, projection: Linear | None = None) -> Kernels:
    reads = {"lengths": op.lengths, "weight": op.weight, "bias": op.bias}
    writes = {"gates": op.gates, "previous": op.previous, "memory": op.memory, "y": op.y}
    first, *others = _kernels(op, op.y, reads, writes, target)
    if projection:
        batch, steps, _ = op.gates.shape
        product = replace(linear.output_product(projection), inner_size=1)
        yield Kernel(
            file=product.file,
            function="project_samples",
            constants={**product.all_constants, "STEPS": steps},
            reads={**product.operands, **product.reads},
            writes=product.writes,
            blocks=target.blocks_for(batch, 1),
            is_long=first.is_long,  # a chain is rated by its first kernel
            partition=first.partition,
        )
    yield from (first, *others)


def backward(op: RnnBackward, target: Target) -> Kernels:
    names = ("lengths", "weight", "gates", "previous", "memory", "dy")
    reads = {name: getattr(op, name) for name in names}
    return _kernels(op, op.dy, reads, {"dgates": op.dgates, "dhidden": op.dhidden}, target)


def _kernels(op: RnnPass, y: Tensor, reads: Pointers, writes: Pointers, target: Target) -> Kernels:
    batch, steps, _ = op.gates.shape
    directions = y.shape[2]
    activation = Activation(op.cell) if op.cell == "tanh" or op.cell == "relu" else None
    common = Kernel(
        file="rnn",
        function=named("run_sequences", op),
        constants={
            "BATCH": batch,
            "STEPS": steps,
            "HIDDEN": op.weight.shape[0],
            "GATES": op.gate_count,
            "DIRECTIONS": directions,
            "DIRECTION": op.direction,
            "IS_LAST": op.last,
            **flags(op.cell, Cell),
            **activation_constants(activation),
        },
        reads=reads,
        writes=writes,
        blocks=target.blocks_for(batch, 1),
        partition=Rows(batch, branch=0 if directions == 1 else 1 + op.direction),
        divided_pointer="y",
        part=op.direction,
    )
    yield from (
        _grouped(op, common, target)
        or _persistent(op, common, target)
        or _cooperative(op, common, target)
        or rnn_resident.kernels(op, common, target)
        or rnn_stepwise.kernels(op, common, target)
    )


def _grouped(op: RnnPass, common: Kernel, target: Target) -> list[Kernel]:
    """Return the kernel with a block for each group of samples, or none unless it may round to
    bfloat16, the weight fits a block, and a block for each sample would take several turns."""
    batch = op.gates.shape[0]
    hidden, gate_columns = op.weight.shape
    fits = hidden <= 16 * THREADS // WARP and hidden % 2 == 0
    is_busy = batch * hidden > LEAST_GROUPED_CELLS * target.multiprocessors
    if target.half != "bfloat16" or not fits or not is_busy:
        return []
    depth = hidden if isinstance(op, Rnn) else gate_columns
    return [
        replace(
            common,
            file="rnn_grouped",
            function=named("run_groups", op),
            blocks=target.blocks_for(batch, _GROUP_SAMPLES),
            shared_floats=_GROUP_SAMPLES * (64 * ceil_div(depth, 64) + 32) + 64,
            needs_many_registers=op.weight.shape[0] > 32,
            partition=None,
            launch_group="recurrent",
            wants_bfloat16=ACTIVATIONS,
        )
    ]


def _persistent(op: RnnPass, common: Kernel, target: Target) -> list[Kernel]:
    """Return the kernel with a block for each sample, or none if the weight does not fit a
    block."""
    hidden, gate_columns = op.weight.shape
    steps = op.gates.shape[1]
    if hidden <= 8:
        lanes = 1
    elif hidden <= 16:
        lanes = 2
    else:
        lanes = 4
    while lanes > 1 and lanes * hidden > THREADS:
        lanes //= 2
    record = gate_columns  # floats that a step reads
    if isinstance(op, Rnn):
        rows = op.gate_count
        depth = hidden
        slices = lanes
    else:
        rows = 4
        depth = gate_columns
        slices = 4 * lanes
        record += hidden  # dy
        if op.memory:
            record += hidden
        if op.cell == "gru":
            record += hidden  # the previous state
    packs = ceil_div(depth, 4 * slices)
    kept = min(packs, _MOST_KEPT // (4 * rows))
    prefetch_steps = min(steps, max(_PREFETCH_FLOATS // record, 2))
    shared_floats = (packs - kept) * rows * 4 * THREADS + 2 * (
        4 * slices * packs + prefetch_steps * record
    )
    if hidden > THREADS or 4 * shared_floats > target.shared_bytes:
        return []
    sizes = {
        "LANES": lanes,
        "KEPT": kept,
        "PREFETCH_STEPS": prefetch_steps,
        "VECTOR": vector_width(hidden),
    }
    return [
        replace(
            common,
            constants={**common.constants, **sizes},
            shared_floats=shared_floats,
            is_long=steps > _LONG_STEPS and 2 * common.blocks <= target.multiprocessors,
            needs_many_registers=4 * rows * kept > _MOST_KEPT // 3,
            prefetched=("weight", "bias") if isinstance(op, Rnn) else (),
        )
    ]


def _cooperative(op: RnnPass, common: Kernel, target: Target) -> list[Kernel]:
    """Return the kernels that divide the weight among blocks that all run at once, or none if the
    device lacks TF32 or the room, or the blocks would exchange too much."""
    batch = op.gates.shape[0]
    hidden = op.weight.shape[0]
    warps = THREADS // WARP
    for units, samples in _ITEMS:
        strips, groups = ceil_div(hidden, units), ceil_div(batch, samples)
        columns = 16 * ceil_div(op.gate_count * units, 16)
        weights = ceil_div(hidden, 16 * warps) * columns // 2
        if (
            target.use_tf32
            and strips * groups <= target.multiprocessors
            and weights <= _MOST_FRAGMENTS
            and samples * hidden <= _MOST_EXCHANGED
        ):
            break
    else:
        return []
    senders = strips if isinstance(op, RnnBackward) else 1
    exchange = Tensor("exchange", (2, groups, senders, strips * units * samples))
    return [
        grid_stride(
            "rnn_cooperative", "clear_exchange", exchange.size, target, {}, {"exchange": exchange}
        ),
        replace(
            common,
            file="rnn_cooperative",
            function=named("run_cooperative", op),
            constants={**common.constants, "UNITS": units, "SAMPLES": samples},
            writes={
                **common.writes,
                "exchange": exchange,
                "carried": Tensor("carried", (strips * groups, THREADS, 2)),
            },
            blocks=strips * groups,
            shared_floats=4 * THREADS + warps * samples * (columns + 4),
            needs_many_registers=True,
            is_cooperative=True,
            partition=None,
        ),
    ]
