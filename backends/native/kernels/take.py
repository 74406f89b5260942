"""Reading a table's rows by their numbers, and the sums that are its gradient."""

from trainnet.backends.generic_ops import ScatterAdd, Take
from trainnet.backends.native.kernel import Kernel, Parts
from trainnet.backends.native.vectors import Code, Cursor, Index, along, copy, where, zero


def _row_number(numbers: Cursor, at: Index, count: int) -> Index:
    """Return `numbers[at]`, or -1 if it is outside a table of `count` rows."""
    number = numbers.broadcast(at)
    return where((number > -1) & (number < count), number, -1).to_int().first()


def take(op: Take) -> Parts:
    """Copy a row of the table for each number. A worker takes a range of the numbers."""
    count, width = op.table.shape

    def kernel(code: Code, table: Cursor, numbers: Cursor, y: Cursor) -> None:
        for at in code.range(*code.partition(op.numbers.size)):
            row = _row_number(numbers, at, count)
            with code.when(row < 0):
                zero(width, y + at * width)
            with code.when(row > -1):
                copy(width, table + row * width, y + at * width)

    yield Kernel(kernel)


def scatter_add(op: ScatterAdd) -> Parts:
    """Sum the rows of x by their numbers.

    A worker takes a range of the table's rows. It goes through all the numbers in order, and adds
    the rows of x that fall in its range.
    """
    count, width = op.table.shape

    def kernel(code: Code, x: Cursor, numbers: Cursor, table: Cursor) -> None:
        start, stop = code.partition(count)
        zero((stop - start) * width, table + start * width)
        for at in code.range(0, op.numbers.size):
            row = _row_number(numbers, at, count)
            with code.when((row > start - 1) & (row < stop)):
                for source, total in along(width, x + at * width, table + row * width):
                    total[0] += source[0]

    yield Kernel(kernel)
