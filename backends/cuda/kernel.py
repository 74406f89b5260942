"""What a CUDA kernel is on the Python side.

A kernel is a device function `name(op, grid)` in a `.cu` file. `op` is a struct made for it:
constants in capitals, pointers and run-time numbers in lower case, and `has_<pointer>` flags.
Nothing is passed by position. It must be right for any number of blocks, and for that takes
its place from `grid`, never from `blockIdx`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from trainnet.backends.activations import DY, X, Y
from trainnet.backends.cuda.expressions import statements
from trainnet.backends.ops import Activation, Tensor
from trainnet.common.arithmetic import ceil_div
from trainnet.netcfg.geometry import Precision, Window

THREADS = 256  # in every block
WARP = 32
CHUNK = 8  # halves, which move in one instruction
FIRST_WITH_TF32 = 80  # and with bfloat16
WITH_WARPGROUPS = 90  # later cards dropped them
LARGE_TENSOR = 1 << 19  # values
Pointers = Mapping[str, Tensor | None]
Constants = Mapping[str, "bool | int | float | Function | Constants"]


@dataclass(frozen=True)
class Function:
    """A static function of a kernel's struct, which is how a formula reaches the kernel."""

    prefix: str  # all that comes before its name
    parameters: str
    body: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Target:
    """The limits of a device that kernels are planned for."""

    capability: int  # 90 for sm_90
    multiprocessors: int
    shared_bytes: int  # the most that one block can have
    cache_bytes: int  # of L2
    is_crowded: bool = False  # by other networks' kernels; this must change no sum
    use_tf32: bool = False
    half: Literal["float16", "bfloat16"] | None = None  # the operands of large products

    def with_precision(self, precision: Precision) -> "Target":
        """Return this target with the tensor cores that `precision` allows and the device has."""
        if precision == "float32" or self.capability < FIRST_WITH_TF32:
            return replace(self, use_tf32=False, half=None)
        return replace(self, use_tf32=True, half="float16" if precision == "auto" else "bfloat16")

    def favors_bfloat16(self, size: int) -> bool:
        """Return whether a tensor of this size is worth storing as bfloat16."""
        return self.half == "bfloat16" and size >= LARGE_TENSOR

    def pack_width(self, size: int, *multiples: int) -> int:
        """Return the widest pack of a tensor of `size` values that divides all of `multiples`."""
        if self.favors_bfloat16(size) and all(multiple % CHUNK == 0 for multiple in multiples):
            return CHUNK
        return vector_width(*multiples)

    def blocks_for(self, items: int, per_block: int = THREADS) -> int:
        """Count the blocks for `items`, up to a full device; grid-stride loops take the rest."""
        return max(min(ceil_div(items, per_block), 16 * self.multiprocessors), 1)


@dataclass(frozen=True)
class Rows:
    """A partition in which block b takes rows b, b + blocks, ... and reads no other block's
    results. Kernels with equal partitions can be chained in one launch."""

    count: int
    branch: int = 0  # keeps independent kernels in chains of their own, which run side by side


@dataclass(frozen=True)
class Packs:
    """A partition in which each thread takes packs of `width` values and reads no other thread's
    results."""

    count: int
    width: int


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """One call of a device function. A tensor that the op does not have is scratch, whose contents
    last for that op."""

    file: str
    function: str
    constants: Constants
    reads: Pointers
    writes: Pointers  # and perhaps reads
    blocks: int
    shared_floats: int = 0
    needs_many_registers: bool = False  # more than half of a multiprocessor's
    is_long: bool = False  # takes many times as long as a launch, on few multiprocessors
    is_cooperative: bool = False  # its blocks wait for each other, so all must run at once
    numbers: Mapping[str, int] = field(default_factory=dict)
    partition: Rows | Packs | None = None
    # Small tensors to prefetch while the earlier kernels of a chain run.
    prefetched: tuple[str, ...] = ()
    # Kernels that write different parts of `divided_pointer` may run together.
    divided_pointer: str = ""
    part: int = 0
    # A launch gives each block the most room that any needs, so large tiles keep to their own kind.
    launch_group: str = ""
    # The pointers whose tensors may be stored as bfloat16, and those that ask for it.
    takes_bfloat16: tuple[str, ...] = ()
    wants_bfloat16: tuple[str, ...] = ()
    copied: Tensor | None = None  # the tensor whose 16-bit copy this kernel helps to make

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for tensor in (*self.reads.values(), *self.writes.values()) if tensor]


Kernels = Iterator[Kernel]


def vector_width(*sizes: int) -> int:
    """Return the widest load, in floats, that divides all of `sizes`."""
    return next(width for width in (4, 2, 1) if all(size % width == 0 for size in sizes))


def flags(chosen: str | None, kinds: object) -> dict[str, bool]:
    """Make one flag for each word of a Literal type: IS_LSTM, IS_GRU and so on."""
    return {f"IS_{kind.upper()}": kind == chosen for kind in get_args(kinds)}


def activation_constants(activation: Activation | None) -> Constants:
    """Print an activation and its derivative. Without one, both leave their value as it is."""
    forward = statements({"return {};": activation.formula if activation else X}, {})
    saved = {X: "saved", Y: "saved"}
    backward = statements({"return {};": activation.gradient if activation else DY}, saved)
    return {
        "Activation": {
            "IS_NONE": activation is None,
            "forward": Function("static float", "float x", tuple(forward)),
            "backward": Function("static float", "float saved, float dy", tuple(backward)),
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
            "IS_PADDED": axis.padded > axis.size,
            "ROUNDS_UP": axis.round_up,
        }
        for name, axis in zip("ZYX", window.zyx, strict=True)
    }


def grid_stride(
    file: str,
    function: str,
    size: int,
    target: Target,
    reads: Pointers,
    writes: Pointers,
    constants: Constants | None = None,
    inner_size: int | None = None,
    is_pointwise: bool = False,
    takes_bfloat16: tuple[str, ...] = (),
) -> Kernel:
    """Describe a grid-stride loop with a thread for each pack of VECTOR among SIZE values. A pack
    never crosses a multiple of `inner_size`. In a pointwise kernel, a thread needs only its own
    pack of each earlier result."""
    unit = inner_size or size
    vector = target.pack_width(size, unit) if takes_bfloat16 else vector_width(unit)
    return Kernel(
        file=file,
        function=function,
        constants={"SIZE": size, "VECTOR": vector, **(constants or {})},
        reads=reads,
        writes=writes,
        blocks=target.blocks_for(size // vector),
        partition=Packs(size // vector, vector) if is_pointwise else None,
        takes_bfloat16=takes_bfloat16,
    )
