"""Decides where a program's 16-bit values lie.

Each large product asks for 16-bit copies of its operands. A copy is made once, and serves both
passes. Under `bfloat16` most need not be made at all, because the tensor itself is stored in that
type. That takes the consent of every kernel that touches it, so an op that knows nothing of halves
always gets float32.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from trainnet.backends.cuda.kernel import Kernel, Target
from trainnet.backends.interface import Buffer
from trainnet.backends.ops import DATA_LAYER, Op, Tensor

KernelLists = dict[Op, list[Kernel]]


@dataclass
class Halves:
    """A program's kernels without the needless copies, and the memory of the rest."""

    kernels: KernelLists = field(default_factory=dict)
    retyped: dict[str, Buffer] = field(default_factory=dict)  # the plan's buffers, as bfloat16
    memory: dict[str, Tensor] = field(default_factory=dict)  # to allocate, by the copy's name


def plan_halves(kernels: KernelLists, buffers: Mapping[str, Buffer], target: Target) -> Halves:
    every_kernel = [kernel for own in kernels.values() for kernel in own]
    halves = Halves()
    if target.half == "bfloat16":
        for name in _stored_as_bfloat16(every_kernel) & _private(kernels, buffers):
            halves.retyped[name] = replace(buffers[name], dtype="bfloat16")
    made: dict[str, list[Mapping[str, Tensor | None]]] = defaultdict(list)  # by the source's name
    for op, own in kernels.items():
        halves.kernels[op] = []
        for kernel in own:
            if source := kernel.copied:
                copy = kernel.writes.get("copy")
                if copy and copy.size == source.size and source.name in halves.retyped:
                    halves.retyped[copy.name] = halves.retyped[source.name]
                    continue
                if kernel.writes in made[source.name]:
                    continue
                made[source.name].append(kernel.writes)
            for tensor in filter(None, kernel.writes.values()):
                made.pop(tensor.name, None)
            halves.kernels[op].append(kernel)
    halves.memory = _shared_memory(halves.kernels)
    return halves


def _private(ops: Iterable[Op], buffers: Mapping[str, Buffer]) -> set[str]:
    """Return the tensors that are no part of another, nor of a batch (which is made early)."""
    spans = sorted({(one.address, one.address + one.nbytes) for one in buffers.values()})
    overlapping: set[tuple[int, int]] = set()
    furthest = 0, 0
    for span in spans:
        if span[0] < furthest[1]:
            overlapping |= {span, furthest}
        if span[1] > furthest[1]:
            furthest = span
    batch = {t.name for op in ops if op.layer == DATA_LAYER for t in op.tensors().values()}
    return {
        name
        for name, one in buffers.items()
        if one.dtype == "float32" and (one.address, one.address + one.nbytes) not in overlapping
    } - batch


def _stored_as_bfloat16(kernels: Iterable[Kernel]) -> set[str]:
    """Return the tensors that the program both writes and reads, which some kernel wants in
    bfloat16 and every other takes."""
    read: set[str] = set()
    written: set[str] = set()
    wanted: set[str] = set()
    refused: set[str] = set()
    for kernel in kernels:
        for pointers, names in ((kernel.reads, read), (kernel.writes, written)):
            for pointer, tensor in pointers.items():
                if not tensor:
                    continue
                names.add(tensor.name)
                if pointer in kernel.wants_bfloat16:
                    wanted.add(tensor.name)
                elif pointer not in kernel.takes_bfloat16:
                    refused.add(tensor.name)
    return (read & written & wanted) - refused


def _shared_memory(kernels: KernelLists) -> dict[str, Tensor]:
    """Give each copy a tensor to lie in. One takes over from another of its size that no op has
    needed for a while, so that neighbouring ops need not wait for each other."""
    last_use = {
        tensor.name: number
        for number, own in enumerate(kernels.values())
        for kernel in own
        for tensor in filter(None, kernel.reads.values())
    }
    memory: dict[str, Tensor] = {}
    busy_until: dict[Tensor, int] = {}
    for number, own in enumerate(kernels.values()):
        copies = (t for kernel in own if kernel.copied for t in kernel.writes.values() if t)
        for copy in copies:
            if copy.name not in memory:
                spares = (
                    spare
                    for spare, last in busy_until.items()
                    if last < number - 1 and (spare.size, spare.dtype) == (copy.size, copy.dtype)
                )
                memory[copy.name] = next(spares, copy)
                busy_until[memory[copy.name]] = last_use[copy.name]
    return memory
