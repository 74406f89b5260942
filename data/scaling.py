"""Scalers, fitted on training rows only."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from trainnet.data.raw_data import Array


@dataclass(frozen=True)
class Scaler:
    """A scaler computes (value - center) / spread for each channel. The other fields describe the
    training rows, whatever the method. They serve naive forecasts, standardized scores and the
    check of new inputs."""

    center: tuple[float, ...]
    spread: tuple[float, ...]
    mean: tuple[float, ...]
    deviation: tuple[float, ...]  # 0 for a constant channel
    low: tuple[float, ...] = ()  # this and `high` are empty in a model of format version 1
    high: tuple[float, ...] = ()

    @classmethod
    def identity(cls, channels: int) -> "Scaler":
        return cls((0.0,) * channels, (1.0,) * channels, (0.0,) * channels, (1.0,) * channels)

    @property
    def is_measured(self) -> bool:
        """Tell whether the mean and the deviation are those of any data."""
        return bool(self.low) or any(self.mean) or set(self.deviation) != {1}

    def repeated(self, positions: int) -> "Scaler":
        """Return a scaler with a channel of its own for each position of each of these channels."""
        return Scaler(
            *(tuple(np.repeat(field, positions).tolist()) for field in vars(self).values())
        )

    def apply(self, values: Array) -> Array:
        """Scale values whose last axis is the channels."""
        scaled: Array = (values - np.array(self.center)) / np.array(self.spread)
        return scaled


def fit(method: str, parts: Iterable[Array]) -> Scaler:
    """Fit a scaler to the chunks in `parts`, each of which is [rows, channels, positions]."""
    count = 0
    origin = sums = squares = np.zeros(1)
    low = np.full(1, np.inf)
    high = np.full(1, -np.inf)
    for part in parts:
        low = np.minimum(low, part.min((0, 2)))
        high = np.maximum(high, part.max((0, 2)))
        values = part.astype(np.float64)
        if not count:  # measured from near the mean, the squares do not cancel
            origin = values.mean((0, 2))
        values -= origin[:, None]
        sums = sums + np.einsum("rcp->c", values)
        squares = squares + np.einsum("rcp,rcp->c", values, values)
        count += part.shape[0] * part.shape[2]
    mean = origin + sums / count
    variance = np.maximum(squares / count - (sums / count) ** 2, 0)
    deviation = np.where(high > low, np.sqrt(variance), 0)
    center, spread = {
        "standard": (mean, deviation),
        "minmax": (low, high - low),
        "mean": (np.zeros_like(mean), mean),
        "none": (np.zeros_like(mean), np.ones_like(mean)),
    }[method]
    spread = np.where(spread > 1e-37, spread, 1)
    return Scaler(
        *(tuple(array.tolist()) for array in (center, spread, mean, deviation, low, high))
    )
