"""Weight gradients that each worker sums over its own rows, and that are then added up."""

from collections.abc import Callable

from trainnet.backends.native.kernel import LINE, Kernel, Pointer, add_to, copy, round_up, share
from trainnet.backends.native.vectors import Cursor, Index, Variable, elementwise


def partial_size(inputs: int, outputs: int) -> int:
    """A worker's sums: the weight's gradient, then a row for the bias's."""
    return round_up((inputs + 1) * outputs, LINE)


def column_adder(columns: int) -> Callable[[Pointer, int, Pointer], None]:
    """`add(matrix, rows, sums)` adds each column's total to `sums`."""

    def add(matrix: Cursor, rows: Index, sums: Cursor) -> None:
        total = Variable(matrix.code.lanes(0))
        for row in matrix.code.range(0, rows):
            total.value += matrix[row * columns]
        sums[0] += total.value

    return elementwise(add, columns)


def combining(inputs: int, outputs: int, has_bias: bool) -> Kernel:
    size, weights = partial_size(inputs, outputs), inputs * outputs

    def combine(
        worker: int, workers: int, partials: Pointer, dweight: Pointer, dbias: Pointer
    ) -> None:
        start, stop = share(weights, LINE, worker, workers)
        copy(stop - start, partials + start, dweight + start)
        for other in range(1, workers):
            add_to(stop - start, partials + (other * size + start), dweight + start)
        if has_bias and worker == 0:
            copy(outputs, partials + weights, dbias)
            for other in range(1, workers):
                add_to(outputs, partials + (other * size + weights), dbias)

    return Kernel(combine)
