"""Applies a trained model to arrays that are laid out as its ONNX graph takes them."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common import machine
from trainnet.common.errors import DataError, InputError
from trainnet.common.listener import Listener
from trainnet.common.wording import comma_list, counted
from trainnet.data import files, gaps
from trainnet.data.columns import Columns
from trainnet.data.raw_data import ORIGIN, RawData
from trainnet.data.readers import arrays
from trainnet.models.forecast_windows import predict_windows
from trainnet.models.input_range import InputRange
from trainnet.models.model_file import Model
from trainnet.models.predictions import Predictions, predict_samples
from trainnet.models.predictor import Predictor
from trainnet.models.series.windows import WindowLayout
from trainnet.netcfg.sections.data import WindowedSpec
from trainnet.netcfg.sections.table_format import Gaps

if TYPE_CHECKING:
    import pandas as pd

Scorable: TypeAlias = "Path | pd.DataFrame | RawData"
IN_MEMORY = "the arrays"
_USE_A_TABLE = "give a DataFrame or a CSV file with the columns that the model was trained on"


def of_series_file(model: Model, source: object) -> dict[str, Array] | None:
    """Load `x` and any `y` if a series model is given a NumPy file, and else return None.

    Only the model can tell whether the arrays are windows or a history.
    """
    if not (isinstance(model.config.data, WindowedSpec) and isinstance(source, Path)):
        return None
    with files.reading(source):
        if not arrays.is_array_file(source):
            return None
        return arrays.load(source, ("x", "y"), machine.free_memory())[0]


def predict(
    predictor: Predictor,
    given: dict[str, Array],
    listener: Listener,
    steps: int | None,
    every_window: bool,
    origin: str = IN_MEMORY,
) -> Predictions:
    """Predict from the arrays in `given`, which has `x` and may have `lengths` and `series`."""
    model = predictor.model
    names = given.pop("series", None)
    if names is not None and not (model.columns and model.columns.series):
        raise InputError("`series` is for a model that scales many series", help="leave it out")
    if not isinstance(model.config.data, WindowedSpec):
        if steps:
            raise InputError("`steps` is for a model of a series", help="leave it out")
        return predict_samples(predictor, complete_samples(model, given, origin), listener)
    layout = WindowLayout.of(model)
    x = as_windows(model, layout, given, origin)
    if x is None:
        from trainnet.models.forecast import forecast

        history = _history(layout, given["x"], origin)
        return forecast(predictor, history, listener, steps, every_window)
    if steps or every_window:
        raise InputError("`steps` and `all` go with a history, not with windows", help=_USE_A_TABLE)
    InputRange(model).check(RawData.of(origin, x, np.zeros(len(x))), np.arange(len(x)), listener)
    if names is None:
        return predict_windows(predictor, x, None)
    if len(names) not in (1, len(x)):
        message = f"`x` has {counted(len(x), 'window')}, but `series` has {len(names):,} names"
        raise DataError(message, help="give one name for each window, or one for all")
    return predict_windows(predictor, x, np.broadcast_to(names, len(x)).tolist())


def to_score(model: Model, given: dict[str, Array], origin: str = IN_MEMORY) -> Scorable:
    """Turn the arrays in `given` into data that the model can be scored on."""
    if model.config.reconstructs:
        return model.new_data.of_arrays(given)
    if not isinstance(model.config.data, WindowedSpec):
        return model.new_data.of_arrays(given | {"y": _targets(given)})
    layout = WindowLayout.of(model)
    x = as_windows(model, layout, given, origin)
    if x is not None:
        return _with_futures(layout, x, _targets(given), origin)
    if "y" in given:
        raise DataError("a history holds its own targets", help="leave out `y`")
    return _history(layout, given["x"], origin)


def with_targets(frame: "pd.DataFrame", y: Array, columns: Columns) -> "pd.DataFrame":
    shape = (len(frame), len(columns.targets))
    if y.shape[:1] != shape[:1] or y.size != shape[0] * shape[1]:
        raise DataError(f"`y` is {list(y.shape)}, but for this table it must be {list(shape)}")
    return frame.assign(**dict(zip(columns.targets, y.reshape(shape).T, strict=True)))


def _targets(given: dict[str, Array]) -> Array:
    if "y" not in given:
        raise DataError("scores need the true values", help="give `y` beside `x`")
    return given["y"]


def complete_samples(model: Model, given: dict[str, Array], origin: str) -> RawData:
    """Refuse gaps instead of dropping or filling them, so that result i belongs to sample i."""
    raw_data = arrays.checked(origin, given, [], machine.free_memory())
    marks = Gaps(missing_values=model.new_data.policy.missing_values)
    try:
        gaps.require_none(raw_data, marks, "x", is_padded=True)
    except DataError as error:
        advice = "mend it, or leave that sample out; if it is padding, give `lengths` too"
        if isinstance(model.config.data, WindowedSpec):
            advice = "mend it; only a table's gaps can be dropped or filled"
        raise DataError(error.diagnostics[0].message, help=advice) from None
    return raw_data


def as_windows(
    model: Model, layout: WindowLayout, given: dict[str, Array], origin: str
) -> Array | None:
    """Return `x` as [batch, window, inputs], or None if it is one history, [rows, inputs]."""
    x = given["x"]
    window = layout.spec.window
    width = len(layout.columns.inputs)
    if "lengths" in given:
        raise InputError("the windows of a series have one length", help="leave out `lengths`")
    if x.shape[1:] == (window, width) or (width == 1 and x.shape[1:] == (window,)):
        checked = complete_samples(model, {"x": x}, origin).inputs.reshape(-1, window, width)
        return checked if checked.dtype.kind == "f" else checked.astype(np.float64)
    if x.shape[1:] == (width,) or (width == 1 and x.ndim == 1):
        complete_samples(model, {"x": x}, origin)
        return None
    raise DataError(
        f"`x` is {list(x.shape)}, but the model takes windows [batch, {window}, {width}] or a "
        f"history [rows, {width}]",
        help=f"the last axis holds {comma_list(map(str, layout.columns.inputs), 12)}",
    )


def _history(layout: WindowLayout, x: Array, origin: str) -> "pd.DataFrame":
    import pandas as pd

    inputs = layout.columns.inputs
    is_plain = all(item.kind == "number" and not item.is_later for item in inputs)
    if not is_plain or layout.columns.target_places is None or getattr(layout.spec, "id", None):
        raise DataError(
            "an array does not hold all that this model needs of a history",
            help=f"{_USE_A_TABLE}, or windows [batch, {layout.spec.window}, {len(inputs)}]",
        )
    frame = pd.DataFrame(x.reshape(len(x), len(inputs)), columns=[item.column for item in inputs])
    frame.attrs[ORIGIN] = origin
    return frame


def _with_futures(layout: WindowLayout, x: Array, y: Array, origin: str) -> RawData:
    """Extend each window by the rows up to its last target, and put `y` into them."""
    spec = layout.spec
    count, window, _ = x.shape
    if layout.columns.series or not layout.has_amounts:
        raise DataError("this model is not scored on single windows", help=_USE_A_TABLE)
    past = x[..., layout.required_target_places()]  # the naive forecasts repeat them
    outputs = spec.horizon * past.shape[2]
    if y.shape[:1] != (count,) or y.size != count * outputs or y.dtype.kind not in "biuf":
        raise DataError(f"`y` is {list(y.shape)}, but must be [{count}, {outputs}] numbers")
    gaps.require_none(RawData.of(origin, x, y), Gaps(), "y", is_padded=False)
    rows = np.minimum(np.arange(window + spec.lead - 1 + spec.horizon), window - 1)
    targets = past[:, rows].astype(np.float64)
    targets[:, -spec.horizon :] = y.reshape(count, spec.horizon, -1)
    return layout.end_to_end(x[:, rows], targets)
