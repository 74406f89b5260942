"""A recurrent layer as a product and a kernel of cells for each step, which suits any width."""

from dataclasses import replace

from trainnet.backends.cuda.kernel import CHUNK, THREADS, Kernel, Target, vector_width
from trainnet.backends.cuda.kernels import linear
from trainnet.backends.cuda.kernels.half_copy import HalfCopy
from trainnet.backends.cuda.kernels.half_product import HalfLayer
from trainnet.backends.cuda.kernels.rnn_cells import ACTIVATIONS, RnnPass, named
from trainnet.backends.ops import Linear, LinearBackward, Rnn, Tensor


def kernels(op: RnnPass, common: Kernel, target: Target) -> list[Kernel]:
    steps = op.gates.shape[1]
    state = state_of(op, target)
    multiply = _product(op, state, target)
    partials = multiply.writes["partials"]
    assert partials
    cells = cells_kernel(op, common, partials, target)
    needs_copy = state.dtype == target.half and steps > 1
    found = list(HalfCopy(op.weight, target).kernels()) if needs_copy else []
    for iteration in range(steps):
        if iteration > 0:  # the first state is zero
            found.append(multiply)
        found.append(replace(cells, numbers={"iteration": iteration}))
    return found


def state_of(op: RnnPass, target: Target) -> Tensor:
    """Return what each step multiplies by the weight: h, or backward the gates' gradients."""
    batch, _, gate_columns = op.gates.shape
    hidden = op.weight.shape[0]
    # Unscaled, float16 has the range only for a state that lies between -1 and 1.
    has_range = target.half == "bfloat16" or (isinstance(op, Rnn) and op.cell != "relu")
    half = target.half if has_range and hidden % CHUNK == 0 else None
    width = hidden if isinstance(op, Rnn) else gate_columns
    return Tensor("state", (batch, width), half or "float32")


def cells_kernel(op: RnnPass, common: Kernel, partials: Tensor, target: Target) -> Kernel:
    """Describe one step's cells, in the narrowest packs that let a block on each multiprocessor
    take them all at once."""
    batch = op.gates.shape[0]
    hidden = op.weight.shape[0]
    vector = vector_width(hidden)
    while vector > 1 and batch * hidden <= vector // 2 * THREADS * target.multiprocessors:
        vector //= 2
    scratch = {
        "state": state_of(op, target),
        "carried": Tensor("carried", (batch, hidden)),
        "partials": partials,
    }
    return replace(
        common,
        file="rnn_stepwise",
        function=named("run_step", op),
        constants={**common.constants, "SPLITS": partials.shape[0], "VECTOR": vector},
        writes={**common.writes, **scratch},
        blocks=target.blocks_for(batch * hidden // vector),
        partition=None,
        takes_bfloat16=ACTIVATIONS,
    )


def _product(op: RnnPass, state: Tensor, target: Target) -> Kernel:
    """Return the kernel that multiplies `state` by the weight, into `partials`."""
    batch = op.gates.shape[0]
    hidden, gate_columns = op.weight.shape
    in_halves = state.dtype == target.half
    if isinstance(op, Rnn):
        sums = Tensor("sums", (batch, gate_columns))
        layer = Linear(x=state, y=sums, weight=op.weight, bias=None)
        product = linear.output_product(layer)
        if in_halves:
            return HalfLayer(layer, target).output_part(product).multiply_kernel(stores=False)
    else:
        sums = Tensor("sums", (batch, hidden))
        back = LinearBackward(x=sums, dy=state, dx=sums, weight=op.weight, dweight=None, dbias=None)
        product = linear.input_gradient_product(back)
        if in_halves:
            (part,) = HalfLayer(back, target).input_gradient_parts(product, state)
            return part.multiply_kernel(stores=False)
    return product.multiply_kernel(target, stores=False)
