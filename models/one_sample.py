"""Predicts for one sample at a time, in little more than the time of the arithmetic.

The checks that depend on the sample's shape and type are made once, when its shortcut is made.
Later samples of that kind only have their values checked.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data import gaps, labels
from trainnet.data.raw_data import LARGEST
from trainnet.data.samples import output_lengths
from trainnet.models.array_inputs import IN_MEMORY, as_windows, complete_samples
from trainnet.models.forecast_windows import NamedWindows
from trainnet.models.forward import source_layout
from trainnet.models.input_range import InputRange
from trainnet.models.model_file import Model
from trainnet.models.predictions import fitted_config
from trainnet.models.predictor import Predictor, Shortcut
from trainnet.models.series.windows import WindowLayout
from trainnet.netcfg.sections.data import WindowedSpec


def predict(predictor: Predictor, x: Array, lengths: Any, series: Any) -> Array | None:
    """Predict for `x` [1, ...], or return None if `array_inputs.predict` must look at it."""
    key: Hashable = (x.shape, x.dtype)
    if lengths is not None or series is not None:
        length = _only_item(lengths, int)
        name = _only_item(series, str)
        if (length is None) != (lengths is None) or (name is None) != (series is None):
            return None
        key = (key, length, name)
    else:
        length = name = None
    shortcut = predictor.shortcuts.get(key)
    if shortcut is None:
        shortcut = _shortcut(predictor, x, length, name)
        predictor.keep_shortcut(key, shortcut)
    return shortcut(x)


def _only_item(given: Any, kind: type) -> Any:
    """Return a name, or the one item of a list or an array if it is of this kind, or else None."""
    items = given.tolist() if isinstance(given, np.ndarray) else given
    if isinstance(items, str):
        items = [items]
    if isinstance(items, list) and len(items) == 1 and type(items[0]) is kind:
        return items[0]
    return None


def _shortcut(predictor: Predictor, x: Array, length: int | None, name: str | None) -> Shortcut:
    model = predictor.model
    given = {"x": x} if length is None else {"x": x, "lengths": np.array([length])}
    if name is not None and not (model.columns and model.columns.series):
        return _decline
    if isinstance(model.config.data, WindowedSpec):
        return _of_window(predictor, given, name)
    return _of_sample(predictor, given)


def _decline(_: Array) -> None:
    return None


def _of_sample(predictor: Predictor, given: dict[str, Array]) -> Shortcut:
    raw_data = complete_samples(predictor.model, given, IN_MEMORY)
    config = fitted_config(predictor.model.config, raw_data, has_targets=False)
    network = predictor.network(config, source_layout(config, raw_data), batch=1)
    is_ordinary = _value_guard(predictor.model, given["x"], raw_data.shortest)
    lengths = None if raw_data.shortest is None else raw_data.lengths
    real_steps = output_lengths(raw_data, config)
    shape = (1, config.output.steps, -1) if config.output.steps else (1, -1)

    def shortcut(x: Array) -> Array | None:
        if not is_ordinary(x):
            return None
        numbers = network(x, lengths)
        if real_steps is not None:
            numbers[:, real_steps[0] :] = 0
        return numbers.reshape(shape)

    return shortcut


def _of_window(predictor: Predictor, given: dict[str, Array], name: str | None) -> Shortcut:
    model = predictor.model
    checked = as_windows(model, WindowLayout.of(model), given, IN_MEMORY)
    if checked is None:  # a history of one row
        return _decline
    shape = checked.shape
    dtype = checked.dtype
    network = NamedWindows(predictor, dtype.name, [name], batch=1)
    is_ordinary = _value_guard(model, given["x"], None)
    is_as_checked = (given["x"].shape, given["x"].dtype) == (shape, dtype)

    def shortcut(x: Array) -> Array | None:
        if not is_ordinary(x):
            return None
        return network(x if is_as_checked else x.astype(dtype).reshape(shape)).reshape(1, -1)

    return shortcut


def _value_guard(model: Model, like: Array, length: int | None) -> Callable[[Array], bool]:
    """Return a quick test, which every sample fails that deserves an error or a warning."""
    markers = gaps.numeric_markers(model.new_data.policy)
    is_float = like.dtype.kind == "f"
    real_size = like[0, :length].size if length else like.size
    doubts = InputRange(model).first_doubts(real_size, like.dtype)
    count = model.config.embedded_count

    def is_ordinary(x: Array) -> bool:
        if is_float and not float(np.vdot(x, x)) <= LARGEST:
            return False
        if markers and any(marker in x for marker in markers):
            return False
        real = x.ravel()[:real_size]
        if count and not (real.min() >= 0 and real.max() < count and labels.are_whole(real)):
            return False
        return not doubts(real)

    return is_ordinary
