"""Adds the nodes around a series model's network: each series' own scale, and `relative`."""

from copy import copy
from typing import Self

import numpy as np

from trainnet.backends.interface import Array
from trainnet.models.onnx.graph import Graph
from trainnet.models.series.windows import WindowLayout

ML_DOMAIN = "ai.onnx.ml"  # of the node that looks names up


class SeriesScaling:
    """Scales windows before the network, and restores its forecasts after it.

    The attribute `x` names the windows [batch, window, inputs]. Those of `for_network` are ready
    for that network's input scaler.
    """

    def __init__(self, graph: Graph, layout: WindowLayout, x: str) -> None:
        self.graph = graph
        self.layout = layout
        self.x = x
        self.level: str | None = None  # [batch, 1, targets]
        self.target_scale: list[str] = []  # center and spread, each [batch, 1, targets]
        self._past = self._past_targets() if layout.needs_past_targets else None
        if layout.columns.series:
            self._scale_by_series(self._past)

    def for_network(self, layout: WindowLayout) -> Self:
        """Return the scaling of one network, which as a member may see only a window's end."""
        graph = self.graph
        own = copy(self)
        own.layout = layout
        window = self.layout.spec.window
        if layout.spec.window < window:
            own.x = graph.take(self.x, range(window - layout.spec.window, window), axis=1)
        if self._past and layout.spec.relative:
            own.level = graph.take(self._past, [-1], axis=1)
            if self.target_scale:
                own.level = self._scaled(own.level, *self.target_scale)
            last = graph.take(own.x, [-1], axis=1)
            own.x = graph.op("Sub", own.x, graph.op("Mul", last, graph.constant(own.relative)))
        return own

    @property
    def relative(self) -> Array:
        """Flag each input for which the window's last value replaces the scaler's center."""
        columns = self.layout.columns
        flags = np.isin(np.arange(len(columns.inputs)), list(columns.target_inputs))
        return flags & self.layout.spec.relative

    def _past_targets(self) -> str:
        if (places := self.layout.columns.target_places) is not None:
            return self.graph.take(self.x, places, axis=2)
        shape = ("batch", self.layout.spec.window, len(self.layout.columns.targets))
        return self.graph.input("past_targets", np.float32, shape)

    def _scaled(self, x: str, center: str, spread: str) -> str:
        return self.graph.op("Div", self.graph.op("Sub", x, center), spread)

    def _scale_by_series(self, past: str | None) -> None:
        graph = self.graph
        columns = self.layout.columns
        own = list(columns.own_scale)
        parts = []
        width = len(own)
        if own:
            parts.append(graph.take(self.x, own, axis=2))
        if past:
            parts.append(past)
            width += len(columns.targets)
        if not parts:
            return
        scale = self._saved_or_own(graph.op("Concat", *parts, axis=2), width)
        if past:
            self.target_scale = [graph.take(part, range(len(own), width), 2) for part in scale]
        # The other inputs take their center and spread from one more column, of 0 and of 1.
        places = [own.index(at) if at in own else width for at in range(len(columns.inputs))]
        one_more = graph.int64([0, 0, 0, 0, 0, 1])
        center, spread = (
            graph.take(graph.op("Pad", part, one_more, graph.constant(neutral)), places, axis=2)
            for neutral, part in enumerate(scale)
        )
        self.x = self._scaled(self.x, center, spread)

    def _saved_or_own(self, values: str, width: int) -> list[str]:
        """Return the centers and the spreads, each [batch, 1, width].

        They are those that training fitted, if the input `series` names a known series. Otherwise
        they are computed from `values` [batch, window, width].
        """
        graph = self.graph
        saved = self.layout.columns.series
        assert saved
        # An input that is a constant too may be left out.
        graph.constant([""], object, name=graph.input("series", object, ["batch_or_1"]))
        places = graph.op(
            "LabelEncoder",
            "series",
            domain=ML_DOMAIN,
            keys_strings=list(saved.names),
            values_int64s=range(len(saved.names)),
            default_int64=-1,
        )
        is_new = graph.reshape(graph.op("Less", places, graph.int64(0)), -1, 1, 1)
        tables = saved.values[:, :, None, :width].swapaxes(0, 1)
        return [
            graph.op("Where", is_new, own, graph.op("Gather", graph.constant(table), places))
            for own, table in zip(self._own_scale(values), tables, strict=True)
        ]

    def _own_scale(self, values: str) -> tuple[str, str]:
        op = self.graph.op
        constant = self.graph.constant
        first = self.graph.take(values, [0], axis=1)
        moved = op("Sub", values, first)  # so that a constant's spread is exactly 0
        mean = op("ReduceMean", moved, axes=[1])
        center = op("Add", mean, first)
        deviations = op("Sub", moved, mean)
        spread = op("Sqrt", op("ReduceMean", op("Mul", deviations, deviations), axes=[1]))
        varies = op("Greater", spread, op("Mul", op("Abs", center), constant(1e-6)))
        return center, op("Where", varies, spread, constant(1))

    def restored(self, amounts: str) -> str:
        """Take [batch, horizon, targets, quantiles] from each series' scale to original units."""
        if not self.target_scale:
            return amounts
        center, spread = (self.graph.reshape(part, 0, 0, 0, 1) for part in self.target_scale)
        return self.graph.op("Add", self.graph.op("Mul", amounts, spread), center)
