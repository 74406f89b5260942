"""Batch normalization."""

from dataclasses import dataclass, replace
from math import gcd

from trainnet.backends.cuda.kernel import (
    THREADS,
    WARP,
    Constants,
    Kernel,
    Kernels,
    Pointers,
    Target,
    activation_constants,
    grid_stride,
)
from trainnet.backends.cuda.kernels.pooling import fused_constants
from trainnet.backends.ops import BatchNorm, BatchNormBackward, Pooling, PoolingBackward, Tensor
from trainnet.common.arithmetic import ceil_div

_Pooling = Pooling | PoolingBackward
BLOCKS_EACH = 4  # on each multiprocessor, in a large pass
_MOST_IN_GROUP = 4  # packs that a thread loads at once
_ACTIVATIONS = ("x", "y", "picked", "dy", "dx")


@dataclass(frozen=True)
class _Passes:
    """The three kernels that both directions are made of."""

    op: BatchNorm | BatchNormBackward
    target: Target

    @property
    def channels(self) -> int:
        return self.op.x.shape[3]

    @property
    def vector(self) -> int:
        return self.target.pack_width(self.op.x.size, self.channels)

    @property
    def across(self) -> int:
        packs = self.channels // self.vector
        return min(1 << (packs - 1).bit_length(), WARP, THREADS // (2 * self.vector))

    @property
    def strips(self) -> int:
        return ceil_div(self.channels, self.across * self.vector)

    @property
    def partials(self) -> Tensor:
        bands = ceil_div(self.op.x.size // self.channels, THREADS // self.across)
        parts = min(ceil_div(bands, 4), ceil_div(2 * self.target.multiprocessors, self.strips))
        return Tensor("partials", (2, self.channels, parts))

    @property
    def sizes(self) -> Constants:
        names = ("BATCH", "STEPS", "POSITIONS", "CHANNELS")
        return {**dict(zip(names, self.op.x.shape, strict=True)), "PARTS": self.partials.shape[2]}

    def sum_kernel(self, origin: Tensor, dy: Tensor | None) -> Kernel:
        op = self.op
        return Kernel(
            file="batch_norm",
            function="sum_rows",
            constants={**self.sizes, "VECTOR": self.vector, "ACROSS": self.across},
            reads={"x": op.x, "dy": dy, "origin": origin, "lengths": op.lengths, "bias": None},
            writes={"partials": self.partials},
            blocks=self.partials.shape[2] * self.strips,
            shared_floats=2 * THREADS * self.vector,
            takes_bfloat16=("x", "dy") if dy else ("x", "origin"),
        )

    def finalize_kernel(
        self, function: str, reads: Pointers, writes: Pointers, **numbers: float
    ) -> Kernel:
        return Kernel(
            file="batch_norm",
            function=function,
            constants={**self.sizes, **numbers},
            reads={"lengths": self.op.lengths, **reads},
            writes=writes,
            blocks=self.target.blocks_for(self.channels, THREADS // WARP),
            takes_bfloat16=("x",),
        )

    def elementwise_kernel(
        self, function: str, reads: Pointers, writes: Pointers, pooling: _Pooling | None = None
    ) -> Kernel:
        op = self.op
        common = {
            "x": op.x,
            "lengths": op.lengths,
            "weight": op.weight,
            "statistics": op.statistics,
        }
        constants = {
            **self.sizes,
            **activation_constants(op.activation),
            **fused_constants(pooling),
        }
        kernel = grid_stride(
            "batch_norm_pooled" if pooling else "batch_norm",
            function,
            pooling.y.size if isinstance(pooling, Pooling) else op.x.size,
            self.target,
            {**common, **reads},
            writes,
            constants,
            self.channels,
            is_pointwise=not pooling,
            takes_bfloat16=_ACTIVATIONS,
        )
        is_large = self.target.favors_bfloat16(op.x.size)
        kernel = replace(kernel, wants_bfloat16=_ACTIVATIONS if is_large else ())
        overlaps = pooling and any(axis.filter > axis.stride for axis in pooling.window.axes)
        has_many_loads = overlaps or isinstance(pooling, Pooling)  # for each pack
        return self._in_groups(kernel, 1 if has_many_loads else _MOST_IN_GROUP)

    def _in_groups(self, kernel: Kernel, most: int) -> Kernel:
        """Give each thread of a large pass several packs, all of the same channels if it can."""
        blocks = BLOCKS_EACH * self.target.multiprocessors
        group = min(ceil_div(kernel.blocks, blocks), most)
        kernel = replace(kernel, constants={**kernel.constants, "GROUP": group})
        if kernel.blocks <= blocks:
            return kernel
        whole_rows = self.channels // gcd(self.channels, THREADS * self.vector)  # in blocks
        return replace(kernel, blocks=blocks - blocks % whole_rows or blocks)


def forward(op: BatchNorm, target: Target, pooling: Pooling | None = None) -> Kernels:
    passes = _Passes(op, target)
    uses_batch = op.momentum is not None
    if uses_batch:
        # Measured from the first row, the squares do not cancel when the mean is large.
        yield passes.sum_kernel(origin=op.x, dy=None)
    yield passes.finalize_kernel(
        "finalize_statistics",
        {"x": op.x, "partials": passes.partials} if uses_batch else {"x": None, "partials": None},
        {
            "running_mean": op.running_mean,
            "running_variance": op.running_variance,
            "statistics": op.statistics,
        },
        MOMENTUM=float(op.momentum or 0),
        EPSILON=float(op.epsilon),
    )
    if not pooling:
        yield passes.elementwise_kernel("normalize", {"bias": op.bias}, {"y": op.y})
        return
    picked = op.y if pooling.choices else None  # in memory that is otherwise unused
    writes = {"y": pooling.y, "choices": pooling.choices, "picked": picked}
    yield passes.elementwise_kernel("normalize_and_pool", {"bias": op.bias}, writes, pooling)


def backward(
    op: BatchNormBackward,
    target: Target,
    pooling: PoolingBackward | None = None,
    forward: BatchNorm | None = None,
) -> Kernels:
    """Yield the gradients' kernels. With `pooling`, dy is first passed back through that, and
    through the activation of `forward`."""
    passes = _Passes(op, target)
    inverse_count = Tensor("inverse_count", (1,)) if op.dweight else None
    totals = {"dweight": op.dweight, "dbias": op.dbias, "inverse_count": inverse_count}
    if op.dweight:
        sums = passes.sum_kernel(origin=op.statistics, dy=op.dy)
        yield _over_windows(sums, op, pooling, forward) if pooling and forward else sums
        parts = {"partials": passes.partials, "statistics": op.statistics}
        yield passes.finalize_kernel("finalize_gradients", parts, totals)
    if op.dx and pooling and forward:
        reads = {"dy": pooling.dy, "choices": pooling.choices, "bias": forward.bias, **totals}
        yield passes.elementwise_kernel(
            "unpool_and_normalize_backward", reads, {"dx": op.dx}, pooling
        )
    elif op.dx:
        yield passes.elementwise_kernel(
            "normalize_backward", {"dy": op.dy, "bias": None, **totals}, {"dx": op.dx}
        )


def _over_windows(
    sums: Kernel, op: BatchNormBackward, pooling: PoolingBackward, forward: BatchNorm
) -> Kernel:
    """Return the backward sums with a row for each window, whose x is the one that it picked."""
    batch, _, _, channels = op.x.shape
    sizes = {"STEPS": 1, "POSITIONS": pooling.dy.size // (batch * channels)}
    numbers = {"statistics": op.statistics, "weight": op.weight, "bias": forward.bias}
    return replace(
        sums,
        constants={**sums.constants, **sizes, **fused_constants(pooling)},
        reads={**sums.reads, **numbers, "x": forward.y, "dy": pooling.dy},
    )
