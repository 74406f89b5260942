"""Packs kernels into as few launches as their reads and writes allow.

A launch costs more than a small kernel's work. So kernels that keep to their own rows are chained
inside their blocks, and the longest path of dependent chains sets the number of launches. The other
chains, such as weight gradients, join launches that have room for them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from trainnet.backends.cuda.kernel import Target
from trainnet.backends.cuda.launch import BoundKernel, Chain, Launch

# These keep a launch's arguments under 4 KiB.
_MAX_CHAIN_LENGTH = 6
_MAX_KERNELS = 24
_MAX_DELAY = 4  # launches

_Region = tuple[int, int, int]  # first byte, end, and the part that is written (-1: all)
_Uses = list[tuple[_Region, bool]]  # and whether each is written


def schedule(kernels: Sequence[BoundKernel], target: Target) -> list[Launch]:
    """Return the launches in order. A level is a set of chains that may run together. Chains on
    the critical path are placed first, and each other chain where it delays them least."""
    chains = _chained(kernels)
    uses = [list(_regions(chain)) for chain in chains]
    overlaps = _overlaps({region for own in uses for region, _ in own})
    earliest = _Levels(overlaps).of_all(uses)
    levels_after = _Levels(overlaps).of_all(uses[::-1])[::-1]
    levels: list[list[Chain]] = [[] for _ in range(max(earliest, default=-1) + 1)]
    latest = [len(levels) - 1 - count for count in levels_after]
    for chain, first, last in zip(chains, earliest, latest, strict=True):
        if first == last:
            levels[first].append(chain)
    placed = _Levels(overlaps)
    for chain, own, soonest, last in zip(chains, uses, earliest, latest, strict=True):
        level = last
        if soonest < last:
            first = placed.earliest(own)
            choices = levels[first : last + 1][: _MAX_DELAY + 1]
            crowding = [_crowding(others, chain, target) for others in choices]
            level = first + crowding.index(min(crowding))
            levels[level].append(chain)
        placed.add(own, level)
    groups = (group for together in levels for group in _groups(together, target))
    return [launch for group in groups for launch in _launches(group)]


def _chained(kernels: Sequence[BoundKernel]) -> list[Chain]:
    chains: list[Chain] = []
    for bound in kernels:
        last = chains[-1] if chains else ()
        partition = bound.kernel.partition
        if (
            partition
            and 0 < len(last) < _MAX_CHAIN_LENGTH
            and last[0].kernel.partition == partition
            and last[0].makes_batch == bound.makes_batch
            and _agree_on_types((*last, bound))
        ):
            chains[-1] += (bound,)
        else:
            chains.append((bound,))
    return chains


def _agree_on_types(chain: Chain) -> bool:
    """Return whether no memory holds two types in turn, which would move a thread's part of it."""
    buffers = [buffer for bound in chain for _, buffer, _ in bound.pointers() if buffer]
    return len({(b.address, b.dtype) for b in buffers}) == len({b.address for b in buffers})


def _regions(chain: Chain) -> Iterator[tuple[_Region, bool]]:
    for bound in chain:
        for name, buffer, is_written in bound.pointers():
            if buffer:
                part = bound.kernel.part if name == bound.kernel.divided_pointer else -1
                yield (buffer.address, buffer.address + buffer.nbytes, part), is_written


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


class _Levels:
    """Tracks, for each region, the first level after its last write and after its last use."""

    def __init__(self, overlaps: dict[_Region, list[_Region]]) -> None:
        self._overlaps = overlaps
        self._written: dict[_Region, int] = defaultdict(int)
        self._used: dict[_Region, int] = defaultdict(int)

    def earliest(self, uses: _Uses) -> int:
        return max(
            (self._used if writes else self._written)[other]
            for region, writes in uses
            for other in self._overlaps[region]
        )

    def add(self, uses: _Uses, level: int) -> int:
        for region, writes in uses:
            self._used[region] = max(self._used[region], level + 1)
            if writes:
                self._written[region] = level + 1
        return level

    def of_all(self, chains: list[_Uses]) -> list[int]:
        return [self.add(uses, self.earliest(uses)) for uses in chains]


def _crowding(others: list[Chain], chain: Chain, target: Target) -> int:
    """Rate how much `chain` would delay the others of a level, from 0 to 3."""
    joined = Launch((*others, chain))
    if joined.is_cooperative:
        return 3
    if any(other[0].kernel.is_long for other in others):
        return 0
    group = chain[0].kernel.launch_group
    if group and any(other[0].kernel.launch_group == group for other in others):
        return 0  # blocks of one kind fill each other's gaps
    is_large = chain[0].kernel.blocks > target.multiprocessors
    return 1 if is_large or joined.blocks <= joined.resident_blocks * target.multiprocessors else 2


def _groups(chains: list[Chain], target: Target) -> Iterable[list[Chain]]:
    """Divide a level by launch group. A chain of few blocks can join any."""
    named = next((c[0].kernel.launch_group for c in chains if c[0].kernel.launch_group), "")
    groups = defaultdict(list)
    for chain in chains:
        kernel = chain[0].kernel
        is_small = kernel.blocks <= target.multiprocessors
        groups[kernel.launch_group or (named if is_small else "")].append(chain)
    return groups.values()


def _launches(chains: list[Chain]) -> Iterator[Launch]:
    """Pack a level into launches. Blocks start in order, so the slowest chains come first."""
    together: tuple[Chain, ...] = ()
    for chain in sorted(chains, key=_cost_per_block, reverse=True):
        if chain[0].kernel.is_cooperative:
            yield Launch((chain,))
        elif sum(map(len, (*together, chain))) > _MAX_KERNELS:
            yield Launch(together)
            together = (chain,)
        else:
            together += (chain,)
    if together:
        yield Launch(together)


def _cost_per_block(chain: Chain) -> tuple[bool, float]:
    """Order chains by a block's time, which is estimated from the bytes that it moves."""
    kernel = chain[0].kernel
    return kernel.is_long, sum(tensor.nbytes for tensor in kernel.tensors) / kernel.blocks
