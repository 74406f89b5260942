"""A launch: the kernels in it, its arguments and its source."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import accumulate

from trainnet.backends import hashing
from trainnet.backends.cuda.kernel import THREADS, Constants, Function, Kernel, Packs, Target
from trainnet.backends.interface import Buffer
from trainnet.backends.ops import Clock, Control
from trainnet.common.arithmetic import ceil_div

ENTRY = "run_kernels"  # the one global function of a launch's source
_SECTOR_BYTES = 32  # what a cache fetches together
_MOST_SECTORS = 1024  # that are prefetched of one tensor
_SURE_FLOATS = 12_288  # of shared memory, on any card
_RESERVED_BYTES = 1024  # of shared memory, that the driver adds to each block's
_C_TYPES = {
    "uint8": "unsigned char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "float16": "Half<false>",
    "bfloat16": "Half<true>",
    "float32": "float",
    "float64": "double",
}


@dataclass(frozen=True)
class BoundKernel:
    """A kernel, and the buffers that its tensors lie in."""

    kernel: Kernel
    buffers: Mapping[str, Buffer]  # by tensor name
    makes_batch: bool = False  # so it runs during the step before

    def using(self, buffers: Mapping[str, Buffer]) -> "BoundKernel":
        return replace(self, buffers={**self.buffers, **buffers})

    def pointers(self) -> Iterator[tuple[str, Buffer | None, bool]]:
        """Yield each pointer's name and buffer, and whether it is written."""
        for group, is_written in ((self.kernel.reads, False), (self.kernel.writes, True)):
            for name, tensor in group.items():
                yield name, self.buffers[tensor.name] if tensor else None, is_written


Chain = tuple[BoundKernel, ...]  # run in turn by the same blocks


@dataclass(frozen=True)
class Launch:
    """One launch. Its chains are independent, and have a range of blocks each."""

    chains: tuple[Chain, ...]

    @property
    def members(self) -> list[BoundKernel]:
        return [member for chain in self.chains for member in chain]

    @property
    def is_cooperative(self) -> bool:
        return any(member.kernel.is_cooperative for member in self.members)

    @property
    def resident_blocks(self) -> int:
        """Count the blocks that a multiprocessor's registers are sure to hold at once."""
        return 1 if any(member.kernel.needs_many_registers for member in self.members) else 2

    @property
    def ends(self) -> list[int]:
        return list(accumulate(chain[0].kernel.blocks for chain in self.chains))

    @cached_property
    def blocks(self) -> int:
        return self.ends[-1]

    @property
    def shared_bytes(self) -> int:
        return 4 * max(_prefetches(chain)[1] for chain in self.chains)

    def shared_percent(self, target: Target) -> int:
        """Choose the carveout: the percentage of L1 to use as shared memory. The driver's own
        choice, -1, makes room for more blocks than a small launch has."""
        together = ceil_div(self.blocks, target.multiprocessors)
        if together > self.resident_blocks:
            return -1
        needed = together * (self.shared_bytes + _RESERVED_BYTES)
        percent = ceil_div(100 * needed, target.shared_bytes + _RESERVED_BYTES)
        return min(max(percent, 50), 100)  # less than half slowed some networks on an H100

    def without_gathering(self) -> "Launch":
        """Return a launch with the same source, in which what makes a batch has no blocks."""
        if not any(chain[0].makes_batch for chain in self.chains):
            return self

        def idle(member: BoundKernel) -> BoundKernel:
            if not member.makes_batch:
                return member
            return replace(member, kernel=replace(member.kernel, blocks=0))

        return Launch(tuple((idle(first), *others) for first, *others in self.chains))

    def arguments(self) -> list[int]:
        """List the launch's arguments, which are all 64 bits wide."""
        values = self.ends
        for member in self.members:
            values += [buffer.address for _, buffer, _ in member.pointers() if buffer]
            values += member.kernel.numbers.values()
        return values

    def source(self) -> str:
        """Write the CUDA source, from numbers and our own names but never a user's text."""
        files = dict.fromkeys(member.kernel.file for member in self.members)
        lines = [_SHARED_CONSTANTS, *(f'#include "{file}.cu"' for file in files)]
        parameters = [f"long long end{place}" for place in range(len(self.chains))]
        branches: list[str] = []
        start = "0"  # the chain's first block, as C++
        first = 0  # the number of its first kernel
        for place, chain in enumerate(self.chains):
            end = f"int(end{place})"
            prefetches, _ = _prefetches(chain, first)
            calls: list[str] = []
            for number, member in enumerate(chain, first):
                fields, values = _fields(member, number, parameters)
                lines += [f"struct Op{number} {{", *fields, "};"]
                grid = f"Grid{{int(blockIdx.x) - {start}, {end} - {start}}}"
                calls.append(f"{member.kernel.function}(Op{number}{{{values}}}, {grid});")
            test = f"if (int(blockIdx.x) < {end}) " if place < len(self.chains) - 1 else ""
            between = " " if isinstance(chain[0].kernel.partition, Packs) else " __syncthreads(); "
            branches.append(f"{test}{{ {prefetches}{between.join(calls)} }}")
            start = end
            first += len(chain)
        bounds = f"__launch_bounds__({THREADS}, {self.resident_blocks})"
        head = f'extern "C" __global__ void {bounds} {ENTRY}'
        body = "await_previous_launch();\n" + "\nelse ".join(branches)
        return "\n".join([*lines, f"{head}({', '.join(parameters)}) {{", body, "}\n"])


def _prefetches(chain: Chain, first_number: int = 0) -> tuple[str, int]:
    """Return the calls that prefetch the later kernels' tensors, and the floats of shared memory
    that the chain needs with them."""
    floats = max(member.kernel.shared_floats for member in chain)
    calls = ""
    results = {t.name for member in chain for t in member.kernel.writes.values() if t}
    for number, member in enumerate(chain[1:], first_number + 1):
        tensors = {**member.kernel.reads, **member.kernel.writes}
        for name in member.kernel.prefetched:
            tensor = tensors[name]
            if tensor and name in member.kernel.reads and tensor.name in results:
                continue  # the chain has yet to write it
            sectors = ceil_div(tensor.nbytes, _SECTOR_BYTES) if tensor else 0
            if 0 < sectors <= _MOST_SECTORS and floats + sectors <= _SURE_FLOATS:
                calls += f"prefetch<{sectors}>({name}{number}, shared_memory() + {floats}); "
                floats += sectors
    return calls, floats


def _fields(member: BoundKernel, number: int, parameters: list[str]) -> tuple[list[str], str]:
    """Return the lines of a kernel's struct and its values, and append to `parameters` the launch
    parameters that they need."""
    fields = _constants(member.kernel.constants)
    values = []
    for name, buffer, is_written in member.pointers():
        pointee = _C_TYPES[buffer.dtype if buffer else "float32"]
        kind = f"{pointee}*" if is_written else f"const {pointee}*"
        fields += [f"{kind} {name};", *_constants({f"has_{name}": bool(buffer)})]
        values.append(f"{name}{number}" if buffer else "nullptr")
        if buffer:
            parameters.append(f"{kind} {name}{number}")
    for name in member.kernel.numbers:
        fields.append(f"int {name};")
        values.append(f"int({name}{number})")
        parameters.append(f"long long {name}{number}")
    return fields, ", ".join(values)


def _constants(constants: Constants) -> list[str]:
    lines = []
    for name, value in constants.items():
        if isinstance(value, bool):
            lines.append(f"static constexpr bool {name} = {str(value).lower()};")
        elif isinstance(value, int):
            kind = "int" if abs(value) < 2**31 else "long long"
            lines.append(f"static constexpr {kind} {name} = {value:d};")
        elif isinstance(value, float):
            lines.append(f"static constexpr float {name} = {value:.9e};")
        elif isinstance(value, Function):
            lines += [f"{value.prefix} {name}({value.parameters}) {{", *value.body, "}"]
        else:
            lines += [f"struct {name} {{", *_constants(value), "};"]
    return lines


def _numbered(cells: type[IntEnum]) -> Constants:
    return {**{cell.name: int(cell) for cell in cells}, "COUNT": len(cells)}


_HASH = {
    **{f"SHIFT_{n}": shift for n, (shift, _) in enumerate(hashing.ROUNDS)},
    **{f"MULTIPLIER_{n}": multiplier for n, (_, multiplier) in enumerate(hashing.ROUNDS)},
    "LAST_SHIFT": hashing.LAST_SHIFT,
}
_SHARED_CONSTANTS = "\n".join(
    _constants({"Clock": _numbered(Clock), "Control": _numbered(Control), "Hash": _HASH})
)
