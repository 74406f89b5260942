"""Notices inputs that are unlike training's, such as those in another unit."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.errors import Diagnostic, warning
from trainnet.common.listener import Listener
from trainnet.data.raw_data import RawData, chunks
from trainnet.models.model_file import Model

_FAR = 3  # widths of training's range, by which a value may lie outside it
_DEVIATIONS = 3  # around the mean; they stand for the range in a model that has not kept one
_SCALED = 4  # scaled values seldom exceed this
_FEWEST_VALUES = 16  # in a sample; fewer may all be small by chance


class InputRange:
    """The values that a model can be given without a warning.

    `low` and `high` bound each channel. Pixels from 0 to 1 lie within the range of bytes, so there
    is a second test: that not every value is below `small`, which is 0 where it does not apply.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._scaler = scaler = model.scalers.inputs
        mean, deviation = np.array(scaler.mean), np.array(scaler.deviation)
        if scaler.low:
            low, high = np.array(scaler.low), np.array(scaler.high)
        else:
            low, high = mean - _DEVIATIONS * deviation, mean + _DEVIATIONS * deviation
        width = high - low
        if not model.columns:  # a picture's corner seldom varies, yet has the other pixels' unit
            width = np.maximum(width, np.median(width))
        width = np.where(width > 0, width, np.maximum(np.abs(mean), 1))
        is_checked = _checked_channels(model)
        self.low = np.where(is_checked, low - _FAR * width, -np.inf)
        self.high = np.where(is_checked, high + _FAR * width, np.inf)
        typical = float(np.median(mean))
        is_series = bool(model.config.data and model.config.data.is_series)
        applies = typical > _SCALED and not is_series and model.config.input.size >= _FEWEST_VALUES
        self.small = min(_SCALED, typical / 4) if applies else 0

    def check(self, raw_data: RawData, ids: Array, listener: Listener) -> bool:
        """Tell the listener if these samples are unlike training's, and return whether they are."""
        low = np.full(len(self.low), np.inf)
        high = -low
        for part in self._by_channel(raw_data, ids):
            low = np.fmin(low, part.min((0, 2)))
            high = np.fmax(high, part.max((0, 2)))
        is_far = (low < self.low) | (high > self.high)
        largest = max(-low.min(), high.max())
        if is_far.any():
            at = int(is_far.argmax())
            value = high[at] if high[at] > self.high[at] else low[at]
            listener.doubted_inputs(self._far(raw_data.origin, at, value, int(is_far.sum())))
        elif 0 < largest < self.small:
            listener.doubted_inputs(self._too_small(raw_data.origin, largest))
        return bool(is_far.any() or 0 < largest < self.small)

    def check_future(self, origin: str, known: Mapping[str, Array], listener: Listener) -> None:
        """Tell the listener if the future values of a `known` column are unlike training's."""
        columns = self._model.columns
        assert columns
        for at, item in enumerate(columns.inputs[: len(self.low)]):
            if item.column in known and item.kind == "number" and not item.is_later:
                values = known[item.column]
                if len(far := values[(values < self.low[at]) | (values > self.high[at])]):
                    listener.doubted_inputs(self._far(origin, at, far[0], 1))

    def first_doubts(self, size: int, dtype: np.dtype[Any]) -> Callable[[Array], bool]:
        """Return a quick test of a flat sample, true when it is the first to fail one of the tests.

        A caller who goes on after a warning is thus neither warned nor slowed at each call.
        """
        step_size = self._model.config.input.step_size
        compared = np.result_type(dtype, np.float32)
        with np.errstate(over="ignore"):
            low, high = (
                np.resize(bound.repeat(step_size // len(bound)), size).astype(compared)
                for bound in (self.low, self.high)
            )
        small = np.full(size, self.small, compared)
        tests_far = bool(np.isfinite(self.high).any())
        tests_small = self.small > 0
        nowhere = bytes(size)  # comparing bytes is far quicker than a reduction

        def doubts(x: Array) -> bool:
            nonlocal tests_far, tests_small
            if tests_far and ((x < low).tobytes() != nowhere or (x > high).tobytes() != nowhere):
                tests_far = False
                return True
            if tests_small and (x >= small).tobytes() == nowhere and 0 < abs(x).max() < self.small:
                tests_small = False
                return True
            return False

        return doubts

    def _by_channel(self, raw_data: RawData, ids: Array) -> Iterator[Array]:
        """Yield the real values as [steps of any sample, channels, positions]."""
        shape = self._model.config.input
        for part in chunks(ids, shape.size):
            values = raw_data.real_inputs(part)
            yield values.reshape(-1, shape.channels, shape.step_size // shape.channels)

    def _far(self, origin: str, at: int, value: float, count: int) -> Diagnostic:
        scaler = self._scaler
        columns = self._model.columns
        name = f"input {at}" if len(self.low) > 1 else "a value"
        if columns and len(columns.inputs) == len(self.low):
            name = f"`{columns.inputs[at]}`"
        if scaler.low:
            seen = f"{scaler.low[at]:.6g} to {scaler.high[at]:.6g}"
        else:
            seen = f"mean {scaler.mean[at]:.4g}, deviation {scaler.deviation[at]:.4g}"
        message = f"{name} in {origin} reaches {value:.6g}, far outside training's range ({seen})"
        if count > 1:
            message += f"; {count:,} inputs do in all"
        return warning("data", message, "check its unit; the predictions are not to be trusted")

    def _too_small(self, origin: str, largest: float) -> Diagnostic:
        message = (
            f"the values in {origin} reach only {largest:.3g}, a sliver of training's range, "
            f"whose mean is {np.mean(self._scaler.mean):.4g}"
        )
        advice = "the model scales its inputs itself: give pixels from 0 to 255, if training did"
        return warning("data", message, advice)


def follows_level(model: Model) -> bool:
    """Tell whether each network of a model sees a series only as changes within its window."""
    return all(
        any(getattr(member.config.data, key, False) for key in ("relative", "scales_windows"))
        for member in model.members or (model,)
    )


def _checked_channels(model: Model) -> Array:
    """Flag the channels that the network sees as they are given, and whose range is known."""
    columns = model.columns
    scaler = model.scalers.inputs
    is_checked: Array = np.full(len(scaler.mean), scaler.is_measured)
    is_relative = follows_level(model)
    if not columns:
        return np.zeros_like(is_checked) if is_relative else is_checked
    exempt = {*columns.own_scale, *(columns.target_inputs if is_relative else ())}
    exempt |= {at for at, item in enumerate(columns.inputs) if item.column in columns.sized}
    exempt |= {
        at for at, item in enumerate(columns.inputs) if item.kind != "number" or item.is_later
    }
    if len(columns.inputs) != len(is_checked):  # `input.shape` has mixed the columns
        return np.zeros_like(is_checked) if exempt else is_checked
    is_checked[list(exempt)] = False
    return is_checked
