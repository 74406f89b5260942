"""The way back through a linear layer of few rows, in one pass over its weight."""

from trainnet.backends.cuda.kernel import THREADS, WARP, Kernel, Target, ceil_div
from trainnet.backends.cuda.product import Product

_MOST_BANDS = 3
_MOST_ROWS = 16
_LOADED_PACKS = 12  # of weights and their state, in each thread's registers at once


def kernels(of_input: Product, of_weight: Product, target: Target) -> list[Kernel]:
    """What stands for the layer's two products, or nothing where that does not pay."""
    rows, inputs, outputs = of_input.sizes.rows, of_input.sizes.columns, of_input.sizes.depth
    state = {name: of_weight.writes[name] for name in ("weight", "first", "second", "average")}
    fills_device = inputs >= 4 * target.multiprocessors and outputs > WARP
    suits = target.use_tf32 and rows <= _MOST_ROWS and outputs % 4 == 0
    if not (suits and fills_device and state["weight"]):
        return []
    copies, warps = sum(map(bool, state.values())), THREADS // WARP
    most_bands = min(
        THREADS * of_input.c_vector // (8 * rows), _MOST_BANDS
    )  # a thread a pack of dx
    bands = min(ceil_div(inputs, 8 * target.multiprocessors), most_bands)
    group = min(_LOADED_PACKS // (bands * copies), ceil_div(outputs, 16 * warps), 4)
    streaming = Kernel(
        file="streamed_linear",
        function="stream_backward",
        constants={**of_weight.constants, **of_input.all_constants, "BANDS": bands, "GROUP": group},
        reads={**of_input.reads, **of_weight.reads, **of_weight.operands},
        writes={**of_input.writes, **state},
        is_heavy=True,
        blocks=ceil_div(inputs, 8 * bands),
        shared_floats=warps * _MOST_ROWS * (16 * ceil_div(bands, 2) + 4),
    )
    return [streaming, *of_weight.column_sums(of_weight.operands["dy"], target)]
