"""Splits in the form that training and scoring read: flat arrays, strides and sample numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from trainnet.common.arithmetic import ceil_div
from trainnet.data import gaps, labels
from trainnet.data.dataset import Dataset
from trainnet.data.raw_data import Array, RawData, chunks
from trainnet.data.scaling import Scaler, fit
from trainnet.data.series.changes import loss_weights
from trainnet.data.splits import covered_rows, is_by_time, training_rows
from trainnet.netcfg.config import Config
from trainnet.netcfg.framing import Framing
from trainnet.netcfg.sections.data import WHITE, DataSpec, ImagesSpec
from trainnet.netcfg.sections.loss import WeightedLossSpec
from trainnet.netcfg.sections.table_format import Gaps


@dataclass(frozen=True)
class Band:
    """What calibration does to a forecast's quantiles."""

    factors: tuple[float, ...]  # on each quantile's distance from the median
    # Deviations [horizon * targets] of a normal distribution, whose quantiles are then added.
    margins: tuple[float, ...] = ()
    are_relative: tuple[bool, ...] = ()  # each target's margins are fractions of its median


@dataclass(frozen=True)
class Scalers:
    inputs: Scaler
    targets: Scaler | None  # None for classes
    series_spread: float = 1.0  # the mean of the spreads that each series was scaled by first
    class_weights: tuple[float, ...] = ()  # of each class, or of each label's yes
    band: Band | None = None


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Sample s starts at `s * stride` of the inputs and at `s * target_stride` of the targets."""

    raw_data: RawData
    ids: Array
    targets: Array  # int32 class numbers, or scaled float32; -1 or NaN where one was filled in
    steps: int  # of the network's output
    values: int  # targets in each step
    lengths: Array | None = None  # real steps of each sample's output, when they vary
    counts: Array | None = None  # real targets of each sample, or their weight, when that varies
    class_weights: Array | None = None
    reconstructs: bool = False  # the inputs are the targets, and `targets` is unused
    anchors: Array | None = None  # with `relative`, each window's last values, scaled as targets
    loss_weights: Array | None = None  # for training a `scaled` loss: [rows, targets]

    def __len__(self) -> int:
        return len(self.ids)

    def thinned(self, most_targets: int) -> "Samples":
        """Return evenly spaced samples that have about so many targets at most."""
        every = ceil_div(len(self) * self.steps * self.values, max(most_targets, 1))
        return replace(self, ids=self.ids[::every])

    def target_counts(self, ids: Array) -> Array:
        """Return how many terms each sample adds to the loss."""
        if self.counts is None:
            return np.full(len(ids), self.steps * self.values)
        counts: Array = self.counts[ids]
        return counts

    def _per_target(self, table: Array, ids: Array) -> Array:
        windows = self.raw_data.windows
        rows = ids[:, None] + windows.first_target + np.arange(windows.horizon) if windows else ids
        picked: Array = table.take(rows, 0, mode="clip")  # a horizon may run past the last row
        return picked.reshape(len(ids), self.steps, self.values)

    def is_real(self, ids: Array) -> Array:
        """Return a mask [len(ids), steps, values] of the targets that are neither padding nor
        filled in."""
        filled = self.raw_data.filled
        real = np.ones((len(ids), self.steps, self.values), bool)
        if filled is not None:
            real = ~self._per_target(filled, ids)
        if self.lengths is not None:
            real &= (np.arange(self.steps) < self.lengths[ids, None])[..., None]
        return real

    def truth(self, ids: Array) -> Array:
        """Return the targets as [len(ids), steps, values]: class numbers, or amounts as the raw
        data has them."""
        if self.reconstructs:
            return self.raw_data.samples(ids).reshape(len(ids), self.steps, self.values)
        if self.targets.dtype.kind != "i":
            return self._per_target(self.raw_data.targets, ids)
        numbers: Array = self.targets[ids].reshape(len(ids), self.steps, 1)
        return numbers


def fit_scalers(dataset: Dataset, config: Config) -> Scalers:
    main = dataset.main
    ids = dataset.split.train
    method: str = dataset.spec.normalize
    channels = config.input.channels
    windows = main.windows
    rows = ids
    input_rows = ids
    if windows:  # measured by its rows, so that the middle ones do not count once a window
        rows = input_rows = np.flatnonzero(training_rows(main, ids))
        if main.columns and main.columns.sees_ahead:  # the last rows look past the training split
            input_rows = rows[covered_rows(main, ids, windows.window)[rows]]
    by_rows = bool(windows or main.log) and config.input.step_size == main.row_size
    if main.log and by_rows:
        input_rows = np.flatnonzero(training_rows(main, ids))

    def input_parts() -> Iterator[Array]:
        parts = chunks(input_rows, main.row_size) if by_rows else chunks(ids, config.input.size)
        for part in parts:
            values = main.inputs[part] if by_rows else main.real_inputs(part)
            yield values.reshape(-1, channels, config.input.step_size // channels)

    inputs = _as_stated(
        fit("none" if config.embedded_count else method, input_parts()), dataset.spec
    )
    if config.reconstructs:
        return Scalers(inputs, autoencoder_scaler(inputs, config))
    if config.loss.for_classes:
        return _with_class_weights(Scalers(inputs, None), dataset, config)
    targets = main.targets[rows]
    width = prod(targets.shape[1:]) if windows else config.target_size
    if (lengths := output_lengths(main, config)) is not None:
        steps = np.arange(config.output.steps or 1)
        targets = targets.reshape(len(rows), len(steps), -1)[steps < lengths[rows, None]]
    saved = main.columns.series if main.columns else None
    spread = float(saved.values[:, 1, -width:].mean()) if saved else 1.0
    if config.loss.link:  # counts and probabilities keep their 0
        method = "mean" if config.loss.link == "exp" and method != "none" else "none"
    scalers = Scalers(inputs, fit(method, [targets.reshape(-1, width, 1)]), spread)
    if config.framing and config.framing.spec.scales_windows:
        scalers = _for_scaled_windows(scalers, config.framing)
    return _with_class_weights(scalers, dataset, config)


def _for_scaled_windows(scalers: Scalers, framing: Framing) -> Scalers:
    """Scale a target's past as the target is, and keep the zero of all that a window divides.

    Where only differences count, the center is the value nearest to zero, which float32 likes best.
    """
    targets = scalers.targets
    inputs = scalers.inputs
    assert targets
    keeps_zero = framing.spec.window_scale == "mean" or framing.spec.transform == "log"
    nearest = np.zeros(len(targets.center)) if keeps_zero else np.clip(0, targets.low, targets.high)
    center = np.where(np.array(framing.facts.size_inputs) < 0, inputs.center, 0)
    spread = np.array(inputs.spread)
    for place, source in enumerate(framing.facts.size_inputs):
        spread[place] = spread[place if source < 0 else source]
    places = list(framing.facts.target_inputs)
    center[places] = nearest
    spread[places] = targets.spread
    return replace(
        scalers,
        inputs=replace(inputs, center=tuple(center.tolist()), spread=tuple(spread.tolist())),
        targets=replace(targets, center=tuple(nearest.tolist())),
    )


def autoencoder_scaler(inputs: Scaler, config: Config) -> Scaler:
    """Return the scaler of an autoencoder's targets, which scales them as the inputs are."""
    return inputs.repeated(config.input.step_size // config.input.channels)


def _with_class_weights(scalers: Scalers, dataset: Dataset, config: Config) -> Scalers:
    given = config.loss.class_weights if isinstance(config.loss, WeightedLossSpec) else None
    if given is None:
        return scalers
    weights = _balanced(dataset, config, scalers) if given == "balanced" else np.array(given)
    if config.loss.for_classes:  # only their ratios matter, and so each target counts at least once
        weights = weights / weights.min()
    return replace(scalers, class_weights=tuple(weights.tolist()))


def _balanced(dataset: Dataset, config: Config, scalers: Scalers) -> Array:
    """Return weights that even out the training split. What it lacks gets a weight of 1."""
    samples = samples_of(dataset.main, config, scalers)
    truth = samples.truth(dataset.split.train)
    is_real = samples.is_real(dataset.split.train)
    if scalers.targets:
        shape = -1, len(scalers.targets.center)
        counts = np.where(is_real, truth, 0).reshape(shape).sum(0)
        wanted = is_real.reshape(shape).sum(0) - counts
    else:
        counts = np.bincount(truth[is_real], minlength=len(config.classes))
        wanted = np.full(len(counts), counts.max())
    weights: Array = np.divide(wanted, counts, out=np.ones(len(counts)), where=counts * wanted > 0)
    return weights


def _as_stated(scaler: Scaler, spec: DataSpec) -> Scaler:
    """Return the scaler with the `mean` and `deviation` that a config states for its pictures."""
    if not (isinstance(spec, ImagesSpec) and spec.mean and spec.deviation):
        return scaler
    white = np.full(3 if spec.color else 1, WHITE[spec.depth or 8])
    # `input.shape` may have made several channels of one, or one of several.
    planes = np.arange(len(scaler.center)) * len(white) // len(scaler.center)
    center, spread = ((white * stated)[planes].tolist() for stated in (spec.mean, spec.deviation))
    return replace(scaler, center=tuple(center), spread=tuple(spread))


def output_lengths(raw_data: RawData, config: Config) -> Array | None:
    if raw_data.lengths is None or not config.output.is_sequence:
        return None
    distinct, places = np.unique(raw_data.lengths, return_inverse=True)
    return np.array([config.output_length(length) for length in distinct.tolist()])[places]


def require_targets(raw_data: RawData, config: Config) -> None:
    """Refuse gaps in targets that only look padded, because there are as many of them as steps."""
    if raw_data.has_step_targets and not config.output.is_sequence:
        gaps.require_none(raw_data, Gaps(), "y", is_padded=False)


def samples_of(raw_data: RawData, config: Config, scalers: Scalers) -> Samples:
    """Return every sample of `raw_data`, with its targets scaled or numbered."""
    require_targets(raw_data, config)
    windows = raw_data.windows
    filled = raw_data.filled
    anchors = None
    if config.reconstructs:
        targets = np.zeros((raw_data.rows, 1), np.float32)
    elif scalers.targets:
        columns = raw_data.targets.reshape(-1, len(scalers.targets.center))
        with np.errstate(over="ignore", invalid="ignore"):  # padded steps may hold anything
            scaled = scalers.targets.apply(columns).astype(np.float32, "C")
        targets = scaled.reshape(raw_data.rows, -1)
    else:
        targets = labels.encode(raw_data, config.classes)
    if windows and windows.relative:
        anchors = targets[windows.window - 1 :]
    if filled is not None:
        nothing = targets.dtype.type(np.nan if scalers.targets else -1)
        targets = np.where(filled.reshape(targets.shape), nothing, targets)
    class_weights = np.array(scalers.class_weights, np.float32) if scalers.class_weights else None
    samples = Samples(
        raw_data=raw_data,
        ids=raw_data.sample_ids,
        targets=targets[windows.first_target :] if windows else targets,
        steps=config.output.steps or 1,
        values=config.target_size,
        lengths=output_lengths(raw_data, config),
        anchors=anchors,
        class_weights=class_weights,
        reconstructs=config.reconstructs,
    )
    if scalers.class_weights and config.loss.for_classes:
        ids = samples.ids
        weights = np.array(scalers.class_weights)[samples.truth(ids)] * samples.is_real(ids)
        return replace(samples, counts=np.bincount(ids, weights.sum((1, 2))))
    if windows:
        return samples if filled is None else replace(samples, counts=windows.counted(~filled))
    if filled is None and samples.lengths is None:
        return samples
    return replace(samples, counts=samples.is_real(np.arange(raw_data.rows)).sum((1, 2)))


def split_samples(dataset: Dataset, config: Config, scalers: Scalers) -> dict[str, Samples]:
    """Return the splits that are not empty, by name."""
    whole = samples_of(dataset.main, config, scalers)
    split = dataset.split
    parts = {name: replace(whole, ids=ids) for name, ids in vars(split).items() if len(ids)}
    if dataset.test:
        parts["test"] = samples_of(dataset.test, config, scalers)
    if whole.raw_data.windows:
        parts["train"] = _training_windows(parts["train"], config, scalers)
    return parts


def _training_windows(samples: Samples, config: Config, scalers: Scalers) -> Samples:
    """Add the weights of a `scaled` loss, and hide the targets that lie past the training rows."""
    raw_data = samples.raw_data
    windows = raw_data.windows
    assert windows
    runs_past = windows.pad and windows.horizon > 1 and is_by_time(raw_data)
    if not (scalers.targets and (runs_past or config.loss.is_scaled)):
        return samples
    is_training = training_rows(raw_data, samples.ids)
    if config.loss.is_scaled:
        weights = loss_weights(raw_data, is_training) * scalers.targets.spread
        samples = replace(samples, loss_weights=weights.astype(np.float32, "C"))
    if not runs_past:
        return samples
    shape = raw_data.rows + windows.horizon, samples.targets.shape[1]
    targets = np.full(shape, np.nan, np.float32)
    rows = windows.first_target + np.flatnonzero(is_training[windows.first_target :])
    targets[rows] = samples.targets[rows - windows.first_target]
    counts = windows.counted(~np.isnan(targets))
    return replace(samples, targets=targets[windows.first_target :], counts=counts)
