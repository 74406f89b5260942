"""The ops that have tuned kernels. With `generic_ops.py`, they are all that a backend has to run.

Activations are channels last, [rows, ...axes, channels]. A row is a sample, or one step of a
sample: step `t` of sample `b` is row `b * steps + t`. `lengths[b]` counts a sample's real steps
(1 without a sequence), and is 0 for the unused end of a last batch. Rows past a length hold
finite values and get zero gradients, so only the ops that take `lengths` need to know of them.
Every op overwrites its outputs unless its comment says otherwise.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cached_property
from math import prod
from typing import ClassVar, Self

from trainnet.backends.activations import ACTIVATIONS, X, activation_gradient
from trainnet.backends.expressions import Expr, walk
from trainnet.netcfg.geometry import (
    GATES,
    Cell,
    PoolingMode,
    Rule,
    Window,
)

ITEM_BYTES = {
    "uint8": 1,
    "int16": 2,
    "int32": 4,
    "int64": 8,
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
}

# The layer of the ops that make a batch. A GPU runs them a step early, all but OpenBatch. So they
# may read `clock[NEXT]`, but not `clock[CURRENT]`, the controls or any weight.
DATA_LAYER = ".data"


@dataclass(frozen=True)
class Tensor:
    """A name for memory, seen in one shape. A backend binds the name to a buffer."""

    name: str
    shape: tuple[int, ...]
    dtype: str = "float32"

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * ITEM_BYTES[self.dtype]

    def view(self, *shape: int) -> "Tensor":
        known = abs(prod(shape))
        shape = tuple(self.size // known if size == -1 else size for size in shape)
        if prod(shape) != self.size:
            raise ValueError(f"cannot view {self} as {shape}")
        return replace(self, shape=shape)

    def expression(self, *shape: int) -> Expr:
        """Return the tensor's values as the leaf of an expression, by default in its own shape."""
        return Expr("tensor", shape=self.view(*(shape or self.shape)).shape, setting=self.view(-1))


class Clock(IntEnum):
    """The int32 cells of `clock`. OpenBatch opens a batch, and Loss or Collect closes it."""

    NEXT = 0  # the row of the feed that is gathered next
    CURRENT = 1  # the row of the open batch
    FIRST = 2  # batches trained before the feed's row 0


class Control(IntEnum):
    """The float32 cells of `controls`: the numbers of one batch, which compile into nothing."""

    LOSS_SCALE = 0  # 1 / the targets that the loss is a mean of
    RATE = 1
    MOMENTUM = 2  # or Adam's first beta
    MOMENTUM_REST = 3  # 1 - MOMENTUM, rounded once
    DECAY = 4  # of the squared gradient: the second beta, alpha or rho
    DECAY_REST = 5
    EPSILON = 6
    WEIGHT_DECAY = 7
    L1 = 8
    FIRST_CORRECTION = 9  # 1 / (1 - beta1^step)
    SECOND_CORRECTION = 10  # 1 / sqrt(1 - beta2^step)
    CLIP_NORM = 11
    AVERAGE_RATE = 12  # the fraction of the average that the new weights replace
    CONTINUES = 13  # 1 when this batch adds to the gradient of the one before
    APPLIES = 14  # 1 when this batch ends a step


@dataclass(frozen=True)
class Activation:
    kind: str  # one of ACTIVATIONS
    slope: float = 0.0

    @property
    def formula(self) -> Expr:
        return ACTIVATIONS[self.kind](X, self.slope)

    @property
    def gradient(self) -> Expr:
        return activation_gradient(self.kind, self.slope)

    @property
    def derives_from_output(self) -> bool:
        """Whether the derivative needs only the output, so that the input need not be kept."""
        return X not in walk([self.gradient])


@dataclass(frozen=True, kw_only=True, eq=False)
class Op:
    """An op names its tensors and its constants. Equal fields give the same kernels."""

    # The layer that it is timed under. A name such as `.data` or `.loss` is another part of a step.
    layer: str = field(default="", repr=False)
    backward: bool = field(default=False, repr=False)

    def tensors(self) -> dict[str, Tensor]:
        """Return the tensors in use, by field name."""
        return dict(self._field_tensors)

    @cached_property
    def _field_tensors(self) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        for item in fields(self):
            value = getattr(self, item.name)
            if isinstance(value, Tensor):
                found[item.name] = value
            elif isinstance(value, Op):
                found |= value.tensors()
        return found

    def anonymous(self) -> Self:
        """Return this op with each tensor named after its field, as its kernels see it."""
        changes: dict[str, Tensor | Op] = {}
        for item in fields(self):
            value = getattr(self, item.name)
            if isinstance(value, Tensor):
                changes[item.name] = replace(value, name=item.name)
            elif isinstance(value, Op):
                changes[item.name] = value.anonymous()
        return replace(self, **changes)  # type: ignore[arg-type]

    @property
    def multiplies(self) -> int:
        """The number of multiply-adds in the op's matrix products."""
        return 0


def count_uses(ops: Iterable[Op]) -> Counter[str]:
    """Count the uses of each tensor by its name. With two, it leads from one op to one other."""
    return Counter(tensor.name for op in ops for tensor in op.tensors().values())


@dataclass(frozen=True, kw_only=True, eq=False)
class ForwardWithEpilogue(Op):
    """An op that can apply the activation after it to its own `y`."""

    x: Tensor
    y: Tensor
    activation: Activation | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class BackwardWithEpilogue(Op):
    """A backward op that can also pass `dx` through the activation that made `x`."""

    x: Tensor
    dy: Tensor
    dx: Tensor | None
    activation: Activation | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class OpenBatch(Op):
    """Opens a batch: `clock[CURRENT] = clock[NEXT]`, and `controls` = that row of `schedule`."""

    clock: Tensor
    schedule: Tensor | None  # [feed rows, controls]
    controls: Tensor | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Gather(Op):
    """Computes x = (source - center) * scale, for the samples in `order[clock[NEXT]]`.

    The sources are channels first and of any length, so their shapes are left empty.
    """

    clock: Tensor
    order: Tensor  # int32 [feed rows, batch]; -1 is no sample
    source: Tensor
    source_stride: int  # from one sample to the next; less than a sample for sliding windows
    source_lengths: Tensor | None
    center: Tensor  # [channels]
    scale: Tensor
    x: Tensor  # [batch, steps, positions, channels]; zero past a length
    lengths: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class GatherRows(Op):
    """Copies to `rows[b]` the values of `table` from `order[clock[NEXT], b] * stride` on.

    The unused end of a last batch gets those of sample 0.
    """

    clock: Tensor
    order: Tensor
    table: Tensor  # of any length, so its shape is left empty
    stride: int
    rows: Tensor  # [batch, values]


@dataclass(frozen=True, kw_only=True, eq=False)
class Recenter(Op):
    """Measures values of a gathered x from others of their sample, in place of `center`.

    Value i becomes `(raw[i] - raw[anchors[i]]) * scale`, where `raw` is x before Gather scaled it.
    """

    anchors: Tensor  # int32 [values of a sample]; -1 leaves a value as it is
    center: Tensor
    scale: Tensor
    x: Tensor
    y: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class SubtractRow(Op):
    """Subtracts row [batch, width] from each row of x [batch, rows * width]."""

    x: Tensor
    row: Tensor
    y: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class Augmentation(Op):
    """Changes each sample of a gathered x by its `DRAWS` numbers. y is zero past a length."""

    DRAWS: ClassVar[int]

    clock: Tensor
    draws: Tensor  # [feed rows, batch, numbers], of which row `clock[NEXT]` is read
    first: int  # the column of this op's first number
    lengths: Tensor
    x: Tensor
    y: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class Warp(Augmentation):
    """Resamples each image bilinearly, by the numbers w.

    Pixel (row, column) is read at (w0 row + w1 column + w2, w3 row + w4 column + w5). Around an
    image lies what Gather makes of a zero.
    """

    DRAWS = 6

    width: int
    center: Tensor
    scale: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class Recolor(Augmentation):
    """Changes each image's saturation, contrast and brightness, by those three factors.

    In the data's units, they multiply a pixel's distance from the mean of its own channels, then
    from the mean of `center`, and then from zero.
    """

    DRAWS = 3

    center: Tensor
    scale: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class Jitter(Augmentation):
    """Computes y[step] = factor * x[step - shift] + deviation * noise.

    The numbers are factor, shift, deviation and key. Beyond a sequence's ends, x is its first or
    last real step. Value i of a sample has as its noise the four bytes of `mix(mix(i) + key)`,
    summed and standardized, which is close to normal.
    """

    DRAWS = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class Blend(Augmentation):
    """Computes y[step] = x[step] + deviation * x[step] @ noise, for a sequence of vectors.

    The numbers are deviation and key. noise is [channels, channels], and is drawn as Jitter's is.
    """

    DRAWS = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Collect(Op):
    """Closes a batch: `results[clock[CURRENT]] = x`."""

    x: Tensor
    clock: Tensor
    results: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class Update(Op):
    """One step of `rule` on `weight` and its state, in place. All tensors have one shape."""

    rule: Rule
    controls: Tensor
    weight: Tensor
    dweight: Tensor | None  # None inside the op that computes the gradient
    first: Tensor | None = None  # momentum, or Adadelta's mean squared update
    second: Tensor | None = None  # the squared gradient's mean or sum
    average: Tensor | None = None
    factor: Tensor | None = None  # [1], multiplies the gradient
    penalized: bool = False  # apply WEIGHT_DECAY and L1
    conditional: bool = False  # do nothing unless APPLIES
    # The same step for each parameter within these tensors, if none has to wait for the others.
    pieces: tuple["Update", ...] = field(default=(), repr=False)


@dataclass(frozen=True, kw_only=True, eq=False)
class Accumulate(Op):
    """total = x, plus the old total when CONTINUES."""

    controls: Tensor
    x: Tensor
    total: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class ClipFactor(Op):
    """factor[0] = min(1, CLIP_NORM / (|x| + 1e-6))."""

    controls: Tensor
    x: Tensor
    factor: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class Linear(ForwardWithEpilogue):
    """y [rows, outputs] = x [rows, inputs] @ weight [inputs, outputs] + bias."""

    weight: Tensor
    bias: Tensor | None

    @property
    def multiplies(self) -> int:
        return self.x.shape[0] * self.weight.size


@dataclass(frozen=True, kw_only=True, eq=False)
class LinearBackward(BackwardWithEpilogue):
    """The gradients of `Linear`.

    With `update`, the weight's gradient is applied after dx is taken, and is never stored.
    """

    weight: Tensor
    dweight: Tensor | None
    dbias: Tensor | None
    update: Update | None = None

    @property
    def learns(self) -> bool:
        return bool(self.dweight or self.update)

    @property
    def multiplies(self) -> int:
        return self.x.shape[0] * self.weight.size * (bool(self.dx) + self.learns)


@dataclass(frozen=True, kw_only=True, eq=False)
class Convolution(ForwardWithEpilogue):
    """Convolves x [rows, positions, channels] with weight [taps * channels, outputs].

    `y_lengths` counts each row's real outputs along time. A kernel may leave zeros past them.
    """

    window: Window
    weight: Tensor
    bias: Tensor | None
    y_lengths: Tensor | None = None

    @property
    def multiplies(self) -> int:
        return self.y.size * self.weight.shape[0]


@dataclass(frozen=True, kw_only=True, eq=False)
class ConvolutionBackward(BackwardWithEpilogue):
    window: Window
    weight: Tensor
    dweight: Tensor | None
    dbias: Tensor | None
    y_lengths: Tensor | None = None  # past these dy is zero, so a kernel need not read it

    @property
    def multiplies(self) -> int:
        return self.dy.size * self.weight.shape[0] * (bool(self.dx) + bool(self.dweight))


@dataclass(frozen=True, kw_only=True, eq=False)
class DepthwiseConvolution(ForwardWithEpilogue):
    """Convolves each channel of x [rows, positions, channels] with its column of weight."""

    window: Window
    weight: Tensor  # [taps, channels]
    bias: Tensor | None

    @property
    def multiplies(self) -> int:
        return self.y.size * self.window.taps


@dataclass(frozen=True, kw_only=True, eq=False)
class DepthwiseConvolutionBackward(BackwardWithEpilogue):
    window: Window
    weight: Tensor
    dweight: Tensor | None
    dbias: Tensor | None

    @property
    def multiplies(self) -> int:
        return self.dy.size * self.window.taps * (bool(self.dx) + bool(self.dweight))


@dataclass(frozen=True, kw_only=True, eq=False)
class Pooling(ForwardWithEpilogue):
    """Reduces each window of x [rows, positions, channels] to its maximum or mean.

    With `lengths`, a row's last axis ends at its length.
    """

    window: Window
    mode: PoolingMode
    lengths: Tensor | None
    choices: Tensor | None  # int32, like y: the tap that won, for `max`


@dataclass(frozen=True, kw_only=True, eq=False)
class PoolingBackward(BackwardWithEpilogue):
    window: Window
    mode: PoolingMode
    lengths: Tensor | None
    choices: Tensor | None


@dataclass(frozen=True, kw_only=True, eq=False)
class BatchNorm(ForwardWithEpilogue):
    """Normalizes each channel of x [batch, steps, positions, channels].

    With `momentum`, it uses the real rows' statistics and updates the running ones. Without, it
    uses the running ones. Either way it stores what it used. y is zero past a length.
    """

    lengths: Tensor
    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_variance: Tensor
    statistics: Tensor  # [2, channels]: mean, and 1 / standard deviation
    momentum: float | None
    epsilon: float


@dataclass(frozen=True, kw_only=True, eq=False)
class BatchNormBackward(BackwardWithEpilogue):
    """The gradients of `BatchNorm`.

    Without `dweight` the layer is frozen, and its statistics did not depend on x.
    """

    lengths: Tensor
    weight: Tensor
    statistics: Tensor
    dweight: Tensor | None
    dbias: Tensor | None


@dataclass(frozen=True, kw_only=True, eq=False)
class RnnOp(Op):
    """One direction of one recurrent layer.

    Gates are in PyTorch's order: input, forget, cell and output for an LSTM, and reset, update and
    new for a GRU. Each has an input term, from x, and a hidden term, from the state.
    """

    cell: Cell
    direction: int  # 1 runs from a sample's last real step to its first
    last: bool  # y is [batch, 1, directions, hidden]; else [batch, steps, directions, hidden]
    lengths: Tensor
    weight: Tensor  # [hidden, gates * hidden]
    gates: Tensor  # [batch, steps, gates * hidden]
    previous: Tensor  # [batch, steps, hidden]: the state before each step
    memory: Tensor | None  # like it: an LSTM's cell before the step; a GRU's hidden new-gate term

    @property
    def gate_count(self) -> int:
        return GATES[self.cell]

    @property
    def multiplies(self) -> int:
        return self.gates.size * self.weight.shape[0]


@dataclass(frozen=True, kw_only=True, eq=False)
class Rnn(RnnOp):
    """Runs the steps. `gates` comes in as the input terms, and leaves as the activated gates.

    It writes only its direction of y. Past a length, y and `previous` are zero.
    """

    bias: Tensor
    y: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class RnnBackward(RnnOp):
    dy: Tensor
    dgates: Tensor  # of the input terms; zero past a length
    dhidden: Tensor | None  # of the hidden terms, which differ only in a GRU


@dataclass(frozen=True, kw_only=True, eq=False)
class Shorthand(Op):
    """A common map under a name of its own. A finished plan has the map in its place."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Activate(Shorthand):
    activation: Activation
    x: Tensor
    y: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class ActivateBackward(Shorthand):
    activation: Activation
    saved: Tensor  # the output when the derivative follows from it, else the input
    dy: Tensor
    dx: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class Dropout(Op):
    """Drops channels of x [rows, positions, channels], with one draw for all positions.

    The same op is the backward pass.

    Draw i is kept when `mix(mix(i) + mix(seed[0] + mix(batch))) >= probability * 2^32`, where
    batch is `clock[FIRST] + clock[CURRENT]` and `mix` is the one in `hashing`.
    """

    probability: float
    seed: Tensor
    clock: Tensor
    x: Tensor
    y: Tensor

    @property
    def threshold(self) -> int:
        return int(self.probability * 2**32)


@dataclass(frozen=True, kw_only=True, eq=False)
class Transpose(Shorthand):
    """Copies x [rows, a, b] to y [rows, b, a]."""

    x: Tensor
    y: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class Add(Shorthand):
    x: Tensor
    other: Tensor
    y: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class Mask(Shorthand):
    """Copies x [batch, steps, features] to y, with zeros past each length.

    The same op is the backward pass.
    """

    lengths: Tensor
    x: Tensor
    y: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class SlideLengths(Op):
    """y = the lengths that are left when `window` slides along sequences of lengths x.

    If `transposed`, y = the lengths that `window` would leave x of, as `Axis.size_for` has them.
    """

    window: Window
    transposed: bool = False
    x: Tensor
    y: Tensor
