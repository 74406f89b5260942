"""What a CUDA kernel is on the Python side.

A kernel is a device function `name(op, grid)` in a `.cu` file. `op` is a struct made for it:
constants in capitals, pointers and run-time numbers in lower case, and `has_<pointer>` flags.
Nothing is passed by position. It must be right for any number of blocks, and for that takes
its place from `grid`, never from `blockIdx`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import get_args

from trainnet.backends.ops import Activation, Tensor
from trainnet.netcfg.geometry import ActivationKind, Window

THREADS = 256
WARP = 32
Pointers = Mapping[str, Tensor | None]
Constants = Mapping[str, "bool | int | float | Constants"]


@dataclass(frozen=True, kw_only=True)
class Target:
    """What a plan may ask of a device."""

    capability: int  # 90 for sm_90
    multiprocessors: int
    shared_bytes: int  # the most that one block can have
    use_tf32: bool = False

    def blocks_for(self, items: int, per_block: int = THREADS) -> int:
        """Enough blocks to fill the device; kernels loop over whatever is left."""
        return max(min(ceil_div(items, per_block), 16 * self.multiprocessors), 1)


@dataclass(frozen=True)
class Rows:
    """Block b takes rows b, b + blocks, ... of this many, and needs no other row of a result."""

    count: int


@dataclass(frozen=True)
class Packs:
    """The same for a thread, and packs of `width` values."""

    count: int
    width: int


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A tensor that the op does not have is scratch, whose contents last for that op."""

    file: str
    function: str
    constants: Constants
    reads: Pointers
    writes: Pointers  # and perhaps reads
    blocks: int
    shared_floats: int = 0
    is_heavy: bool = False  # needs more than half of a multiprocessor's registers
    is_long: bool = False  # takes many times as long as a launch, on few multiprocessors
    is_cooperative: bool = False  # its blocks wait for each other, so all must run at once
    numbers: Mapping[str, int] = field(default_factory=dict)
    owns: Rows | Packs | None = None
    prefetched: tuple[
        str, ...
    ] = ()  # small tensors to ask for while earlier kernels of a chain run
    # Kernels that write different parts of `parted` may run together.
    parted: str = ""
    part: int = 0


Kernels = Iterator[Kernel]


def ceil_div(value: int, unit: int) -> int:
    return -(-value // unit)


def vector_width(*sizes: int) -> int:
    """The widest load, in floats, that divides all of `sizes`."""
    return next(width for width in (4, 2, 1) if all(size % width == 0 for size in sizes))


def flags(chosen: str | None, kinds: object) -> dict[str, bool]:
    """IS_RELU, IS_TANH and so on: one flag for each word of a Literal type."""
    return {f"IS_{kind.upper()}": kind == chosen for kind in get_args(kinds)}


def activation_constants(activation: Activation | None) -> Constants:
    kind, slope = (activation.kind, activation.slope) if activation else (None, 0)
    return {
        "Activation": {
            "IS_NONE": kind is None,
            **flags(kind, ActivationKind),
            "SLOPE": float(slope),
        }
    }


def window_constants(window: Window) -> Constants:
    return {
        name: {
            "SIZE": axis.size,
            "OUTPUT": axis.output,
            "FILTER": axis.filter,
            "STRIDE": axis.stride,
            "DILATION": axis.dilation,
            "PADDING": axis.padding,
            "PADDING_AFTER": axis.padding_after,
            "ROUNDS_UP": axis.round_up,
        }
        for name, axis in zip("ZYX", window.zyx, strict=True)
    }


def sweep(
    file: str,
    function: str,
    size: int,
    target: Target,
    reads: Pointers,
    writes: Pointers,
    constants: Constants | None = None,
    run: int | None = None,
    is_pointwise: bool = False,
) -> Kernel:
    """A kernel with a thread for each pack of VECTOR among SIZE values. A pack never crosses the
    end of a `run` of values. If pointwise, a thread needs just its own pack of each result."""
    vector = vector_width(run or size)
    return Kernel(
        file=file,
        function=function,
        constants={"SIZE": size, "VECTOR": vector, **(constants or {})},
        reads=reads,
        writes=writes,
        blocks=target.blocks_for(size // vector),
        owns=Packs(size // vector, vector) if is_pointwise else None,
    )
