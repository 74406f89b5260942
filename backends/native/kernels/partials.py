"""Sums that each worker takes over its own rows, and that are then added up in a fixed order."""

from trainnet.backends.native.kernel import LINE, Kernel, Scratch, whole_lines
from trainnet.backends.native.vectors import Code, Cursor, Lanes, Variable, along


def gradient_partials(inputs: int, outputs: int) -> Scratch:
    """A worker's sums: the weight's gradient, then a row for the bias's."""
    return Scratch("partials", (inputs + 1) * outputs, each="worker")


def total_of(own: Cursor, size: int) -> Lanes:
    """The vector at this place in every worker's scratch of `size`, summed."""
    code, total = own.code, Variable(own.code.lanes(0))
    for worker in code.range(0, code.workers):
        total.value += own[(worker - code.worker) * whole_lines(size)]
    return total.value


def combining(inputs: int, outputs: int, has_bias: bool) -> Kernel:
    size, weights = gradient_partials(inputs, outputs).size, inputs * outputs

    def combine(code: Code, partials: Cursor, dweight: Cursor, dbias: Cursor) -> None:
        start, stop = code.share(weights, LINE)
        for own, total in along(stop - start, partials + start, dweight + start):
            total[0] = total_of(own, size)
        if has_bias:
            with code.when(code.worker.equals(0)):
                for own, total in along(outputs, partials + weights, dbias):
                    total[0] = total_of(own, size)

    return Kernel(combine)
