"""`trainnet.load`, and the `Model` that it returns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trainnet._arguments import PathLike, as_files, as_path, as_table, chosen_backend, whole_number
from trainnet._arrays import on_gpu, on_host, shared_gpu
from trainnet._listener import LoggingListener, PredictionListener
from trainnet._reporting import Fields, explained, succeeded
from trainnet.backends.interface import Array, Backend
from trainnet.backends.shortage import batch_advice
from trainnet.common.errors import DataError, InputError, TrainnetError
from trainnet.data import labels
from trainnet.models import array_inputs, model_file, one_sample, predict
from trainnet.models.predictions import Column
from trainnet.models.predictor import Predictor
from trainnet.models.test import score_model

if TYPE_CHECKING:
    import pandas as pd


def load(
    model: PathLike,
    backend: str | None = None,
    *,
    device: int | None = None,
    threads: int | None = None,
) -> "Model":
    """Open a run folder or a model file."""
    with explained():
        saved = model_file.load_to_predict(as_path(model, "a model"), LoggingListener())
        return Model(saved, chosen_backend(backend, device, threads))


class Model:
    """A trained model on a backend, as `load` gives it. Several threads may use it at once."""

    def __init__(self, saved: model_file.Model, backend: Backend) -> None:
        self._saved = saved
        self._backend = backend
        self._predictor = Predictor(saved, backend)

    def __repr__(self) -> str:
        return f"<trainnet.Model {self._saved.config.name!r} on {self._backend.name}>"

    @property
    def classes(self) -> tuple[str, ...]:
        """Return the labels, in the order of the probabilities. A model of amounts has none."""
        return self._saved.config.classes

    @property
    def inputs(self) -> tuple[str, ...]:
        """Return the name of each place on an array's last axis, if the model is of a table."""
        return tuple(map(str, self._saved.columns.inputs)) if self._saved.columns else ()

    def predict(
        self,
        x: Any,
        lengths: Any = None,
        *,
        steps: int | None = None,
        all: bool = False,
        series: str | Sequence[str] | None = None,
    ) -> Any:
        """Predict for a DataFrame, a path, a list of paths, Pillow's pictures or an array.

        A DataFrame or paths give the table of `trainnet predict`, as a DataFrame. Pictures, or an
        array in original units, give each class's probability or the outputs in the targets' units,
        on the array's own device. `series` names each window's series.
        """
        predictor = self._predictor
        if type(x) is np.ndarray and x.shape[:1] == (1,) and steps is None and not all:
            try:
                numbers = one_sample.predict(predictor, x, lengths, series)
            except TrainnetError:  # it is raised again below, and explained
                numbers = None
            if numbers is not None:
                return numbers
        listener = PredictionListener()
        with explained():
            steps = whole_number("steps", steps, 1)
            table = as_table(x)
            if table is not None:
                _require_absent(lengths=lengths, series=series)
                predictions = predict.predict(predictor, table, listener, steps, all)
                listener.warn_caller()
                return _frame(predictions.columns())
            if files := as_files(x):
                _require_absent(lengths=lengths, series=series, steps=steps)
                predictions = predict.predict_files(predictor, files, listener)
                listener.warn_caller()
                has_names = any(isinstance(file, Path) for file in files)
                return _frame(predictions.columns()) if has_names else predictions.numbers()
            arrays, gpu = _arrays(x, lengths=lengths)
            arrays.pop("y", None)
            if series is not None:
                arrays["series"] = on_host("series", series).astype(str).reshape(-1)
            numbers = array_inputs.predict(predictor, arrays, listener, steps, all).numbers()
            listener.warn_caller()
            return numbers if gpu is None else on_gpu(numbers, gpu)

    def test(self, x: Any = None, y: Any = None, lengths: Any = None) -> Fields:
        """Return the scores of `trainnet test`.

        They are those on arrays `x` and `y`, on a DataFrame or a path, or with no arguments on the
        config's test split.
        """
        with explained(), batch_advice(None), self._predictor.lock:
            data = self._scorable(x, y, lengths)
            return succeeded(
                score_model(self._saved.for_scoring, self._backend, data, None, LoggingListener())
            )

    def _scorable(self, x: Any, y: Any, lengths: Any) -> "array_inputs.Scorable | None":
        saved = self._saved.for_scoring
        table = as_table(x)
        if x is None or isinstance(table, Path) or (table is not None and y is None):
            _require_absent(y=y, lengths=lengths)
            return table
        if table is not None and saved.columns:
            shared_gpu({"x": x, "y": y})
            return array_inputs.with_targets(table, on_host("y", y), saved.columns)
        arrays, _ = _arrays(x, y=y, lengths=lengths)
        return array_inputs.to_score(saved, arrays)


def _require_absent(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"`{name}` goes with an array `x`", help="leave it out")


def _arrays(x: object, **others: object) -> tuple[dict[str, Array], int | None]:
    """Return the arrays on the host, and the GPU that they came from. `x` may be a dict of them."""
    given = {"x": x}
    if isinstance(x, Mapping):
        if "x" not in x:
            advice = "for columns, give `pandas.DataFrame(data)`"
            raise DataError("a dict of arrays needs an `x`", help=advice)
        given = {name: x[name] for name in ("x", "y", "lengths") if name in x}
    given |= {name: array for name, array in others.items() if array is not None}
    gpu = shared_gpu(given)
    return {name: on_host(name, array) for name, array in given.items()}, gpu


def _frame(columns: Mapping[str, Column]) -> "pd.DataFrame":
    """Make a DataFrame with the types that reading the CSV would give, and NaN for blanks."""
    import pandas as pd

    def typed(cells: Column) -> Any:
        if isinstance(cells, np.ndarray) and cells.dtype.kind != "O":
            return cells
        items: list[Any] = [np.nan if cell == "" else cell for cell in cells]
        are_text = all(isinstance(item, str) for item in items)
        return labels.as_array(items) if are_text else items

    frame = pd.DataFrame({name: typed(cells) for name, cells in columns.items()})
    return frame.astype(dict.fromkeys(frame.select_dtypes("integer"), np.int64))
