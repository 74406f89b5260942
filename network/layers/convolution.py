"""The ops of `convolution`: over each image, or along time on a sequence of vectors.

A transposed convolution is the input gradient of a plain one, so it has the same ops in the
opposite passes.
"""

from dataclasses import replace
from math import isqrt, prod

from trainnet.backends import expressions as ex
from trainnet.backends import ops
from trainnet.backends.derivatives import gradients
from trainnet.backends.expressions import Expr
from trainnet.backends.ops import Tensor
from trainnet.netcfg.geometry import Window
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.convolution import ConvolutionSpec
from trainnet.network.builder import Builder, Value
from trainnet.network.composing import Composer
from trainnet.network.expression_ops import ExpressionOps
from trainnet.network.layers.sliding import is_ragged_in_time, window_output
from trainnet.network.parameters import Order, Parameter


class _Filters:
    """A weight as the ops of a plain convolution from `inputs` channels read it.

    Groups of one input and one output have ops of their own. Any other groups become the blocks on
    the diagonal of a dense weight.
    """

    def __init__(
        self,
        builder: Builder,
        window: Window,
        weight: Parameter,
        inputs: int,
        y_lengths: Tensor | None = None,
    ) -> None:
        self.y_lengths = y_lengths
        self.builder = builder
        self.window = window
        self.parameter = weight
        self.inputs = inputs
        self.outputs, group_inputs = weight.shape[:2]
        self.groups = inputs // group_inputs
        self.is_depthwise = self.groups == inputs == self.outputs > 1
        self.weight = builder.weight(weight)
        self.grouped = self.weight.expression(window.taps, 1, group_inputs, self.groups, -1)
        self.dense: Expr | None = None
        if self.groups > 1 and not self.is_depthwise:
            numbers = ex.arange(self.groups)
            is_own = ex.equal(numbers.reshape(1, -1, 1, 1, 1), numbers.reshape(1, 1, 1, -1, 1))
            self.dense = ex.where(is_own, self.grouped, 0)
            self.weight = builder.temporary(window.taps * inputs, self.outputs)
            ExpressionOps(builder).store(self.dense, self.weight)

    def _as_input(self, tensor: Tensor) -> Tensor:
        return tensor.view(-1, self.window.input_positions, self.inputs)

    def _as_output(self, tensor: Tensor) -> Tensor:
        return tensor.view(-1, self.window.output_positions, self.outputs)

    def forward(self, x: Tensor, y: Tensor, bias: Tensor | None = None) -> None:
        kind = ops.DepthwiseConvolution if self.is_depthwise else ops.Convolution
        x = self._as_input(x)
        y = self._as_output(y)
        self._emit(kind(window=self.window, x=x, y=y, weight=self.weight, bias=bias))

    def _emit(self, op: ops.Op) -> None:
        if isinstance(op, ops.Convolution | ops.ConvolutionBackward):
            op = replace(op, y_lengths=self.y_lengths)
        self.builder.emit(op)

    def backward(
        self, x: Tensor, dy: Tensor, dx: Tensor | None, learns: bool, dbias: Tensor | None = None
    ) -> None:
        """Emit the input's gradient if there is a `dx`, and the weight's if it `learns`."""
        builder = self.builder
        kind = ops.DepthwiseConvolutionBackward if self.is_depthwise else ops.ConvolutionBackward
        dweight = self.parameter.tensor("gradient") if learns else None
        ddense = (
            builder.temporary(*self.weight.shape) if learns and self.dense is not None else None
        )
        self._emit(
            kind(
                window=self.window,
                x=self._as_input(x),
                dy=self._as_output(dy),
                dx=dx and self._as_input(dx),
                weight=self.weight,
                dweight=ddense or dweight,
                dbias=dbias,
            )
        )
        if dweight and ddense and self.dense is not None:
            (blocks,) = gradients(self.dense, ddense.expression(*self.dense.shape), [self.grouped])
            ExpressionOps(builder).store(blocks, dweight)


def convolution(builder: Builder, layer: Layer, spec: ConvolutionSpec, value: Value) -> Value:
    """Emit a convolution of x [images, positions, channels], with its backward pass."""
    window = spec.window(layer.input)
    value = builder.arranged(value)
    # Without padding at the end, no real output's window holds a step past the length.
    if is_ragged_in_time(value) and (spec.transposed or window.axes[0].padding_after):
        value = _masked(builder, value)
    _, group_inputs, *sizes = layer.parameter_shapes["weight"]
    bound = (group_inputs * prod(sizes)) ** -0.5
    weight = builder.parameter(layer, "weight", bound, Order.of(1, group_inputs, window.taps))
    bias = builder.parameter(layer, "bias", bound) if spec.bias else None
    out = window_output(builder, layer, window, value, weight.is_trained, spec.transposed)
    if spec.transposed:
        _transposed(builder, _Filters(builder, window, weight, spec.num_output), value, out)
        return _with_bias(builder, out, bias) if bias else out
    if 1 < spec.groups == value.shape.channels < spec.num_output:
        value = _with_copied_channels(builder, value, spec.num_output // spec.groups)
    y_lengths = out.lengths if is_ragged_in_time(value) else None
    filters = _Filters(builder, window, weight, value.shape.channels, y_lengths)
    filters.forward(value.tensor, out.tensor, builder.weight(bias) if bias else None)

    def backward(dy: Tensor) -> None:
        dbias = builder.weight_gradient(bias)
        filters.backward(value.tensor, dy, builder.gradient(value), weight.is_trained, dbias)

    builder.on_backward(out, backward)
    return out


def _transposed(builder: Builder, filters: _Filters, value: Value, out: Value) -> None:
    filters.backward(out.tensor, value.tensor, out.tensor, learns=False)

    def backward(dy: Tensor) -> None:
        if value.learns:
            filters.forward(dy, builder.needed_gradient(value))
        if filters.parameter.is_trained:
            filters.backward(dy, value.tensor, None, learns=True)

    builder.on_backward(out, backward)


def _with_bias(builder: Builder, value: Value, bias: Parameter) -> Value:
    """Add the bias by bands of rows, so that its gradient is summed by many workers at once."""
    composer = Composer(builder)
    channels = value.shape.channels
    rows = value.tensor.size // channels
    band = next(size for size in range(isqrt(rows), 0, -1) if rows % size == 0)
    x = composer.read(value).reshape(-1, band, channels)
    shifts = composer.weight(bias).reshape(1, 1, channels).expand(rows // band, 1, channels)
    return composer.write(x + shifts, value.shape, value.lengths)


def _with_copied_channels(builder: Builder, value: Value, copies: int) -> Value:
    """Repeat each channel, so that several filters for each become one filter for each copy."""
    composer = Composer(builder)
    x = composer.read(value).reshape(-1, 1)
    channels, *sizes = value.shape.dims
    shape = value.shape.with_dims(channels * copies, *sizes)
    return composer.write(x.expand(x.shape[0], copies), shape, value.lengths)


def _masked(builder: Builder, value: Value) -> Value:
    """Zero the steps past each sequence's end, which a filter must read as padding."""
    out = builder.output(value)
    shape = (builder.batch, value.steps, -1)

    def mask(x: Tensor, y: Tensor) -> None:
        builder.emit(ops.Mask(lengths=value.lengths, x=x.view(*shape), y=y.view(*shape)))

    mask(value.tensor, out.tensor)
    builder.on_backward(out, lambda dy: mask(dy, builder.needed_gradient(value)))
    return out
