"""Splits in the form that training and scoring read: flat arrays, strides and sample numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from trainnet.data import gaps, labels
from trainnet.data.dataset import Dataset
from trainnet.data.raw_data import Array, RawData, chunks
from trainnet.data.scaling import Scaler, fit
from trainnet.data.splits import covered_rows
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.data import WHITE, DataSpec, ImagesSpec
from trainnet.netcfg.sections.table_format import Gaps


@dataclass(frozen=True)
class Scalers:
    inputs: Scaler
    targets: Scaler | None  # None for classes
    series_spread: float = 1.0  # the mean of the spreads that each series was scaled by first


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Sample s starts at `s * stride` of the inputs and at `s * target_stride` of the targets."""

    raw_data: RawData
    ids: Array
    targets: Array  # int32 class numbers, or scaled float32; -1 or NaN where one was filled in
    steps: int  # of the network's output
    values: int  # targets in each step
    lengths: Array | None = None  # real steps of each sample's output, when they vary
    counts: Array | None = None  # real targets of each sample, when they vary
    anchors: Array | None = None  # with `relative`, each window's last values, scaled as targets

    def __len__(self) -> int:
        return len(self.ids)

    def target_counts(self, ids: Array) -> Array:
        """Return how many terms each sample adds to the loss."""
        if self.counts is None:
            return np.full(len(ids), self.steps * self.values)
        counts: Array = self.counts[ids]
        return counts

    def _per_target(self, table: Array, ids: Array) -> Array:
        windows = self.raw_data.windows
        rows = ids[:, None] + windows.first_target + np.arange(windows.horizon) if windows else ids
        picked: Array = table[rows].reshape(len(ids), self.steps, self.values)
        return picked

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
        if self.targets.dtype.kind != "i":
            return self._per_target(self.raw_data.targets, ids)
        numbers: Array = self.targets[ids].reshape(len(ids), self.steps, 1)
        return numbers


def fit_scalers(dataset: Dataset, config: Config) -> Scalers:
    main = dataset.main
    ids = dataset.split.train
    method = dataset.spec.normalize
    channels = config.input.channels
    windows = main.windows
    rows = ids
    input_rows = ids
    if windows:  # measured by its rows, so that the middle ones do not count once a window
        rows = input_rows = np.flatnonzero(covered_rows(main, ids, windows.span))
        if main.columns and main.columns.sees_ahead:  # the last rows look past the training split
            input_rows = np.flatnonzero(covered_rows(main, ids, windows.window))
    by_rows = windows is not None and config.input.step_size == main.row_size

    def input_parts() -> Iterator[Array]:
        parts = chunks(input_rows, main.row_size) if by_rows else chunks(ids, config.input.size)
        for part in parts:
            values = main.inputs[part] if by_rows else main.samples(part)
            if (real := main.real_steps(part)) is not None:
                values = values.reshape(*real.shape, -1)[real]
            yield values.reshape(-1, channels, config.input.step_size // channels)

    inputs = _as_stated(fit(method, input_parts()), dataset.spec)
    if config.loss.for_classes:
        return Scalers(inputs, None)
    targets = main.targets[rows]
    width = prod(targets.shape[1:]) if windows else config.target_size
    if (lengths := output_lengths(main, config)) is not None:
        steps = np.arange(config.output.steps or 1)
        targets = targets.reshape(len(rows), len(steps), -1)[steps < lengths[rows, None]]
    saved = main.columns.series if main.columns else None
    spread = float(saved.values[:, 1, -width:].mean()) if saved else 1.0
    return Scalers(inputs, fit(method, [targets.reshape(-1, width, 1)]), spread)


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
    if scalers.targets:
        columns = raw_data.targets.reshape(-1, len(scalers.targets.center))
        with np.errstate(over="ignore", invalid="ignore"):  # padded steps may hold anything
            targets = scalers.targets.apply(columns).astype(np.float32).reshape(raw_data.rows, -1)
    else:
        targets = labels.encode(raw_data, config.classes)
    if windows and windows.relative:
        anchors = targets[windows.window - 1 :]
    if filled is not None:
        nothing = targets.dtype.type(np.nan if scalers.targets else -1)
        targets = np.where(filled.reshape(targets.shape), nothing, targets)
    samples = Samples(
        raw_data=raw_data,
        ids=raw_data.sample_ids,
        targets=targets[windows.first_target :] if windows else targets,
        steps=config.output.steps or 1,
        values=config.target_size,
        lengths=output_lengths(raw_data, config),
        anchors=anchors,
    )
    if windows:
        return samples if filled is None else replace(samples, counts=raw_data.real_counts())
    if filled is None and samples.lengths is None:
        return samples
    return replace(samples, counts=samples.is_real(samples.ids).sum((1, 2)))


def split_samples(dataset: Dataset, config: Config, scalers: Scalers) -> dict[str, Samples]:
    """Return the splits that are not empty, by name."""
    whole = samples_of(dataset.main, config, scalers)
    split = dataset.split
    parts = {name: replace(whole, ids=ids) for name, ids in vars(split).items() if len(ids)}
    if dataset.test:
        parts["test"] = samples_of(dataset.test, config, scalers)
    return parts
