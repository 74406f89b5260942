"""Sums that each worker takes over its own rows, and that are then added up in a fixed order."""

from trainnet.backends.native.kernel import LINE, Kernel, Scratch, whole_lines
from trainnet.backends.native.vectors import Code, Cursor, Lanes, Variable, along


def gradient_partials(inputs: int, outputs: int) -> Scratch:
    """Return scratch of [inputs + 1, outputs] for each worker: dweight, then a row for dbias."""
    return Scratch("partials", (inputs + 1) * outputs, scope="worker")


def sum_partials(own: Cursor, size: int) -> Lanes:
    """Sum the vector at this place over every worker's scratch of `size`."""
    code = own.code
    total = Variable(own.code.lanes(0))
    for worker in code.range(0, code.workers):
        total.value += own[(worker - code.worker) * whole_lines(size)]
    return total.value


def reduction_kernel(inputs: int, outputs: int, has_bias: bool) -> Kernel:
    """Return a kernel that adds up the workers' `gradient_partials`.

    A worker takes a range of whole cache lines of dweight. Worker 0 also takes dbias.
    """
    size = gradient_partials(inputs, outputs).size
    weights = inputs * outputs

    def reduce(code: Code, partials: Cursor, dweight: Cursor, dbias: Cursor) -> None:
        start, stop = code.partition(weights, LINE)
        for own, total in along(stop - start, partials + start, dweight + start):
            total[0] = sum_partials(own, size)
        if has_bias:
            with code.when(code.worker.equals(0)):
                for own, total in along(outputs, partials + weights, dbias):
                    total[0] = sum_partials(own, size)

    return Kernel(reduce)
