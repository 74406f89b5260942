"""Many matrix products of one shape."""

from dataclasses import replace

from trainnet.backends.generic_ops import BatchedProduct, is_row_major
from trainnet.backends.native.kernel import Kernel, Parts, Scratch
from trainnet.backends.native.product import Product, offset_of
from trainnet.backends.native.vectors import Code, Cursor, Index
from trainnet.backends.views import View


def _matrix(cursor: Cursor, view: View, number: Index) -> Cursor:
    axes = tuple(zip(view.shape[:-2], view.strides[:-2], strict=True))
    return cursor + (offset_of(number, axes) + view.offset)


def batched_product(op: BatchedProduct) -> Parts:
    """Compute each c = a @ b. A worker takes a range of the matrices.

    It packs each b into panels first, unless b's rows are no wider than one panel.
    """
    rows, depth = op.a.shape[-2:]
    columns = op.c.shape[-1]
    product = Product(
        a_rows=((rows, op.a.strides[-2]),),
        a_depth=((depth, op.a.strides[-1]),),
        columns=columns,
        c_rows=((rows, op.c.strides[-2]),),
    )
    panels = product.panels
    if is_row_major(op.b) and panels.count == 1:
        product = replace(product, b_stride=op.b.strides[-2])

    def kernel(code: Code, a: Cursor, b: Cursor, c: Cursor, packed: Cursor) -> None:
        for number in code.range(*code.partition(op.matrices)):
            right = _matrix(b, op.b, number)
            if not is_row_major(op.b):
                panels.pack_transposed(right, op.b.strides[-1], packed, depth, code.index(columns))
            elif not product.b_stride:
                panels.pack(right, op.b.strides[-2], packed, depth, columns)
            right = right if product.b_stride else packed
            product(_matrix(a, op.a, number), right, _matrix(c, op.c, number))

    yield Scratch("packed", panels.size, scope="thread")
    yield Kernel(kernel, max_workers=op.matrices)
