"""What a series model does around its network: each series' own scale, and `relative`."""

import numpy as np

from trainnet.backends.interface import Array
from trainnet.models.onnx.graph import Graph
from trainnet.models.series.windows import WindowLayout

ML_DOMAIN = "ai.onnx.ml"  # of the node that looks names up


class SeriesFrame:
    """`x` is the windows [batch, window, inputs] as the model's one input scaler takes them."""

    def __init__(self, graph: Graph, layout: WindowLayout, x: str) -> None:
        self.graph, self.layout, self.x = graph, layout, x
        self.level: str | None = None  # [batch, 1, targets]
        self.target_scale: list[str] = []  # center and spread, like it
        past = self._past_targets() if layout.needs_past_targets else None
        if layout.columns.series:
            self._scale_by_series(past)
        if past and layout.spec.relative:
            self.level = graph.take(past, [-1], axis=1)
            if self.target_scale:
                self.level = self._scaled(self.level, *self.target_scale)
            last = graph.take(self.x, [-1], axis=1)
            self.x = graph.op("Sub", self.x, graph.op("Mul", last, graph.constant(self.relative)))

    @property
    def relative(self) -> Array:
        """[inputs]: true where the window's last value stands for the scaler's center."""
        columns = self.layout.columns
        flags = np.isin(np.arange(len(columns.inputs)), list(columns.target_inputs))
        return flags & self.layout.spec.relative

    def _past_targets(self) -> str:
        if (places := self.layout.target_places) is not None:
            return self.graph.take(self.x, places, axis=2)
        shape = ("batch", self.layout.spec.window, len(self.layout.columns.targets))
        return self.graph.input("past_targets", np.float32, shape)

    def _scaled(self, x: str, center: str, spread: str) -> str:
        return self.graph.op("Div", self.graph.op("Sub", x, center), spread)

    def _scale_by_series(self, past: str | None) -> None:
        graph, columns = self.graph, self.layout.columns
        own = list(columns.own_scale)
        parts = [graph.take(self.x, own, axis=2)] * bool(own) + ([past] if past else [])
        if not parts:
            return
        width = len(own) + len(columns.targets) * bool(past)
        scale = self._saved_or_own(graph.op("Concat", *parts, axis=2), width)
        if past:
            self.target_scale = [graph.take(part, range(len(own), width), 2) for part in scale]
        # The other inputs take their center and spread from one more column, of 0 and of 1.
        places = [own.index(at) if at in own else width for at in range(len(columns.inputs))]
        one_more = graph.whole([0, 0, 0, 0, 0, 1])
        center, spread = (
            graph.take(graph.op("Pad", part, one_more, graph.constant(neutral)), places, axis=2)
            for neutral, part in enumerate(scale)
        )
        self.x = self._scaled(self.x, center, spread)

    def _saved_or_own(self, values: str, width: int) -> list[str]:
        """Centers and spreads [batch, 1, width]: as training fitted them for the series that
        `series` names, else from `values` [batch, window, width]."""
        graph, saved = self.graph, self.layout.columns.series
        # An input that is a constant too may be left out.
        graph.constant([""], object, name=graph.input("series", object, ["batch_or_1"]))
        places = graph.op(
            "LabelEncoder",
            "series",
            domain=ML_DOMAIN,
            keys_strings=list(saved),
            values_int64s=range(len(saved)),
            default_int64=-1,
        )
        is_new = graph.reshape(graph.op("Less", places, graph.whole(0)), -1, 1, 1)
        tables = np.array(list(saved.values()))[:, :, None, :width].swapaxes(0, 1)
        return [
            graph.op("Where", is_new, own, graph.op("Gather", graph.constant(table), places))
            for own, table in zip(self._own_scale(values), tables, strict=True)
        ]

    def _own_scale(self, values: str) -> tuple[str, str]:
        op, constant = self.graph.op, self.graph.constant
        first = self.graph.take(values, [0], axis=1)
        moved = op("Sub", values, first)  # so that a constant's spread is exactly 0
        mean = op("ReduceMean", moved, axes=[1])
        center, away = op("Add", mean, first), op("Sub", moved, mean)
        spread = op("Sqrt", op("ReduceMean", op("Mul", away, away), axes=[1]))
        varies = op("Greater", spread, op("Mul", op("Abs", center), constant(1e-6)))
        return center, op("Where", varies, spread, constant(1))

    def restored(self, amounts: str) -> str:
        """[batch, horizon, targets, quantiles], from each series' scale to the original units."""
        if not self.target_scale:
            return amounts
        center, spread = (self.graph.reshape(part, 0, 0, 0, 1) for part in self.target_scale)
        return self.graph.op("Add", self.graph.op("Mul", amounts, spread), center)
