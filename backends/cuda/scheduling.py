"""Packs kernels into as few launches as their reads and writes allow.

A launch costs more than a small kernel's work. So kernels that keep to their own rows are chained
inside their blocks, and each chain goes into the earliest launch that follows all it depends on.
Weight gradients and both directions of an RNN ride along with the main path that way.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from trainnet.backends.cuda.stages import Bound, Chain, Stage

# These keep a launch's arguments under 4 KiB.
_MAX_CHAIN_LENGTH = 6
_MAX_KERNELS = 24

_Region = tuple[int, int, int]  # first byte, end, and the part that is written (-1: all)


def _chained(kernels: Sequence[Bound]) -> list[Chain]:
    chains: list[Chain] = []
    for bound in kernels:
        last, owns = chains[-1] if chains else (), bound.kernel.owns
        if owns and 0 < len(last) < _MAX_CHAIN_LENGTH and last[0].kernel.owns == owns:
            chains[-1] += (bound,)
        else:
            chains.append((bound,))
    return chains


def _regions(chain: Chain) -> Iterator[tuple[_Region, bool]]:
    for bound in chain:
        for name, buffer, is_written in bound.pointers():
            if buffer:
                part = bound.kernel.part if name == bound.kernel.parted else -1
                yield (buffer.address, buffer.address + buffer.nbytes, part), is_written


def schedule(kernels: Sequence[Bound]) -> list[Stage]:
    chains = _chained(kernels)
    touched = [list(_regions(chain)) for chain in chains]
    overlaps = _overlaps({region for uses in touched for region, _ in uses})
    written: dict[_Region, int] = defaultdict(int)  # the first level after the last write
    used: dict[_Region, int] = defaultdict(int)
    levels: dict[int, list[Chain]] = defaultdict(list)
    for chain, uses in zip(chains, touched, strict=True):
        level = max(
            (used if writes else written)[other]
            for region, writes in uses
            for other in overlaps[region]
        )
        for region, writes in uses:
            used[region] = max(used[region], level + 1)
            if writes:
                written[region] = level + 1
        levels[level].append(chain)
    return [stage for _, chains in sorted(levels.items()) for stage in _launches(chains)]


def _launches(chains: list[Chain]) -> Iterator[Stage]:
    together: tuple[Chain, ...] = ()
    for chain in chains:
        if chain[0].kernel.is_cooperative:
            yield Stage((chain,))
        elif sum(map(len, (*together, chain))) > _MAX_KERNELS:
            yield Stage(together)
            together = (chain,)
        else:
            together += (chain,)
    if together:
        yield Stage(together)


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
