"""Predicts for separate samples, and builds the tables that hold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.errors import ConfigError, DataError
from trainnet.data.dataset import describe
from trainnet.data.raw_data import RawData
from trainnet.data.samples import output_lengths
from trainnet.models.forward import median_weights, quantiles_of, source_layout
from trainnet.models.model_file import Model
from trainnet.models.predictor import Predictor
from trainnet.models.series.traces import ForecastPlot
from trainnet.netcfg.config import Config, resolve
from trainnet.netcfg.layers.base import leaves
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.sections.top_level import InputSpec

Column = Sequence[object] | Array


@dataclass(frozen=True)
class Predictions:
    """A model's predictions, both as an array and as the columns of a table.

    `numbers` has each class's probability, or the outputs in the targets' own units.
    """

    numbers: Array
    columns: dict[str, Column] = field(default_factory=dict)
    plot_data: ForecastPlot | None = None  # of a series, to plot

    @classmethod
    def joined(cls, parts: list["Predictions"], files: list[str]) -> "Predictions":
        """Join the predictions for several files, with a `file` column if they have none."""
        if len(parts) == 1:
            return parts[0]
        if len({(len(part.columns), part.numbers.shape[1:]) for part in parts}) > 1:
            raise DataError("the inputs are of different kinds", help="predict each on its own")
        each = zip(*(part.columns.values() for part in parts), strict=True)
        columns: dict[str, Column] = {
            name: [cell for cells in of_parts for cell in cells]
            for name, of_parts in zip(parts[0].columns, each, strict=True)
        }
        if "file" not in columns:
            sizes = [len(next(iter(part.columns.values()))) for part in parts]
            columns = {"file": np.repeat(np.array(files, object), sizes), **columns}
        return cls(np.concatenate([part.numbers for part in parts]), columns)


def merge_columns(*groups: dict[str, Column], own: dict[str, Column]) -> dict[str, Column]:
    """Put the groups' columns first, and then the user's `own`.

    The user's names never change. Any other name that is taken gets `_` appended.
    """
    columns: dict[str, Column] = {}
    for name, cells in (pair for group in groups for pair in group.items()):
        while name in own or name in columns:
            name += "_"
        columns[name] = cells
    return columns | own


def result_columns(model: Model, numbers: Array, names: Sequence[str]) -> dict[str, Column]:
    """Make columns of `numbers`, which is [rows, classes] or [rows, targets, quantiles]."""
    loss = model.config.loss
    if loss.for_classes:
        labels = [model.config.classes[best] for best in numbers.argmax(1).tolist()]
        return {"label": labels, "probability": numbers.max(1)}
    columns: dict[str, Column] = {}
    for at, name in enumerate(names):
        columns[name] = numbers[:, at] @ median_weights(loss)
        for place, quantile in enumerate(quantiles_of(loss)):
            if quantile != 0.5:
                columns[f"{name}_p{100 * quantile:g}"] = numbers[:, at, place]
    return columns


def fitted_config(config: Config, raw_data: RawData, has_targets: bool = True) -> Config:
    """Adapt a model's config to these samples, which may be sequences of other lengths."""
    assert config.facts
    shape = config.input
    given = raw_data.sample_shape
    if has_targets and config.facts.classes is None and raw_data.targets.dtype.kind in "US":
        message = f"the model predicts numbers, but the targets of {raw_data.origin} are words"
        raise DataError(message, file=raw_data.origin)
    if shape.is_sequence and prod(given[1:]) == shape.step_size:
        axes = (given[0], *shape.dims)
    elif _squeezed(given) in (_squeezed(config.facts.input_shape), _squeezed(shape.axes)) or (
        given == (shape.size,)
    ):
        axes = shape.axes
    else:
        raise DataError(
            f"the samples of {raw_data.origin} are {list(given)}, but the model takes {shape}",
            help="channels come first, and the first axis of `x` counts the samples",
            file=raw_data.origin,
        )
    facts = describe(raw_data, None, config.facts.classes)
    if not has_targets:
        targets = config.facts.target_shape
        if config.output.is_sequence and targets[:1] == (config.output.steps,):
            targets = (config.output_length(axes[0]), *targets[1:])
        facts = replace(facts, target_shape=targets)
    wanted = InputSpec(shape=axes, sequence=shape.is_sequence)
    try:
        fitted = resolve(replace(config.draft, input=wanted, report=Diagnostics()), facts)
    except ConfigError as error:
        reason = next(item for item in error.diagnostics if item.severity == "error").message
    else:
        pairs = zip(leaves(config.layers), leaves(fitted.layers), strict=True)
        if all(ours.parameter_shapes == theirs.parameter_shapes for ours, theirs in pairs):
            return fitted
        reason = f"it needs sequences of exactly {shape.steps} steps, and these have {axes[0]}"
    raise DataError(f"the model does not fit {raw_data.origin}: {reason}", file=raw_data.origin)


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def predict_samples(predictor: Predictor, raw_data: RawData) -> Predictions:
    model = predictor.model
    config = fitted_config(model.config, raw_data, has_targets=False)
    network = predictor.network(config, source_layout(config, raw_data))
    with np.errstate(all="ignore"):
        numbers = network(raw_data.inputs, None if raw_data.shortest is None else raw_data.lengths)
    count, steps = numbers.shape[:2]
    lengths = output_lengths(raw_data, config)
    if lengths is None:
        lengths = np.full(count, steps)
    is_real = np.arange(steps) < lengths[:, None]
    samples, step_numbers = np.nonzero(is_real)
    key, keys = raw_data.keys or ("row", range(count))
    places: dict[str, Column] = {key: [keys[sample] for sample in samples.tolist()]}
    if config.output.is_sequence:
        places["step"] = step_numbers
    width = numbers.shape[2]
    names = model.columns.targets if model.columns else [f"y{at}" for at in range(width)]
    results = result_columns(model, numbers[is_real], ["y"] if names == ["y0"] else names)
    numbers[~is_real] = 0
    shape = (count, steps, -1) if config.output.is_sequence else (count, -1)
    return Predictions(numbers.reshape(shape), merge_columns(places, own=results))
