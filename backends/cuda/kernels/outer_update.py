"""The update of a linear layer's weight from a few rows, without a product's tiles."""

from trainnet.backends.cuda.kernel import THREADS, WARP, Kernel, Target
from trainnet.backends.cuda.product import Product
from trainnet.common.arithmetic import ceil_div

_MOST_ROWS = 16
_PACKS = 22  # of dy, weights and their state, in a thread's registers at once


def kernels(product: Product, target: Target) -> list[Kernel]:
    """Return kernels that replace the weight gradient's product, or none if they would not pay."""
    inputs, outputs, rows = product.sizes.rows, product.sizes.columns, product.sizes.depth
    state = {name: product.writes[name] for name in ("weight", "first", "second", "average")}
    if not state["weight"] or rows > _MOST_ROWS or outputs % 4 or outputs <= WARP:
        return []
    across = min(1 << (outputs // 4 - 1).bit_length(), THREADS // 2)
    down = THREADS // across
    strips = ceil_div(outputs, 4 * across)
    most = (_PACKS - rows) // sum(map(bool, state.values()))
    each = min(ceil_div(inputs * strips, down * target.multiprocessors), most)
    updating = Kernel(
        file="outer_update",
        function="outer_update",
        constants={**product.all_constants, "ACROSS": across, "EACH": each},
        reads={**product.reads, **product.operands},
        writes=state,
        blocks=ceil_div(inputs, down * each) * strips,
        shared_floats=down * each * 4 * ceil_div(rows, 4),
    )
    return [updating, *product.column_sums(product.operands["dy"], target)]
