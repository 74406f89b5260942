"""Many matrix products of one shape, on the tiles of the single product."""

from dataclasses import replace
from math import gcd

from trainnet.backends.cuda.kernel import Function, Kernels, Target, vector_width
from trainnet.backends.cuda.kernels.maps import offset_source
from trainnet.backends.cuda.product import Product
from trainnet.backends.cuda.tiling import Sizes
from trainnet.backends.generic_ops import BatchedProduct, is_row_major
from trainnet.backends.views import View


def _alignment(view: View) -> int:
    """Return a number that divides the length and the start of each run of neighbouring values."""
    view = view if is_row_major(view) else view.transposed()
    return gcd(view.shape[-1], view.offset, *view.strides[:-1])


def batched_product(op: BatchedProduct, target: Target) -> Kernels:
    views = {"a": op.a, "b": op.b, "c": op.c}
    sizes = Sizes(
        rows=op.c.shape[-2],
        columns=op.c.shape[-1],
        depth=op.a.shape[-1],
        a_vector=vector_width(_alignment(op.a)),
        b_vector=vector_width(_alignment(op.b)),
        a_along_depth=is_row_major(op.a),
        b_along_depth=not is_row_major(op.b),
        may_split=False,
    )
    strides = {}
    moves = []
    for name, view in views.items():
        strides[f"{name.upper()}_ROW_STRIDE"] = view.strides[-2]
        strides[f"{name.upper()}_COLUMN_STRIDE"] = view.strides[-1]
        axes = list(zip(view.shape[:-2], view.strides[:-2], strict=True))
        moves.append(f"op.{name} += {view.offset}u + {offset_source('matrix', axes)};")
    product = Product(
        file="batched_product",
        problem="StridedMatrices",
        sizes=sizes,
        constants={
            **strides,
            "A_ALONG_DEPTH": sizes.a_along_depth,
            "B_ALONG_DEPTH": sizes.b_along_depth,
            "MATRICES": op.matrices,
            "move_to": Function(
                "template <class Op> static void", "Op& op, unsigned matrix", tuple(moves)
            ),
        },
        operands={"a": op.a.tensor, "b": op.b.tensor},
        reads={},
        writes={"c": op.c.tensor},
        inner_size=_alignment(op.c),
    )
    # The tiles are chosen for one matrix's part of the device.
    part = replace(target, multiprocessors=max(target.multiprocessors // op.matrices, 1))
    kernel = product.multiply_kernel(part, stores=True)
    yield replace(
        kernel,
        function="batched_product",
        constants={**kernel.constants, "TILES": kernel.blocks},
        blocks=kernel.blocks * op.matrices,
        divided_pointer="c",
        part=-1 if op.c.is_whole else op.c.offset,
    )
