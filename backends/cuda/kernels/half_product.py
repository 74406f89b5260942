"""The three products of a large linear layer or convolution, from 16-bit copies of the operands."""

import itertools
from dataclasses import dataclass, replace
from math import gcd, prod

from trainnet.backends.cuda import half_tiling
from trainnet.backends.cuda.kernel import Constants, Kernel, Kernels, Target, window_constants
from trainnet.backends.cuda.kernels.half_copy import HalfCopy, pitch_of
from trainnet.backends.cuda.product import Product
from trainnet.backends.ops import Convolution, ConvolutionBackward, Linear, LinearBackward, Tensor
from trainnet.common.arithmetic import ceil_div
from trainnet.netcfg.geometry import MAX_ELEMENTS, Axis, Window

_WeightedOp = Linear | LinearBackward | Convolution | ConvolutionBackward
_ONE_TAP = Window(axes=(Axis(size=1),))
_MOST_PHASES = 16
FEWEST_ROWS = 128  # with fewer, copying the weight takes longer than the products
# The multiply-adds from which a layer gains on an H200. A copy in float16 takes two passes over
# each value, which a layer has to make up for as well.
LEAST_FOR_BFLOAT16 = 1 << 27
LEAST_FOR_FLOAT16 = 1 << 29
MULTIPLIES_TO_COPY = 60
# A copy pads its channels, so a first layer with 1 or 3 of them mostly multiplies zeros. On an
# H100, storing one output as bfloat16 makes up for about this many of them.
ZEROS_FOR_EACH_OUTPUT = 4


@dataclass(frozen=True)
class HalfLayer:
    """A layer's sizes, and the kernels of its products. Each takes the `Product` of float32
    operands that it replaces, for the epilogue."""

    op: _WeightedOp
    target: Target

    @property
    def window(self) -> Window:
        return _ONE_TAP if isinstance(self.op, Linear | LinearBackward) else self.op.window

    @property
    def channels(self) -> int:
        return self.op.x.shape[-1]

    @property
    def outputs(self) -> int:
        return self.op.weight.shape[1]

    @property
    def images(self) -> int:
        return self.op.x.size // (self.window.input_positions * self.channels)

    @property
    def output_rows(self) -> int:
        return self.images * self.window.output_positions

    @property
    def pays(self) -> bool:
        """Whether the layer is quicker in halves, copies included. Both passes agree on it."""
        rows = self.output_rows
        inputs = self.op.weight.shape[0]
        largest = max(
            self.op.x.size // self.channels * pitch_of(self.channels),
            max(rows, inputs) * pitch_of(self.outputs),
        )
        phases = prod(axis.stride for axis in self.window.axes)
        if rows < FEWEST_ROWS:
            return False
        if not self.target.half or largest > MAX_ELEMENTS or phases > _MOST_PHASES:
            return False
        if self.target.half == "bfloat16":
            zeros = self.window.taps * (pitch_of(self.channels) - self.channels)
            if zeros > max(inputs, ZEROS_FOR_EACH_OUTPUT * self.outputs):
                return False
            # A thin layer counts as whole tiles: it gains by letting its neighbours store halves.
            return rows * max(inputs, 64) * max(self.outputs, 64) >= LEAST_FOR_BFLOAT16
        values = self.op.x.size + self.op.weight.size + rows * self.outputs
        return rows * self.op.weight.size >= LEAST_FOR_FLOAT16 + MULTIPLIES_TO_COPY * values

    def output(self, product: Product) -> Kernels:
        yield from self._copies(self.op.x, self.op.weight)
        yield from self.output_part(product).kernels()

    def output_part(self, product: Product) -> "HalfProduct":
        depth = self.window.taps * pitch_of(self.channels)
        operands = self.op.x, self.op.weight
        return self._product(product, "OutputOperands", operands, self.output_rows, depth)

    def input_gradient(self, product: Product, dy: Tensor) -> Kernels:
        yield from self._copies(dy, self.op.weight)
        parts = self.input_gradient_parts(product, dy)
        for number, part in enumerate(parts):
            for kernel in part.kernels():
                yield replace(kernel, divided_pointer="dx", part=number) if parts[1:] else kernel

    def input_gradient_parts(self, product: Product, dy: Tensor) -> list["HalfProduct"]:
        """Return a product for each phase of the stride."""
        phases = list(itertools.product(*map(_phases, self.window.zyx)))
        parts = []
        for axes in phases:
            rows = self.images * prod(axis["OUTPUT"] for axis in axes)
            depth = prod(axis["FILTER"] for axis in axes) * pitch_of(self.outputs)
            part = self._product(
                product, "InputGradientOperands", (dy, self.op.weight), rows, depth
            )
            # A phase that no tap reaches has no depth, but its kernel still divides by the filter.
            named = {
                name: {**axis, "FILTER": max(axis["FILTER"], 1)}
                for name, axis in zip("ZYX", axes, strict=True)
            }
            constants = {**part.constants, "Phase": named}
            parts.append(replace(part, constants=constants, may_split=len(phases) == 1))
        return parts

    def weight_gradient(self, product: Product, dy: Tensor) -> Kernels:
        yield from self._copies(self.op.x, dy)
        rows = self.window.taps * pitch_of(self.channels)
        operands = self.op.x, dy
        part = self._product(product, "WeightGradientOperands", operands, rows, self.output_rows)
        yield from part.kernels()

    def _copies(self, *tensors: Tensor) -> Kernels:
        for tensor in tensors:
            yield from HalfCopy(tensor, self.target).kernels()

    def _product(
        self, epilogue: Product, kind: str, operands: tuple[Tensor, Tensor], rows: int, depth: int
    ) -> "HalfProduct":
        a, b = (HalfCopy(operand, self.target) for operand in operands)
        constants = {
            "CHANNELS": self.channels,
            "CHANNEL_PITCH": pitch_of(self.channels),
            "OUTPUT_PITCH": pitch_of(self.outputs),
            **window_constants(self.window),
        }
        return HalfProduct(epilogue, kind, a, b, rows, depth, constants, self.target)


def _phases(axis: Axis) -> list[dict[str, int]]:
    """Describes, for each remainder of an input position under the stride, the axis along which
    the taps that reach those positions slide over dy."""
    tap_step = axis.stride // gcd(axis.stride, axis.dilation)
    phases = []
    for remainder in range(min(axis.stride, axis.size)):
        starts = [remainder + axis.padding - tap * axis.dilation for tap in range(axis.filter)]
        taps = [tap for tap, start in enumerate(starts) if start % axis.stride == 0]
        first_tap = taps[0] if taps else 0
        phases.append(
            {
                "SIZE": axis.output,
                "OUTPUT": ceil_div(axis.size - remainder, axis.stride),
                "FILTER": len(taps),
                "STRIDE": 1,
                "DILATION": -(tap_step * axis.dilation // axis.stride),
                "PADDING": -(starts[first_tap] // axis.stride),
                "IS_PADDED": axis.size > 1 or axis.padded > 1,
                "REMAINDER": remainder,
                "FIRST_TAP": first_tap,
                "TAP_STEP": tap_step,
            }
        )
    return phases


@dataclass(frozen=True)
class HalfProduct:
    """One product of halves. `operands` names the struct that says where their values lie."""

    epilogue: Product
    operands: str
    a: HalfCopy
    b: HalfCopy
    rows: int  # of A, with any padding
    depth: int
    constants: Constants
    target: Target
    may_split: bool = True

    @property
    def tiling(self) -> half_tiling.HalfTiling:
        columns = self.epilogue.sizes.columns
        return half_tiling.choose(self.rows, columns, self.depth, self.may_split, self.target)

    @property
    def partials(self) -> Tensor:
        return self.epilogue.partials_for(self.tiling.splits)

    def multiply_kernel(self, stores: bool) -> Kernel:
        """Describe the tiled kernel. Unless it `stores`, each split's sums are left in
        `partials`."""
        tiling = self.tiling
        shape = tiling.shape
        epilogue = self.epilogue
        is_alone = shape.resident_blocks(self.target) == 1
        operands = {
            "a": self.a.values,
            "b": self.b.values,
            "a_unit": self.a.unit,
            "b_unit": self.b.unit,
        }
        return Kernel(
            file="half_product",
            function=f"multiply_halves<{self.operands}, {epilogue.problem}>",
            constants={
                **epilogue.all_constants,
                **self.constants,
                "ROWS": self.rows,
                "DEPTH": self.depth,
                "TILE_M": shape.rows,
                "TILE_N": shape.columns,
                "STAGES": shape.stages,
                "AHEAD": shape.ahead,
                "STEPS": tiling.steps,
                "SPLITS": tiling.splits,
                **half_tiling.instruction_constants(self.target),
            },
            reads=operands | dict(epilogue.reads) if stores else operands,
            writes={**epilogue.writes, "partials": None} if stores else {"partials": self.partials},
            blocks=tiling.blocks,
            shared_floats=shape.shared_bytes // 4,
            needs_many_registers=is_alone,
            launch_group="one tile at a time" if is_alone else "two tiles at a time",
            wants_bfloat16=epilogue.activations,
        )

    def kernels(self) -> Kernels:
        is_split = self.tiling.splits > 1
        yield self.multiply_kernel(stores=not is_split)
        if is_split:
            reduction = self.epilogue.reduction_kernel(self.partials, self.target, by_rows=False)
            yield replace(reduction, wants_bfloat16=self.epilogue.activations)
