"""Batch normalization."""

from dataclasses import dataclass

from trainnet.backends.cuda.kernel import (
    THREADS,
    WARP,
    Constants,
    Kernel,
    Kernels,
    Pointers,
    Target,
    activation_constants,
    ceil_div,
    grid_stride,
    vector_width,
)
from trainnet.backends.ops import BatchNorm, BatchNormBackward, Tensor


@dataclass(frozen=True)
class _Passes:
    """The three kernels that both directions are made of."""

    op: BatchNorm | BatchNormBackward
    target: Target

    @property
    def channels(self) -> int:
        return self.op.x.shape[3]

    @property
    def across(self) -> int:
        packs = self.channels // vector_width(self.channels)
        return min(1 << (packs - 1).bit_length(), WARP)

    @property
    def strips(self) -> int:
        return ceil_div(self.channels, self.across * vector_width(self.channels))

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
        vector = vector_width(self.channels)
        return Kernel(
            file="batch_norm",
            function="sum_rows",
            constants={**self.sizes, "VECTOR": vector, "ACROSS": self.across},
            reads={"x": self.op.x, "dy": dy, "origin": origin, "lengths": self.op.lengths},
            writes={"partials": self.partials},
            blocks=self.partials.shape[2] * self.strips,
            shared_floats=2 * THREADS * vector,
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
        )

    def elementwise_kernel(self, function: str, reads: Pointers, writes: Pointers) -> Kernel:
        op = self.op
        common = {
            "x": op.x,
            "lengths": op.lengths,
            "weight": op.weight,
            "statistics": op.statistics,
        }
        constants = {**self.sizes, **activation_constants(op.activation)}
        return grid_stride(
            "batch_norm",
            function,
            op.x.size,
            self.target,
            {**common, **reads},
            writes,
            constants,
            self.channels,
            is_pointwise=True,
        )


def forward(op: BatchNorm, target: Target) -> Kernels:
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
    yield passes.elementwise_kernel("normalize", {"bias": op.bias}, {"y": op.y})


def backward(op: BatchNormBackward, target: Target) -> Kernels:
    passes = _Passes(op, target)
    inverse_count = Tensor("inverse_count", (1,)) if op.dweight else None
    totals = {"dweight": op.dweight, "dbias": op.dbias, "inverse_count": inverse_count}
    if op.dweight:
        yield passes.sum_kernel(origin=op.statistics, dy=op.dy)
        reads = {"partials": passes.partials, "statistics": op.statistics}
        yield passes.finalize_kernel("finalize_gradients", reads, totals)
    if op.dx:
        yield passes.elementwise_kernel(
            "normalize_backward", {"dy": op.dy, **totals}, {"dx": op.dx}
        )
