"""The least that a step could take on this GPU, measured beside the real thing.

There are three floors, and the highest counts. `multiplies` is the step's fraction of one large
product in cuBLAS. `memory` reads and writes each byte of the step's tensors once. `chain` is what
cannot overlap: for each weighted layer a launch of next to nothing each way, one for the loss, and
each recurrent layer's steps, with a single unit.
"""

from dataclasses import replace

import numpy as np

from benchmarks.floors import touching, values_in_a_step
from trainnet.backends import ops
from trainnet.models.devices import open_backend

SIDE = 4096


def multiplies(plan, precision):
    import torch

    torch.backends.cuda.matmul.allow_tf32 = precision == "auto"
    a, b = torch.randn(2, SIDE, SIDE, device="cuda")

    def run(calls):
        for _ in range(calls):
            a @ b
        torch.cuda.synchronize()

    run.steps_per_call = SIDE**3 / sum(op.multiplies for op in plan.ops)
    return run


def narrowed(op):
    """Return a recurrent op cut down to one sample, and one unit with no gates."""
    steps = op.gates.shape[1]
    names = ("weight", "bias", "gates", "previous", "y", "dy", "dgates")
    shapes = {"weight": (1, 1), "y": (1, steps, 1, 1), "dy": (1, steps, 1, 1)}
    own = {n: ops.Tensor(n, shapes.get(n, (1, steps, 1))) for n in names if hasattr(op, n)}
    own |= {name: None for name in ("memory", "dhidden") if hasattr(op, name)}
    return replace(op, cell="relu", lengths=ops.Tensor("lengths", (1,), "int32"), **own)


def chain(plan):
    weighted = ops.Linear | ops.Convolution | ops.BatchNorm
    layers = {op.layer for op in plan.ops if isinstance(op, weighted)}
    recurrent = [op for op in plan.ops if isinstance(op, ops.RnnOp) and not op.direction]
    return [touching(4)] * (2 * len(layers) + 1) + list(map(narrowed, recurrent))


def memory(plan):
    return [touching(values_in_a_step(plan) // 4 * 4)]


def build(plan, precision, variant):
    """Return a function that runs the floor's steps."""
    if "multiplies" in variant:
        return multiplies(plan, precision)
    backend = open_backend("cuda")
    floor_ops = chain(plan) if "chain" in variant else memory(plan)
    programs = []  # one for each op, so that none are fused
    for op in floor_ops:
        steps = op.gates.shape[1] if isinstance(op, ops.RnnOp) else 0
        buffers = {}
        for tensor in op.tensors().values():
            value = steps if tensor.name == "lengths" else 0.1
            buffers[tensor.name] = backend.upload(np.full(tensor.size, value, tensor.dtype))
        programs.append(backend.compile([op], buffers))

    def run(calls):
        for program in programs:
            program.run(calls * run.steps_per_call)

    run.steps_per_call = 256 if "chain" in variant else 1
    return run
