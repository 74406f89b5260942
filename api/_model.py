"""`load`, and the model that it gives."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trainnet._arguments import PathLike, as_path, chosen_backend, whole
from trainnet._arrays import on_gpu, on_host, shared_gpu
from trainnet._listener import Logged
from trainnet._reporting import Fields, explained
from trainnet.backends.interface import Array, Backend
from trainnet.backends.shortage import batch_advice
from trainnet.common.errors import DataError, InputError
from trainnet.data import labels
from trainnet.models import array_inputs, model_file, predict
from trainnet.models.predictions import Column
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
        saved = model_file.load_model(as_path(model, "a model"))
        return Model(saved, chosen_backend(backend, device, threads))


class Model:
    """A trained model on a backend, as `load` gives it."""

    def __init__(self, saved: model_file.Model, backend: Backend) -> None:
        self._saved, self._backend = saved, backend

    def __repr__(self) -> str:
        return f"<trainnet.Model {self._saved.config.name!r} on {self._backend.name}>"

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels, in the order of the probabilities. Empty for a model of amounts."""
        return self._saved.config.classes

    @property
    def inputs(self) -> tuple[str, ...]:
        """For a model of a table: what each place on the last axis of an array holds."""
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
        """For a DataFrame or a path: the table of `trainnet predict`, as a DataFrame.

        For an array in original units: each class's probability, or the outputs in the targets'
        units, on the array's own device. `series` names each window's series.
        """
        saved, backend = self._saved, self._backend
        with explained():
            steps = whole("steps", steps, 1)
            if (table := _table(x)) is not None:
                _require_absent(lengths=lengths, series=series)
                predictions = predict.predict(saved, backend, table, Logged(), steps, all)
                return _frame(predictions.columns)
            arrays, gpu = _arrays(x, lengths=lengths)
            arrays.pop("y", None)
            if series is not None:
                arrays["series"] = on_host("series", series).astype(str).reshape(-1)
            numbers = array_inputs.predict(saved, backend, arrays, Logged(), steps, all).numbers
            return numbers if gpu is None else on_gpu(numbers, gpu)

    def test(self, x: Any = None, y: Any = None, lengths: Any = None) -> Fields:
        """The scores of `trainnet test`: on arrays `x` and `y`, on a DataFrame or a path, or with
        no arguments on the config's test split."""
        saved, listener = self._saved, Logged()
        with explained(), batch_advice(None):
            data: array_inputs.Scorable | None = _table(x)
            if x is None or isinstance(data, Path) or (data is not None and y is None):
                _require_absent(y=y, lengths=lengths)
            elif data is not None and saved.columns:
                shared_gpu({"x": x, "y": y})
                data = array_inputs.with_targets(_as_frame(x), on_host("y", y), saved.columns)
            else:
                data = array_inputs.to_score(saved, _arrays(x, y=y, lengths=lengths)[0])
            return Fields({"ok": True, **score_model(saved, self._backend, data, None, listener)})


def _table(x: object) -> "Path | pd.DataFrame | None":
    if isinstance(x, str | os.PathLike):
        return as_path(x, "the data")
    pandas = sys.modules.get("pandas")
    return _as_frame(x) if pandas and isinstance(x, pandas.DataFrame | pandas.Series) else None


def _as_frame(x: Any) -> "pd.DataFrame":
    frame: pd.DataFrame = x.to_frame() if x.ndim == 1 else x
    return frame


def _require_absent(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"`{name}` goes with an array `x`", help="leave it out")


def _arrays(x: object, **others: object) -> tuple[dict[str, Array], int | None]:
    """On the host, with the GPU that they came from. `x` may hold them all, as an .npz does."""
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
    """With the types that reading the CSV would give: whole numbers as such, and blanks as NaN."""
    import pandas as pd

    def typed(cells: Column) -> Any:
        if isinstance(cells, np.ndarray) and cells.dtype.kind != "O":
            return cells
        items: list[Any] = [np.nan if cell == "" else cell for cell in cells]
        are_text = all(isinstance(item, str) for item in items)
        return labels.as_array(items) if are_text else items

    frame = pd.DataFrame({name: typed(cells) for name, cells in columns.items()})
    return frame.astype(dict.fromkeys(frame.select_dtypes("integer"), np.int64))
