"""The first ops of a plan, which bring a batch from the data set to the first layer.

`Gather` and `GatherRows` copy from the data set. Every other change to a batch, such as an
augmentation, is an ordinary op on what they copied.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from trainnet.backends import ops
from trainnet.backends.interface import Array
from trainnet.backends.ops import DATA_LAYER, Gather, Tensor
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.loss import WeightedLossSpec
from trainnet.network.augmentation import emit_augmentation
from trainnet.network.builder import Builder, Value
from trainnet.network.parameters import Order


@dataclass(frozen=True)
class SourceLayout:
    """How a data set lies in memory. Its length is no part of a plan."""

    dtype: str
    stride: int
    target_stride: int
    has_lengths: bool
    relative: tuple[int, ...] | None = None  # the inputs that windows take their last value from


class Feed:
    """A feed emits the ops that make a batch, and holds the tables that the host fills for them.

    `rows` is the number of batches that the host can hand over at one time.
    """

    def __init__(self, builder: Builder, config: Config, source: SourceLayout, rows: int) -> None:
        self.builder = builder
        self.config = config
        self.source = source
        self.rows = rows
        self.schedule: Tensor | None = None
        self.controls: Tensor | None = None
        self.draws: Tensor | None = None
        if builder.training:
            self.schedule = builder.named("schedule", rows, len(ops.Control))
            self.controls = builder.named("controls", len(ops.Control))
        builder.layer = DATA_LAYER
        builder.emit(
            ops.OpenBatch(clock=builder.clock, schedule=self.schedule, controls=self.controls)
        )
        self.gather = self._gather()
        builder.emit(self.gather)

    def _gather(self) -> Gather:
        builder = self.builder
        source = self.source
        shape = self.config.input
        # Wide numbers may have an offset that float32 would round away.
        center_dtype = "float32" if source.dtype in ("uint8", "int16", "float32") else "float64"
        lengths = Tensor("source.lengths", (), "int32") if source.has_lengths else None
        return Gather(
            clock=builder.clock,
            order=builder.named("order", self.rows, builder.batch, dtype="int32"),
            source=Tensor("source.inputs", (), source.dtype),
            source_stride=source.stride,
            source_lengths=lengths,
            center=builder.named("center", shape.channels, dtype=center_dtype),
            scale=builder.named("scale", shape.channels),
            x=builder.temporary(
                builder.batch, shape.steps or 1, prod(shape.dims[1:]), shape.channels
            ),
            lengths=builder.temporary(builder.batch, dtype="int32"),
        )

    def gather_rows(self, name: str, stride: int, size: int, dtype: str = "float32") -> Tensor:
        """Return [batch, size] from the data set's array `name`, whose samples are `stride` apart.

        `Engine.sources` binds the name to its array.
        """
        rows = self.builder.temporary(self.builder.batch, size, dtype=dtype)
        self.builder.emit(
            ops.GatherRows(
                clock=self.builder.clock,
                order=self.gather.order,
                table=Tensor(f"source.{name}", (), dtype),
                stride=stride,
                rows=rows,
            )
        )
        return rows

    def targets(self) -> Tensor:
        """Emit the ops that make the targets, and return those as [batch, values]."""
        config = self.config
        stride = self.source.target_stride
        size = (config.output.steps or 1) * config.target_size
        dtype = "int32" if config.loss.for_classes else "float32"
        targets = self.gather_rows("targets", stride, size, dtype)
        if self.source.relative is None:
            return targets
        anchors = self.gather_rows("anchors", stride, stride)
        changes = self.builder.temporary(*targets.shape)
        self.builder.emit(ops.SubtractRow(x=targets, row=anchors, y=changes))
        return changes

    def class_weights(self) -> Tensor | None:
        """Emit the op that gives each sample the loss's weights, as [batch, classes or labels]."""
        config = self.config
        if not (isinstance(config.loss, WeightedLossSpec) and config.loss.class_weights):
            return None
        count = config.output.step_size // getattr(config.data, "horizon", 1)
        return self.gather_rows("class_weights", 0, count)

    def loss_weights(self) -> Tensor | None:
        """Emit the op that gives each window a `scaled` loss's weights, as [batch, targets]."""
        count = self.source.target_stride
        return (
            self.gather_rows("loss_weights", count, count) if self.config.loss.is_scaled else None
        )

    def inputs(self) -> Value:
        """Emit the ops that change the gathered inputs, and return what the first layer takes."""
        config = self.config
        x = self.gather.x
        if self.source.relative is not None:
            x = self._relative(x, self.source.relative)
        self._clean = x
        if self.builder.training and config.augment:
            x, self._clean, self.draws = emit_augmentation(self.builder, config, self.gather, x)
        return self._as_input(x)

    def inputs_as_targets(self) -> Tensor:
        """Return an autoencoder's targets: the result of `inputs`, without any added noise."""
        plain = Order.plain(self.config.input.step_size)
        return self.builder.arranged(self._as_input(self._clean), plain).tensor

    def _as_input(self, x: Tensor) -> Value:
        shape = self.config.input
        order = Order.channels_last(shape.dims)
        return Value(x.view(-1), shape, order, self.gather.lengths, learns=False)

    def _relative(self, x: Tensor, columns: tuple[int, ...]) -> Tensor:
        places = _last_row_places(x.shape[1:], self.source.stride, columns)
        anchors = self.builder.constant(lambda _: places, places.size, dtype="int32")
        y = self.builder.temporary(*x.shape)
        gather = self.gather
        self.builder.emit(
            ops.Recenter(anchors=anchors, center=gather.center, scale=gather.scale, x=x, y=y)
        )
        return y


def _last_row_places(shape: tuple[int, ...], row_size: int, columns: tuple[int, ...]) -> Array:
    """Return, for each value of a gathered window, the place of its column's last value.

    The other columns get -1. `shape` is [steps, positions, channels], which `input.shape` may have
    made differ from the window's own rows and columns.
    """
    steps, positions, channels = shape
    size = prod(shape)
    in_source = np.arange(size).reshape(steps, channels, positions).transpose(0, 2, 1).ravel()
    last_row = np.argsort(in_source)[-row_size:]
    column = in_source % row_size
    return np.where(np.isin(column, columns), last_row[column], -1)
