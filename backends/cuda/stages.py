"""Packs kernels into launches, and writes each launch's source.

A launch costs more than a small kernel's work. So each kernel goes into the earliest launch
that follows everything it depends on, and independent kernels share a launch, a range of blocks
each. Weight gradients and both directions of an RNN ride along with the main chain that way.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate

from trainnet.backends import hashing
from trainnet.backends.cuda.kernel import Constants, Kernel
from trainnet.backends.interface import Buffer
from trainnet.backends.ops import Clock, Control

ENTRY = "stage"
_MAX_KERNELS = 8  # in a launch; keeps its arguments well under 4 KiB
_C_TYPES = {
    "uint8": "unsigned char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "float32": "float",
    "float64": "double",
}


@dataclass(frozen=True)
class Bound:
    kernel: Kernel
    buffers: Mapping[str, Buffer]  # by tensor name

    def pointers(self) -> Iterator[tuple[str, Buffer | None, bool]]:
        """Each pointer's name and buffer, and whether it is written."""
        for group, is_written in ((self.kernel.reads, False), (self.kernel.writes, True)):
            for name, tensor in group.items():
                yield name, self.buffers[tensor.name] if tensor else None, is_written


@dataclass(frozen=True)
class Stage:
    members: tuple[Bound, ...]

    @property
    def threads(self) -> int:
        return self.members[0].kernel.threads

    @property
    def blocks(self) -> int:
        return sum(member.kernel.blocks for member in self.members)

    @property
    def shared_bytes(self) -> int:
        return 4 * max(member.kernel.shared_floats for member in self.members)

    def arguments(self) -> list[int]:
        """All are 64 bits wide."""
        ends = accumulate(member.kernel.blocks for member in self.members)
        values: list[int] = []
        for member, end in zip(self.members, ends, strict=True):
            values += [buffer.address for _, buffer, _ in member.pointers() if buffer]
            values += [*member.kernel.numbers.values(), end]
        return values

    def source(self) -> str:
        """Holds numbers and our own names, never a user's text."""
        files = dict.fromkeys(member.kernel.file for member in self.members)
        lines = [_SHARED_CONSTANTS, *(f'#include "{file}.cu"' for file in files)]
        parameters, calls, start = list[str](), list[str](), "0"
        for number, member in enumerate(self.members):
            fields, values, end = _constants(member.kernel.constants), [], f"int(end{number})"
            for name, buffer, is_written in member.pointers():
                pointee = _C_TYPES[buffer.dtype if buffer else "float32"]
                kind = f"{pointee}*" if is_written else f"const {pointee}*"
                fields += [f"{kind} {name};", *_constants({f"has_{name}": bool(buffer)})]
                values.append(f"{name}{number}" if buffer else "nullptr")
                parameters += [f"{kind} {name}{number}"] if buffer else []
            for name in member.kernel.numbers:
                fields.append(f"int {name};")
                values.append(f"int({name}{number})")
                parameters.append(f"long long {name}{number}")
            parameters.append(f"long long end{number}")
            lines += [f"struct Op{number} {{", *fields, "};"]
            grid = f"Grid{{int(blockIdx.x) - {start}, {end} - {start}}}"
            call = f"{member.kernel.function}(Op{number}{{{', '.join(values)}}}, {grid});"
            is_last = number == len(self.members) - 1
            calls.append(call if is_last else f"if (int(blockIdx.x) < {end}) {call} else")
            start = end
        head = f'extern "C" __global__ void __launch_bounds__({self.threads}) {ENTRY}'
        return "\n".join([*lines, f"{head}({', '.join(parameters)}) {{", *calls, "}\n"])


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

_Region = tuple[int, int, int]  # first byte, end, and the part that is written (-1: all)


def schedule(kernels: Sequence[Bound]) -> list[Stage]:
    def regions(bound: Bound) -> list[tuple[_Region, bool]]:
        kernel = bound.kernel
        return [
            (
                (b.address, b.address + b.nbytes, kernel.part if name == kernel.parted else -1),
                writes,
            )
            for name, b, writes in bound.pointers()
            if b
        ]

    touched = [regions(bound) for bound in kernels]
    overlaps = _overlaps({region for uses in touched for region, _ in uses})
    written: dict[_Region, int] = defaultdict(int)  # the first level after the last write
    used: dict[_Region, int] = defaultdict(int)
    levels: dict[tuple[int, int], list[Bound]] = defaultdict(list)
    for bound, uses in zip(kernels, touched, strict=True):
        level = max(
            (used if writes else written)[other]
            for region, writes in uses
            for other in overlaps[region]
        )
        for region, writes in uses:
            used[region] = max(used[region], level + 1)
            if writes:
                written[region] = level + 1
        levels[level, bound.kernel.threads].append(bound)
    return [
        Stage(tuple(members[start : start + _MAX_KERNELS]))
        for _, members in sorted(levels.items())
        for start in range(0, len(members), _MAX_KERNELS)
    ]


def _overlaps(regions: set[_Region]) -> dict[_Region, list[_Region]]:
    found = {region: [region] for region in regions}
    open_regions: list[_Region] = []
    for region in sorted(regions):
        open_regions = [other for other in open_regions if other[1] > region[0]]
        for other in open_regions:
            if other[:2] != region[:2] or -1 in (other[2], region[2]):
                found[region].append(other)
                found[other].append(region)
        open_regions.append(region)
    return found
