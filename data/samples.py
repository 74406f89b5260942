"""Splits in the form that training and scoring read: flat arrays, strides and sample numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from trainnet.data import labels
from trainnet.data.dataset import Dataset
from trainnet.data.recording import Array, Recording, chunks
from trainnet.data.scaling import Scaler, fit
from trainnet.netcfg.config import Config


@dataclass(frozen=True)
class Scalers:
    inputs: Scaler
    targets: Scaler | None  # None for classes


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Sample s starts at `s * stride` of the inputs and at `s * target_stride` of the targets."""

    recording: Recording
    ids: Array
    targets: Array  # int32 class numbers, or scaled float32
    steps: int  # of the network's output
    values: int  # targets in each step
    lengths: Array | None = None  # real steps of each sample's output, when they vary

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def target_stride(self) -> int:
        return prod(self.targets.shape[1:])

    def real_steps(self, ids: Array) -> Array:
        """[len(ids), steps]: which of the network's output steps count."""
        real: Array = np.arange(self.steps) < self._lengths(ids)[:, None]
        return real

    def _lengths(self, ids: Array) -> Array:
        return np.full(len(ids), self.steps) if self.lengths is None else self.lengths[ids]

    def target_counts(self, ids: Array) -> Array:
        """How many terms each sample adds to the loss."""
        return self._lengths(ids) * self.values

    def truth(self, ids: Array) -> Array:
        """[len(ids), steps, values]: class numbers, or amounts in their own units."""
        windows = self.recording.windows
        rows = ids[:, None] + windows.first_target + np.arange(windows.horizon) if windows else ids
        table = self.targets if self.targets.dtype.kind == "i" else self.recording.targets
        truth: Array = table[rows].reshape(len(ids), self.steps, self.values)
        return truth

    def last_seen(self, ids: Array) -> Array | None:
        """For a series, each target's value at the end of the window: [len(ids), targets]."""
        windows = self.recording.windows
        return self.recording.targets[ids + windows.window - 1] if windows else None


def fit_scalers(dataset: Dataset, config: Config) -> Scalers:
    main, ids, method = dataset.main, dataset.split.train, dataset.spec.normalize
    channels = config.input.channels
    # A series is measured by its rows, so that the middle ones do not count once a window.
    rows = np.arange(ids[-1] + main.windows.span) if main.windows else ids
    by_rows = main.windows is not None and config.input.step_size == main.row_size

    def input_parts() -> Iterator[Array]:
        for part in chunks(rows if by_rows else ids, config.input.size):
            values = main.inputs[part] if by_rows else main.samples(part)
            if (real := main.real_steps(part)) is not None:
                values = values.reshape(*real.shape, -1)[real]
            yield values.reshape(-1, channels, config.input.step_size // channels)

    inputs = Scaler.identity(channels) if method == "none" else fit(method, input_parts())
    if config.loss.for_classes:
        return Scalers(inputs, None)
    targets, width = main.targets[rows], _target_width(main, config)
    if (lengths := output_lengths(main, config)) is not None:
        steps = np.arange(config.output.steps or 1)
        targets = targets.reshape(len(rows), len(steps), -1)[steps < lengths[rows, None]]
    return Scalers(inputs, fit(method, [targets.reshape(-1, width, 1)]))


def output_lengths(recording: Recording, config: Config) -> Array | None:
    if recording.lengths is None or not config.output.is_sequence:
        return None
    distinct, places = np.unique(recording.lengths, return_inverse=True)
    return np.array([config.output_length(length) for length in distinct.tolist()])[places]


def _target_width(recording: Recording, config: Config) -> int:
    """The targets that get a scale each."""
    return prod(recording.targets.shape[1:]) if recording.windows else config.output.step_size


def require_targets(recording: Recording, config: Config) -> None:
    """Targets that happen to be as many as the steps have no padding, unless they are per step."""
    if recording.has_step_targets and not config.output.is_sequence:
        recording.require_finite(padded_targets=False)


def samples_of(recording: Recording, config: Config, scalers: Scalers) -> Samples:
    """Every sample of `recording`."""
    require_targets(recording, config)
    if scalers.targets:
        columns = recording.targets.reshape(-1, len(scalers.targets.center))
        with np.errstate(over="ignore", invalid="ignore"):  # padded steps may hold anything
            targets = scalers.targets.apply(columns).astype(np.float32).reshape(recording.rows, -1)
    else:
        targets = labels.encode(recording, config.classes)
    windows = recording.windows
    return Samples(
        recording=recording,
        ids=np.arange(recording.rows - (windows.span - 1 if windows else 0), dtype=np.int32),
        targets=targets[windows.first_target :] if windows else targets,
        steps=config.output.steps or 1,
        values=config.output.step_size if scalers.targets else 1,
        lengths=output_lengths(recording, config),
    )


def split_samples(dataset: Dataset, config: Config, scalers: Scalers) -> dict[str, Samples]:
    """The splits that are not empty, by name."""
    whole, split = samples_of(dataset.main, config, scalers), dataset.split
    parts = {name: replace(whole, ids=ids) for name, ids in vars(split).items() if len(ids)}
    if dataset.test:
        parts["test"] = samples_of(dataset.test, config, scalers)
    return parts
