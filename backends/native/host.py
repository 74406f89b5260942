"""The processor that kernels are compiled for, and aligned host memory."""

import mmap
import os
import platform
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import cycle

_LINE_BYTES = 64
_HUGE_PAGE = 2 << 20
_OFFSETS = cycle(range(0, 1 << 16, 83 * _LINE_BYTES))


@dataclass(frozen=True)
class Processor:
    name: str
    features: str
    lanes: int  # float32 values in a vector register
    registers: int
    is_x86: bool


@cache
def processor() -> Processor:
    """Describe the processor to compile for.

    Numba's environment variables choose another target, which is how narrower vectors are tested.
    `TRAINNET_TEST_LANES` tests wider ones, which LLVM splits over the real registers.
    """
    from llvmlite import binding as llvm

    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES", llvm.get_host_cpu_features().flatten())
    enabled = features.split(",")
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    if "+avx512f" in enabled:
        lanes = 16
    elif "+avx" in enabled:
        lanes = 8
    else:
        lanes = 4
    lanes = int(os.environ.get("TRAINNET_TEST_LANES", lanes))
    registers = 16 if is_x86 and lanes < 16 else 32
    return Processor(name, features, lanes, registers, is_x86)


def allocate(size: int) -> tuple[object, int]:
    """Allocate `size` bytes from the start of a cache line. Return their owner and address.

    Large allocations ask Linux for huge pages, because a step touches more memory than the TLB
    covers with small ones. Each starts at another offset, or all would compete for the same cache
    sets.
    """
    import numpy as np

    if size < _HUGE_PAGE // 2 or not hasattr(mmap, "MADV_HUGEPAGE"):
        small = np.empty(size + _LINE_BYTES, np.uint8)
        return small, small.ctypes.data + -small.ctypes.data % _LINE_BYTES
    offset = next(_OFFSETS)
    pages = (offset + size + _HUGE_PAGE // 2) // _HUGE_PAGE
    memory = mmap.mmap(-1, offset + size + 2 * _HUGE_PAGE, mmap.MAP_PRIVATE)
    address = np.frombuffer(memory, np.uint8).ctypes.data
    with suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE, -address % _HUGE_PAGE, pages * _HUGE_PAGE)
    return memory, address + -address % _HUGE_PAGE + offset
