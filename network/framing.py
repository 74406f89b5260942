"""Scales and lays out a series' windows for the layers, and undoes that on their outputs.

It is all expressions, so both backends and the ONNX export share it. Everything here is in the
units of the data set's scalers, which leave the zero of a target where it is if that matters.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from trainnet.backends import expressions as ex
from trainnet.backends.expressions import Expr
from trainnet.backends.ops import SlideLengths, Tensor
from trainnet.netcfg.config import Config
from trainnet.netcfg.geometry import Axis, Window
from trainnet.netcfg.shapes import Shape
from trainnet.network.builder import Builder, Value
from trainnet.network.composing import Composer
from trainnet.network.parameters import Order

_TINY = 1e-12  # keeps a window of zeros from dividing by 0
_LEAST_DEVIATION = 1e-5  # as a fraction of the window's mean size; below it lies rounding noise
_LOG_OFFSET = 0.02  # as a fraction of the window's mean, so that a 0 has a logarithm
_MOST_LOG = 10.0  # above the window's level; it keeps `exp` finite


def lower_framed(builder: Builder, config: Config, windows: Value, units: Tensor) -> Value:
    """Emit the layers with the framing around them, and return the restored outputs."""
    assert config.framing
    composer = Composer(builder)
    builder.layer = ".window"
    x = windows.tensor.expression(builder.batch, *config.input.axes)
    framed = FramedWindows(config, x, units.expression())
    shape = config.framing.layers_input
    lengths = windows.lengths
    if config.framing.separate_targets > 1:  # each window gives a step for each target
        axis = Axis(size=windows.steps, filter=windows.steps, padding_after=shape.axes[0] - 1)
        lengths = builder.temporary(builder.batch, dtype="int32")
        builder.emit(SlideLengths(window=Window(axes=(axis,)), x=windows.lengths, y=lengths))
    out = builder.lower(
        config.layers_before_loss, composer.write(framed.layers_input(), shape, lengths)
    )
    builder.layer = ".window"
    size = out.shape.step_size
    flat = builder.arranged(out, Order.plain(size))
    outputs = composer.read(replace(flat, shape=out.shape.with_dims(size)))
    restored = framed.restored(outputs)
    if restored == outputs.reshape(*restored.shape):
        return replace(flat, shape=config.output)
    return composer.write(restored, Shape((config.output.size,)), windows.lengths)


class FramedWindows:
    """Holds a batch of windows `x` [batch, window, inputs], with the scale of each.

    `units` [inputs] is what 1 in each input's own units has been scaled to.
    """

    def __init__(self, config: Config, x: Expr, units: Expr) -> None:
        assert config.framing
        self._config = config
        self._framing = config.framing
        self._spec = config.framing.spec
        self._x = x.permute(0, 2, 1)  # [batch, inputs, window]
        self._targets = config.framing.facts.target_inputs
        # These are [batch, targets, 1]. A forecast is exp(output * spread + level) - offset.
        self._level: Expr | None = None
        self._spread: Expr | None = None
        self._offset: Expr | None = None
        self._past: Expr | None = None  # [batch, targets, window], scaled
        if self._targets:
            past = _rows(self._x, self._targets)
            self._past = self._scaled(past, _rows(units.reshape(1, -1, 1), self._targets))

    def _scaled(self, past: Expr, units: Expr) -> Expr:
        spec = self._spec
        if spec.transform == "log":
            past = ex.maximum(past, 0)
            self._offset = past.mean(2) * _LOG_OFFSET + _TINY
            past = ex.log(past + self._offset)
        if spec.window_scale == "none":
            return past
        size = abs(past).mean(2)
        if self._config.loss.link:  # a window of zeros must be able to expect more
            self._spread = size + units
            return past / self._spread
        recent = min(spec.season or 1, spec.window)
        self._level = past.slice(2, spec.window - recent, spec.window).mean(2)
        if spec.window_scale == "deviation":
            changes = past - past.mean(2)
            self._spread = ex.sqrt((changes * changes).mean(2)) + size * _LEAST_DEVIATION + _TINY
        elif spec.transform == "none":  # else subtracting the level has divided already
            self._spread = size + _TINY
        centered = past - self._level
        return centered if self._spread is None else centered / self._spread

    def layers_input(self) -> Expr:
        """Return what the first layer takes, as [batch, steps, values]."""
        framing = self._framing
        batch, count, window = self._x.shape
        if self._spec.layout == "steps":
            return ex.concat(self._runs(range(count)), 1).permute(0, 2, 1)
        runs = framing.separate_targets
        parts = [] if self._past is None else [self._past.reshape(batch, runs, -1)]
        roles = framing.facts.input_roles
        others = [at for at in range(count) if at not in self._targets]
        for steps, places in groupby(others, key=lambda at: framing.steps_seen(roles[at])):
            for run in self._runs(list(places)) if steps else ():
                values = run.slice(2, window - steps, window).reshape(batch, 1, -1)
                parts.append(values.expand(batch, runs, values.shape[2]))
        return ex.concat(parts, 2)

    def _runs(self, places: Sequence[int]) -> list[Expr]:
        """Return these inputs after their scaling, in runs of [batch, some inputs, window]."""
        sizes = self._framing.facts.size_inputs
        runs = []
        for is_own, run in groupby(places, key=lambda at: at in self._targets or sizes[at] >= 0):
            if not is_own:
                runs.append(_rows(self._x, list(run)))
                continue
            for at in run:
                if self._past is not None and at in self._targets:
                    runs.append(_rows(self._past, [self._targets.index(at)]))
                else:
                    size = abs(_rows(self._x, [sizes[at]])).mean(2) + _TINY
                    runs.append(_rows(self._x, [at]) / size - 1)
        return runs

    def restored(self, outputs: Expr) -> Expr:
        """Return the last layer's outputs as [batch, horizon, targets, outputs of a target]."""
        config = self._config
        batch = self._x.shape[0]
        horizon = self._spec.horizon
        if self._framing.separate_targets > 1:
            y = outputs.reshape(batch, len(self._targets), horizon, -1).permute(0, 2, 1, 3)
        else:
            y = outputs.reshape(batch, horizon, len(self._targets) or 1, -1)
        level, spread, offset = (
            part and part.reshape(batch, 1, -1, 1)
            for part in (self._level, self._spread, self._offset)
        )
        if spread and config.loss.link and not config.gives_rates:
            return y + ex.log(spread)
        if spread:
            y = y * spread
        if offset:
            y = ex.where(y > _MOST_LOG, _MOST_LOG, y)
        if level:
            y = y + level
        return ex.exp(y) - offset if offset else y


def _rows(x: Expr, places: Sequence[int]) -> Expr:
    """Return these places along axis 1. Neighbours are taken in one slice."""
    slices = []
    for _, pairs in groupby(enumerate(places), key=lambda pair: pair[1] - pair[0]):
        run = [place for _, place in pairs]
        slices.append(x.slice(1, run[0], run[-1] + 1))
    return slices[0] if len(slices) == 1 else ex.concat(slices, 1)
