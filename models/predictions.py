"""Predicts for separate samples, and builds the tables that hold predictions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import prod

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.errors import ConfigError, DataError
from trainnet.common.listener import Listener
from trainnet.data.dataset import describe
from trainnet.data.raw_data import RawData
from trainnet.data.samples import output_lengths
from trainnet.models.forward import median_weights, quantiles_of, source_layout
from trainnet.models.input_range import InputRange
from trainnet.models.loaded_network import BucketNetwork, Network
from trainnet.models.model_file import Model
from trainnet.models.predictor import Predictor
from trainnet.models.series.traces import ForecastPlot
from trainnet.netcfg.config import Config
from trainnet.netcfg.layers.base import leaves
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.resolving import resolve
from trainnet.netcfg.sections.top_level import InputSpec
from trainnet.network.buckets import choose_buckets, has_costly_padding

Column = Sequence[object] | Array

_BATCH_VALUES = 1 << 18  # inputs or outputs, whichever are more


@dataclass(frozen=True)
class Batch:
    """The predictions for some samples, both as an array and as `rows` rows of a table.

    `numbers` has each class's probability, or the outputs in the targets' own units.
    """

    numbers: Array
    rows: int
    columns: Callable[[], dict[str, Column]]  # made on request, as they can be far larger


class Predictions:
    """A model's predictions, as batches that can be read once.

    The first is computed at once, so that errors come before any output. The others are computed
    as they are read.
    """

    def __init__(
        self, batches: Iterable[Batch], plot_data: Callable[[], ForecastPlot] | None = None
    ) -> None:
        self._others = iter(batches)
        self.first = next(self._others)
        self.plot_data = plot_data  # of a series

    def __iter__(self) -> Iterator[Batch]:
        return chain([self.first], self._others)

    def numbers(self) -> Array:
        return np.concatenate([batch.numbers for batch in self])

    def columns(self) -> dict[str, Column]:
        tables = [batch.columns() for batch in self]
        return {name: _concatenated([table[name] for table in tables]) for name in tables[0]}

    @classmethod
    def joined(cls, parts: list["Predictions"], files: list[str]) -> "Predictions":
        """Join the predictions for several files, with a `file` column if they have none."""
        if len(parts) == 1:
            return parts[0]
        if len({(len(part.first.columns()), part.first.numbers.shape[1:]) for part in parts}) > 1:
            raise DataError("the inputs are of different kinds", help="predict each on its own")
        titles = list(parts[0].first.columns())

        def columns_of(batch: Batch, file: str) -> dict[str, Column]:
            columns = dict(zip(titles, batch.columns().values(), strict=True))
            return columns if "file" in columns else {"file": [file] * batch.rows, **columns}

        return cls(
            replace(batch, columns=partial(columns_of, batch, file))
            for part, file in zip(parts, files, strict=True)
            for batch in part
        )


def _concatenated(parts: list[Column]) -> Column:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate([np.asarray(part) for part in parts])
    return [cell for part in parts for cell in part]


def in_batches(
    model: Model, count: int, values_each: int, compute: Callable[[slice], Batch]
) -> Iterable[Batch]:
    """Call `compute` on slices of `count` samples, each of which takes or gives `values_each`."""
    size = max(_BATCH_VALUES // (values_each * model.batch), 1) * model.batch
    if count <= size:  # done at once, so that the inputs of many small files are not all kept
        return [compute(slice(0, count))]
    return (compute(slice(start, min(start + size, count))) for start in range(0, count, size))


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
    facts = describe(raw_data, None, config.facts.classes, config.reconstructs)
    if not (has_targets or config.reconstructs):
        targets = config.facts.target_shape
        if config.output.is_sequence and targets[:1] == (config.output.steps,):
            targets = (config.output_length(axes[0]), *targets[1:])
        facts = replace(facts, target_shape=targets)
    wanted = InputSpec(shape=axes, sequence=shape.is_sequence)
    try:
        fitted = resolve(
            replace(config.draft, input=wanted, diagnostics=Diagnostics()), facts, config
        )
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


def predict_samples(predictor: Predictor, raw_data: RawData, listener: Listener) -> Predictions:
    model = predictor.model
    config = fitted_config(model.config, raw_data, has_targets=False)
    ids = raw_data.sample_ids
    InputRange(model).check(raw_data, ids, listener)
    network = _network_for(predictor, config, raw_data)
    lengths = None if raw_data.shortest is None else raw_data.lengths
    real_steps = output_lengths(raw_data, config)
    if real_steps is None:
        real_steps = np.full(len(ids), config.output.steps or 1)

    def compute(part: slice) -> Batch:
        inputs = raw_data.samples(ids[part]) if raw_data.log else raw_data.inputs[part]
        with np.errstate(all="ignore"):
            numbers = network(inputs, None if lengths is None else lengths[part])
        is_real = np.arange(numbers.shape[1]) < real_steps[part, None]
        numbers[~is_real] = 0
        shape = numbers.shape[:2] if config.output.is_sequence else numbers.shape[:1]
        if config.reconstructs:
            columns = partial(_error_columns, model, inputs, numbers, is_real, raw_data, ids[part])
            return Batch(numbers.reshape(*shape, -1), len(numbers), columns)
        columns = partial(_sample_columns, model, numbers, is_real, raw_data, ids[part])
        return Batch(numbers.reshape(*shape, -1), int(is_real.sum()), columns)

    return Predictions(in_batches(model, len(ids), sample_values(config), compute))


def _network_for(
    predictor: Predictor, config: Config, raw_data: RawData
) -> Network | BucketNetwork:
    # A log's windows overlap, but the network is handed them whole, one after another.
    layout = replace(source_layout(config, raw_data), stride=config.input.size)
    lengths = raw_data.lengths
    if lengths is None or not config.input.shortest or not has_costly_padding(config, lengths):
        return predictor.network(config, layout)
    networks = {}
    for bucket in choose_buckets(config, lengths, predictor.model.batch, may_divide=True):
        cut = replace(layout, stride=bucket.steps * config.input.step_size)
        networks[bucket.steps] = predictor.network(config, cut, bucket.batch, steps=bucket.steps)
    return BucketNetwork(networks, config.output.steps)


def sample_values(config: Config) -> int:
    """Return the number of a sample's inputs or of its outputs, whichever is larger."""
    return max(config.input.size, config.output.size)


def _error_columns(
    model: Model, inputs: Array, numbers: Array, is_real: Array, raw_data: RawData, ids: Array
) -> dict[str, Column]:
    """Make a row for each sample, with an autoencoder's mean squared error on the scaled inputs."""
    assert model.scalers.targets
    with np.errstate(all="ignore"):  # padded steps may hold anything
        misses = (
            numbers[..., 0] - inputs.reshape(numbers.shape[:3])
        ) / model.scalers.targets.spread
        by_step = np.where(is_real, np.square(misses).mean(2), 0)
    return merge_columns(raw_data.places(ids), own={"error": by_step.sum(1) / is_real.sum(1)})


def _sample_columns(
    model: Model, numbers: Array, is_real: Array, raw_data: RawData, ids: Array
) -> dict[str, Column]:
    """Make a row for each real step of `numbers`, which belong to the samples `ids`."""
    samples, step_numbers = np.nonzero(is_real)
    places = raw_data.places(ids[samples])
    if model.config.output.is_sequence:
        places["step"] = step_numbers
    width = numbers.shape[2]
    names = model.columns.targets if model.columns else [f"y{at}" for at in range(width)]
    results = result_columns(model, numbers[is_real], ["y"] if names == ["y0"] else names)
    return merge_columns(places, own=results)
