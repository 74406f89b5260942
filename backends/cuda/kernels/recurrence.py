"""Recurrent layers: whole sequences in one kernel when the weights fit a block's registers."""

from dataclasses import replace

from trainnet.backends.cuda.kernel import (
    WARP,
    Kernel,
    Kernels,
    Target,
    activation_constants,
    ceil_div,
    flags,
)
from trainnet.backends.cuda.kernels import linear
from trainnet.backends.cuda.product import Product
from trainnet.backends.ops import (
    Activation,
    Linear,
    LinearBackward,
    Recurrence,
    RecurrenceBackward,
    Tensor,
)
from trainnet.netcfg.geometry import Cell

_BLOCK_REGISTERS = 65_536
_THREAD_REGISTERS = 255
_OTHER_REGISTERS = 64  # that a thread needs beside its weights


def forward(op: Recurrence, target: Target) -> Kernels:
    (batch, _, wide), hidden = op.gates.shape, op.weight.shape[0]
    reads = {"lengths": op.lengths, "weight": op.weight, "bias": op.bias}
    writes = {"gates": op.gates, "previous": op.previous, "memory": op.memory, "y": op.y}
    whole = replace(_whole(op, op.y, "run_sequences", target), reads=reads, writes=writes)
    state, sums = Tensor("state", (batch, hidden)), Tensor("sums", (batch, wide))
    product = linear.output_product(Linear(x=state, y=sums, weight=op.weight, bias=None))
    return _either(whole, "run_step", state, product, op, target)


def backward(op: RecurrenceBackward, target: Target) -> Kernels:
    (batch, _, wide), hidden = op.gates.shape, op.weight.shape[0]
    names = ("lengths", "weight", "gates", "previous", "memory", "dy")
    whole = replace(
        _whole(op, op.dy, "run_sequences_backward", target),
        reads={name: getattr(op, name) for name in names},
        writes={"dgates": op.dgates, "dhidden": op.dhidden},
    )
    state, sums = Tensor("state", (batch, wide)), Tensor("sums", (batch, hidden))
    product = linear.input_gradient_product(
        LinearBackward(x=sums, dy=state, dx=sums, weight=op.weight, dweight=None, dbias=None)
    )
    return _either(whole, "run_step_backward", state, product, op, target)


def _whole(op: Recurrence | RecurrenceBackward, y: Tensor, function: str, target: Target) -> Kernel:
    (batch, steps, wide), hidden = op.gates.shape, op.weight.shape[0]
    threads = ceil_div(wide, WARP) * WARP
    plain = Activation(op.cell) if op.cell == "tanh" or op.cell == "relu" else None
    return Kernel(
        file="recurrence",
        function=function,
        constants={
            "BATCH": batch,
            "STEPS": steps,
            "HIDDEN": hidden,
            "GATES": op.gate_count,
            "DIRECTIONS": y.shape[2],
            "DIRECTION": op.direction,
            "IS_LAST": op.last,
            **flags(op.cell, Cell),
            **activation_constants(plain),
        },
        reads={},
        writes={},
        blocks=target.blocks_for(batch, 1),
        threads=threads,
        shared_floats=op.gate_count * (hidden + 3) + threads,
        parted="y",
        part=op.direction,
    )


def _either(
    whole: Kernel,
    function: str,
    state: Tensor,
    product: Product,
    op: Recurrence | RecurrenceBackward,
    target: Target,
) -> Kernels:
    """`whole` if it fits; else each step's `function`, with `product` of `state` between them."""
    (batch, steps, _), hidden = op.gates.shape, op.weight.shape[0]
    registers = hidden + _OTHER_REGISTERS
    if registers <= _THREAD_REGISTERS and registers * whole.threads <= _BLOCK_REGISTERS:
        yield whole
        return
    partials = product.partials(target)
    scratch = {"state": state, "carried": Tensor("carried", (batch, hidden)), "partials": partials}
    cells = Kernel(
        file=whole.file,
        function=function,
        constants={**whole.constants, "SPLITS": partials.shape[0]},
        reads=whole.reads,
        writes={**whole.writes, **scratch},
        blocks=target.blocks_for(batch * hidden),
        parted=whole.parted,
        part=whole.part,
    )
    multiplying = product.multiplying(target, stores=False)
    for tick in range(steps):
        if tick:
            yield multiplying
        yield replace(cells, numbers={"tick": tick})
