"""The least that a step could take on this processor, measured beside the real thing.

There are two floors, and the higher one counts. `multiplies` runs as many multiply-adds as the
step's products need after Winograd and pooling's sparsity, on registers alone. `memory` reads and
writes each byte of the step's tensors once.
"""

from dataclasses import dataclass

import numpy as np

from trainnet.backends import ops
from trainnet.backends.native import costs, fusion, kernels
from trainnet.backends.native.backend import NativeBackend
from trainnet.backends.native.kernel import Kernel
from trainnet.backends.native.vectors import LANES, Variable
from trainnet.network.shorthands import spelled_out

CHAINS = 12  # independent sums, enough to hide a multiply's latency


@dataclass(frozen=True, kw_only=True, eq=False)
class Multiply(ops.Op):
    count: int
    x: ops.Tensor

    @property
    def multiplies(self):
        return self.count


def multiply(op):
    def kernel(code, x):
        factor = x[0]
        sums = [Variable(x[chain]) for chain in range(CHAINS)]
        for _ in code.range(*code.partition(op.count // (CHAINS * LANES))):
            for total in sums:
                total.value = total.value * factor + factor
        x[0] = sum((total.value for total in sums), factor)

    yield Kernel(kernel)


def needed_multiplies(op):
    if isinstance(op, ops.Convolution | ops.ConvolutionBackward) and costs.suits_winograd(op):
        direct = op.window.output_positions * op.window.taps
        return op.multiplies * costs.winograd_multiplies(op.window) // direct
    return op.multiplies


def touching(size):
    """Return an op that only reads and writes `size` values."""
    x = ops.Tensor("x", (size,))
    return spelled_out(ops.Activate(activation=ops.Activation("relu"), x=x, y=x))


def values_in_a_step(plan):
    """Count the values of a plan's tensors, but for the tables that the host reads and writes."""
    host_side = {tensor.name for tensor in (plan.gather.order, plan.schedule, plan.results)}
    return sum(block.size for block in plan.blocks if block.members[0][0].name not in host_side)


class EveryThread(NativeBackend):
    def workers_for(self, ops):
        return self.threads


def build(plan, threads, variant):
    """Return a function that runs the floor's steps, on as many threads as trainnet would use."""
    backend = EveryThread(NativeBackend(threads).workers_for(plan.ops))
    if "multiplies" in variant:
        kernels.FUSED_BUILDERS[Multiply] = multiply
        x = ops.Tensor("x", (CHAINS + LANES,))
        op = Multiply(count=sum(map(needed_multiplies, fusion.fuse(plan.ops))), x=x)
    else:
        x = ops.Tensor("x", (values_in_a_step(plan),))
        op = touching(x.size)
    buffer = backend.allocate(x.size)
    backend.write(buffer, np.zeros(x.size))
    return backend.compile([op], {"x": buffer}).run
